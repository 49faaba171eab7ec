"""Running the members of a sweep in equal chunks, on every core and device."""

import collections
import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Inexact, Int

from .._jax.batching import even_width, widest_chunk
from .._jax.platform import device_memory, on_cpu
from . import devices, hosts
from .devices import Chunk

Changes = dict[str, Inexact[np.ndarray, "values ..."]]
Members = Int[np.ndarray, " members"]  # Places in the flattened grid, in C order.


def worker_count() -> int:
    """Chunks to run at once. Each takes a core per CPU device, or every accelerator."""
    if not on_cpu():
        return 1
    return math.ceil(_core_count() / jax.local_device_count())


def lane_count(members: int, size: int, member_bytes: int) -> int:
    """A device's members per chunk: what it likes, evened out over all that run."""
    sharing = worker_count() * jax.local_device_count() if on_cpu() else 1
    most = min(
        widest_chunk(size), max(1, device_memory() // (4 * sharing * member_bytes))
    )
    return hosts.least(even_width(members, most, worker_count() * jax.device_count()))


def grid_shape(axes: Changes) -> tuple[int, ...]:
    return tuple(map(len, axes.values()))


def changes_for(axes: Changes, members: Members) -> Changes:
    """The swept values of these members, one row each."""
    indices = np.unravel_index(members, grid_shape(axes))
    return {name: axes[name][i] for name, i in zip(axes, indices, strict=True)}


def chunk_of(axes: Changes, members: Members, width: int) -> Chunk:
    """These members on the devices, padded to `width` by repeating the last."""
    padded = np.take(members, np.arange(width), mode="clip")
    return devices.split(changes_for(axes, padded))


def run_chunks(
    run: Callable[[Chunk], Any],
    axes: Changes,
    members: Members,
    width: int,
    keep: Callable[[Members, Any], None],
) -> None:
    """Apply a compiled `run` to `width` members at a time, and `keep` each result.

    Only `run` goes to other threads. The rest needs the caller's precision, which a
    context does not pass on, and on several hosts the same order everywhere.
    """
    workers = worker_count()
    started: collections.deque[tuple[Members, Future]] = collections.deque()

    def keep_oldest() -> None:
        own, future = started.popleft()
        padded = devices.gather(future.result())
        keep(own, jax.tree.map(lambda x: x[: len(own)], padded))

    pool = ThreadPoolExecutor(workers)
    try:
        for start in range(0, len(members), width):
            own = members[start : start + width]
            started.append((own, pool.submit(run, chunk_of(axes, own, width))))
            if len(started) > 2 * workers:
                keep_oldest()
        while started:
            keep_oldest()
    finally:
        # A `with` block would hold up Ctrl-C until the queue had run.
        pool.shutdown(wait=False, cancel_futures=True)


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
