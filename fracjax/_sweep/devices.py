"""Sharing a sweep among the devices of every host.

Each device runs the whole loop on its own members. Under `shard_map` a `while` loop
asks only that device's members whether to go on, so devices meet only between chunks.
On several hosts, every process must call these functions in the same order.
"""

import contextlib
from collections.abc import Callable, Iterator

import equinox as eqx
import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather
from jax.sharding import Mesh
from jaxtyping import Array, Inexact, Int, PyTree, Shaped

from .._jax.programs import compiled

Chunk = dict[str, Inexact[Array, "members ..."]]
Rows = PyTree[Shaped[Array, "members ..."]]
HostRows = PyTree[Shaped[np.ndarray, "members ..."]]

_BY_MEMBER, _WHOLE = jax.P("members"), jax.P()
_MESSAGE_BYTES = 2048
_PIECE_BYTES = 2**24  # A broadcast keeps several copies of what it sends.


def scatter(rows: HostRows) -> Rows:
    """Give each device its share of the rows, taken from its own host's copy."""
    return _place(rows, _BY_MEMBER)


def gather(rows: Rows) -> HostRows:
    """The rows of all devices, on every host."""
    return process_allgather(rows, tiled=True)


def on_every_device[Settings](
    run: Callable[[Chunk, Settings], Rows], example: Chunk, settings: Settings
) -> Callable[[Chunk], Rows]:
    """`run(chunk, settings)` for any thread to call, each device on its own rows."""
    fixed = run, _all_devices(), _place(settings, _WHOLE)
    program = _sharded.ahead(example, *fixed)
    return lambda chunk: jax.block_until_ready(program(chunk, *fixed))


@compiled
def _sharded(
    chunk: Chunk, run: Callable[[Chunk, PyTree], Rows], mesh: Mesh, settings: PyTree
) -> Rows:
    if mesh.size == 1:
        return run(chunk, settings)
    arrays, static = eqx.partition(settings, eqx.is_array)
    return jax.shard_map(
        lambda chunk, arrays: run(chunk, eqx.combine(arrays, static)),
        mesh=mesh,
        in_specs=(_BY_MEMBER, _WHOLE),
        out_specs=_BY_MEMBER,
        # Carries start out equal on all devices and then differ, which it would refuse.
        check_vma=False,
    )(chunk, arrays)


def _all_devices() -> Mesh:
    """The local devices, and after `jax.distributed.initialize` the other hosts'."""
    return Mesh(jax.devices(), ("members",))


def _place(tree: PyTree, spec: jax.P) -> PyTree:
    sharding = jax.NamedSharding(_all_devices(), spec)

    def place(x: np.ndarray) -> Array:
        # `device_put` would have the hosts compare their copies at every call.
        return jax.make_array_from_callback(x.shape, sharding, lambda at: x[at or ()])

    arrays, static = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.tree.map(place, jax.device_get(arrays)), static)


def is_first_host() -> bool:
    return jax.process_index() == 0


def from_each_device(number: int) -> Int[np.ndarray, " devices"]:
    """The number that each device's host gave."""
    return gather(scatter(np.full(jax.device_count(), number, np.uint32)))


def copy_from_first_host(array: Shaped[np.ndarray, "..."]) -> None:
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
        _text_from_first_host(f"{type(error).__name__}: {error}")
        raise
    if message := _text_from_first_host(""):
        raise ValueError(f"Process 0 stopped the sweep. {message}")


def _text_from_first_host(text: str) -> str:
    padded = text.encode(errors="replace")[:_MESSAGE_BYTES].ljust(_MESSAGE_BYTES)
    data = np.frombuffer(padded, np.uint8).copy()
    copy_from_first_host(data)
    return data.tobytes().decode(errors="ignore").rstrip()
