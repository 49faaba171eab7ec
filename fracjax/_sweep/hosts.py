"""What the processes of a distributed sweep settle among themselves.

Every process must make the same calls, in the same order.
"""

import contextlib
from collections.abc import Iterator

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all
from jaxtyping import Int, Shaped

from .devices import gather, split

_MESSAGE_BYTES = 2048
_PIECE_BYTES = 2**24  # A broadcast keeps several copies of what it sends.


def is_first() -> bool:
    return jax.process_index() == 0


def least(number: int) -> int:
    """The smallest of the processes' numbers."""
    return int(_from_each_device(number).min())


def check_same_sweep(checksum: int) -> None:
    """Refuse to join the members of different sweeps into one result."""
    if len(set(_from_each_device(checksum))) > 1:
        raise ValueError(
            "The processes were given different sweeps. After "
            "jax.distributed.initialize they share one sweep, so each must call it "
            "with the same arguments, and all or none with a directory."
        )


def copy_from_first(array: Shaped[np.ndarray, "..."]) -> None:
    """Overwrite a contiguous array with that of process 0."""
    # As bytes, since a broadcast is a sum, and would lose the sign of a zero.
    data = array.reshape(-1).view(np.uint8)
    for start in range(0, len(data), _PIECE_BYTES):
        piece = data[start : start + _PIECE_BYTES]
        piece[:] = broadcast_one_to_all(piece)


@contextlib.contextmanager
def failing_together() -> Iterator[None]:
    """Raise an error of process 0 in the others too, which would wait for it."""
    try:
        yield
    except Exception as error:
        _text_from_first(f"{type(error).__name__}: {error}")
        raise
    if message := _text_from_first(""):
        raise ValueError(f"Process 0 stopped the sweep. {message}")


def _from_each_device(number: int) -> Int[np.ndarray, " devices"]:
    return gather(split(np.full(jax.device_count(), number, np.uint32)))


def _text_from_first(text: str) -> str:
    padded = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    data = np.frombuffer(padded, np.uint8).copy()
    copy_from_first(data)
    return data.tobytes().decode(errors="ignore").rstrip()
