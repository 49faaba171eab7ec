"""Running the members of a sweep in equal chunks, on every core and device."""

import collections
import math
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Int

from .._equation.system import System
from .._input.checks import check_fits
from .._jax.batching import even_width, widest_chunk
from .._jax.platform import device_memory, on_cpu
from .._output.progress import Progress, reporter
from .._simulate.problem import Batch
from . import devices
from .devices import Chunk, Rows
from .request import Changes, MeasureRequest, Members, Outline, changes_for, grid_shape
from .table import Column

Keep = Callable[[Members, list[Column]], None]

# Modes, their weights and working copies, in states. Generous: it only sizes chunks.
_STATES_PER_MEMBER = 1000


def members_per_device(request: MeasureRequest, axes: Changes, outline: Outline) -> int:
    """Each device's share of a chunk. An output that cannot fit is refused here."""
    members, size = math.prod(grid_shape(axes)), request.system.size
    kept = outline.kept_bytes + 8 * (sum(v[0].size for v in axes.values()) + 2)
    check_fits(
        f"The output of {members:,} members",
        members * kept,
        "Sweep fewer values at a time.",
    )
    solver_states = 3 * request.solver.working_states(size)
    states = _STATES_PER_MEMBER + request.grid.reach + solver_states
    working = 16 * size * states * (1 + outline.tangents) + outline.working_bytes
    return even_share(members, size, working + kept)


def even_share(members: int, size: int, member_bytes: int) -> int:
    """As many members as suit every device, evened out over all that run at once."""
    sharing = worker_count() * jax.local_device_count() if on_cpu() else 1
    room = max(1, device_memory() // (4 * sharing * member_bytes))
    most, at_once = min(widest_chunk(size), room), worker_count() * jax.device_count()
    return int(devices.from_each_device(even_width(members, most, at_once)).min())


def worker_count() -> int:
    """Chunks to run at once. Each takes a core per CPU device, or every accelerator."""
    if not on_cpu():
        return 1
    return math.ceil(_core_count() / jax.local_device_count())


def run_members(
    request: MeasureRequest,
    axes: Changes,
    members: Members,
    per_device: int,
    keep: Keep,
    progress: bool,
) -> None:
    """Run these members of the grid, and `keep` each chunk's columns as it ends."""
    width = per_device * jax.device_count()
    # Each local device reports its part of a chunk as a whole one.
    parts = jax.local_device_count()
    work = request.grid.steps * per_device * request.system.size
    total = parts * math.ceil(len(members) / width)

    with Progress(total, work, progress and devices.is_first_host()) as bar:

        def keep_and_count(chunk: Members, columns: list[Column]) -> None:
            keep(chunk, columns)
            bar.finish_chunk(parts)

        ticket = jax.device_put(bar.ticket)
        settings = Settings(request.as_arrays(), _up_to_one(request.system), ticket)
        example = _on_devices(axes, members, width)
        run = devices.on_every_device(run_chunk, example, settings)
        in_threads(run, axes, members, width, keep_and_count)


class Settings(NamedTuple):
    """What all chunks share.

    Attributes:
        up_to_one: whether no member has an order above 1.
        ticket: how the program finds its progress bar, if it reports to one.
    """

    request: MeasureRequest
    up_to_one: bool
    ticket: Int[Array, ""] | None


def run_chunk(changes: Chunk, settings: Settings) -> Rows:
    """The values, results and failure times of the members with these changes."""
    request, up_to_one, ticket = settings
    batch = Batch.of_changes(request.system, changes, up_to_one=up_to_one)
    run = request.simulate(batch, reporter(ticket))
    return run.values, run.code, run.failure_time


def in_threads(
    run: Callable[[Chunk], Rows],
    axes: Changes,
    members: Members,
    width: int,
    keep: Keep,
) -> None:
    """Apply a compiled `run` to `width` members at a time, and `keep` each result.

    Only `run` goes to other threads. The rest needs the caller's precision, which a
    context does not pass on, and on several hosts the same order everywhere.
    """
    workers = worker_count()
    started: collections.deque[tuple[Members, Future[Rows]]] = collections.deque()

    def keep_oldest() -> None:
        chunk, future = started.popleft()
        padded = jax.tree.leaves(devices.gather(future.result()))
        keep(chunk, [column[: len(chunk)] for column in padded])

    pool = ThreadPoolExecutor(workers)
    try:
        for start in range(0, len(members), width):
            chunk = members[start : start + width]
            started.append((chunk, pool.submit(run, _on_devices(axes, chunk, width))))
            if len(started) > 2 * workers:
                keep_oldest()
        while started:
            keep_oldest()
    finally:
        # A `with` block would hold up Ctrl-C until the queue had run.
        pool.shutdown(wait=False, cancel_futures=True)


def _on_devices(axes: Changes, members: Members, width: int) -> Chunk:
    """These members' changes on the devices, padded to `width` with the last."""
    padded = np.take(members, np.arange(width), mode="clip")
    return devices.scatter(changes_for(axes, padded))


def _up_to_one(largest: System) -> bool:
    orders = jax.tree.leaves(largest.order)
    return all(eqx.is_array(q) and np.asarray(q).max() <= 1 for q in orders)


def _core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
