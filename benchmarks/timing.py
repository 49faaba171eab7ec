"""Timing in a process that is confined to some of the cores (Linux only)."""

import contextlib
import ctypes
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax


class Timing(NamedTuple):
    first: float
    warm: float


def measure(run: Callable[[], object], repeats: int) -> Timing:
    """Return the seconds of the first call, and of the best of `repeats` more."""
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        jax.block_until_ready(run())
        seconds.append(time.perf_counter() - start)
    return Timing(seconds[0], min(seconds[1:] or seconds))


@contextlib.contextmanager
def peak_megabytes() -> Iterator[list[float]]:
    """Yield a list that ends up holding the most memory that the block added."""

    def resident(kind: str) -> float:
        status = Path("/proc/self/status").read_text()
        return int(status.split(f"{kind}:")[1].split()[0]) / 1e3

    # Memory that was freed but kept would be used again unseen.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, peak = resident("VmRSS"), []
    yield peak
    peak.append(resident("VmHWM") - before)


def on_cores[Result](count: int, job: Callable[[], Result]) -> Result:
    """Run `job` in a new process, since XLA sizes its threads when it starts."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:count])
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(job).result()
    finally:
        os.sched_setaffinity(0, cores)
