"""A progress bar that threads and compiled code can both advance."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, Self

import jax
import numpy as np
from jaxtyping import Array
from tqdm.auto import tqdm

from .._jax.programs import abandon_program

_QUIET_SECONDS = 2.0
_LONG_CHUNK = 10**8  # Values stepped in about a second on one core.
_FORMAT = "{l_bar}{bar}| {elapsed}<{remaining}"

# Compiled code is shared between sweeps, so it finds its bar by a traced number.
_open: dict[int, "Progress"] = {}
_tickets = itertools.count()


def late_bar(shown: bool, **options: Any) -> tqdm:
    """A bar that appears only once the work has taken a while."""
    return tqdm(delay=_QUIET_SECONDS, disable=not shown, **options)


class Progress:
    """Counts chunks.

    Attributes:
        ticket: for `reporter`. It is None where chunks are too short to be worth a
            call back to Python before they end. Those that do call back are ended by
            that call once the bar has closed, so a hidden bar has a ticket too.
    """

    def __init__(self, chunks: int, values_per_chunk: int, shown: bool):
        self._bar = late_bar(shown, total=chunks, bar_format=_FORMAT)
        self._number = next(_tickets)
        self._lock = threading.Lock()
        within = values_per_chunk > _LONG_CHUNK
        self.ticket = np.int32(self._number) if within else None

    def __enter__(self) -> Self:
        _open[self._number] = self
        return self

    def __exit__(self, *_: object) -> None:
        del _open[self._number]
        self._bar.close()

    def finish_chunk(self, count: int = 1) -> None:
        if self.ticket is None:
            self._advance(count)

    def _advance(self, share: float) -> None:
        with self._lock:
            self._bar.update(min(share, self._bar.total - self._bar.n))


def reporter(ticket: Array | None) -> Callable[[float], None] | None:
    """A function with which compiled code advances the bar by a share of a chunk."""

    def advance(share: float, ticket: Array) -> None:
        if (bar := _open.get(int(ticket))) is None:
            abandon_program()
        bar._advance(share)

    def report(share: float) -> None:
        jax.debug.callback(functools.partial(advance, share), ticket)

    return None if ticket is None else report
