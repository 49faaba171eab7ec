"""Running the members of a sweep in equal chunks, on every core."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from .._errors import device_memory

Changes = dict[str, np.ndarray]

_VECTOR_WIDTH = 8
_CPU_LANES = 64
_CPU_VALUES = 1024  # A wider state no longer keeps its modes in a core's cache.


def worker_count() -> int:
    """Chunks to run at once. A compiled loop uses one core, or a whole accelerator."""
    if jax.default_backend() != "cpu":
        return 1
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def lane_count(members: int, size: int, member_bytes: int) -> int:
    """Members per chunk: what the hardware likes, evened out over the workers."""
    workers = worker_count()
    most = max(1, device_memory() // (4 * workers * member_bytes))
    if jax.default_backend() == "cpu":
        most = min(most, _CPU_LANES, max(_VECTOR_WIDTH, _CPU_VALUES // size))
    rounds = math.ceil(members / (workers * most))
    lanes = math.ceil(members / (workers * rounds))
    return min(most, _VECTOR_WIDTH * math.ceil(lanes / _VECTOR_WIDTH))


def chunk_at(changes: Changes, start: int, lanes: int) -> dict[str, Array]:
    """The members from `start`, padded by repeating the very last one."""
    members = np.arange(start, start + lanes)
    taken = {name: np.take(v, members, 0, mode="clip") for name, v in changes.items()}
    return jax.device_put(taken)


def run_chunks(
    run: Callable[[dict[str, Array]], Any], changes: Changes, lanes: int
) -> Any:
    """Apply a compiled `run` to every chunk, and join the results in NumPy arrays."""
    members = len(next(iter(changes.values())))
    # Made on the calling thread, whose precision they take.
    chunks = [chunk_at(changes, start, lanes) for start in range(0, members, lanes)]
    with ThreadPoolExecutor(worker_count()) as pool:
        results = list(pool.map(run, chunks))
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:members], *results)
