"""Carrying out a checked sweep: size its chunks, load what is stored, run the rest."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import equinox as eqx
import jax
import numpy as np

from .._equation.system import System
from .._input.checks import check_fits
from .._jax.programs import compiled
from .._memory.grid import Grid
from .._output.progress import Progress
from .._solvers.base import AbstractFixedStepSolver
from ..measures import AbstractMeasure
from ..measures._base import pinned
from . import devices, hosts
from .chunks import (
    Changes,
    Members,
    changes_for,
    chunk_of,
    grid_shape,
    lane_count,
    run_chunks,
)
from .description import Description, checksum, describe
from .fingerprint import fingerprint
from .results import Sweep
from .store import Store
from .table import Table, hand_over

# Modes, their weights and working copies, in states. Generous: it only sizes chunks.
_STATES_PER_MEMBER = 1000


class Plan(NamedTuple):
    """A sweep whose arguments have been checked."""

    axes: Changes
    system: System
    solver: AbstractFixedStepSolver
    grid: Grid
    measure: AbstractMeasure
    up_to_one: bool

    def description(self) -> Description:
        return describe(self.axes, self.system, self.solver, self.grid, self.measure)

    def result(self, table: Table) -> Sweep:
        values, result, time = table.on_grid()
        return Sweep(self.axes, values, result, time, self.measure, self.system)


def run_plan(
    run_chunk: Callable[..., Any], plan: Plan, progress: bool, directory: Path | None
) -> Sweep:
    """Apply `run_chunk` to every member that `directory` does not already hold."""
    if jax.process_count() > 1:
        stored = {"directory": str(directory is not None)}
        hosts.check_same_sweep(checksum(plan.description() | stored))
    lanes = _lanes(plan)
    table = Table(grid_shape(plan.axes), _chunk_shapes(run_chunk, plan, lanes))
    store = None if directory is None else _resume(directory, plan, table)
    try:
        if not table.done.all():
            _run_missing(run_chunk, plan, lanes, table, store, progress)
    except (KeyboardInterrupt, OSError) as stop:
        hand_over(stop, plan.result(table), table.done)
        raise
    return plan.result(table)


def _lanes(plan: Plan) -> int:
    axes, system, solver, grid, measure, _ = plan
    members = math.prod(grid_shape(axes))
    kept = 8 * (measure.size(system) + sum(v[0].size for v in axes.values()) + 2)
    check_fits(
        f"The output of {members:,} members",
        members * kept,
        "Sweep fewer values at a time.",
    )
    states = _STATES_PER_MEMBER + grid.reach + 3 * solver.working_states(system.size)
    working = 16 * system.size * states * (1 + measure.tangents)
    return lane_count(members, system.size, working + kept)


def _chunk_shapes(run_chunk: Callable[..., Any], plan: Plan, lanes: int) -> Any:
    chunk = changes_for(plan.axes, np.zeros(lanes, int))
    return eqx.filter_eval_shape(compiled(run_chunk), chunk, *_settings(plan, None))


def _settings(plan: Plan, ticket: np.int32 | None) -> tuple[Any, ...]:
    _, system, solver, grid, measure, up_to_one = plan
    system, measure = pinned(system, measure)
    return system, solver, grid.as_arrays(), measure, up_to_one, ticket


def _resume(directory: Path, plan: Plan, table: Table) -> Store | None:
    """Fill the table from the directory, which only process 0 has to see."""
    store = None
    with hosts.failing_together():
        if hosts.is_first():
            probed = plan.axes, plan.system, plan.grid, plan.measure
            store = Store(directory, fingerprint(plan.description(), *probed))
            for members, columns in store.chunks():
                table.fill(members, columns)
    hosts.copy_from_first(table.done)
    if table.done.any():
        for column in table.columns:
            hosts.copy_from_first(column)
    return store


def _run_missing(
    run_chunk: Callable[..., Any],
    plan: Plan,
    lanes: int,
    table: Table,
    store: Store | None,
    progress: bool,
) -> None:
    missing, width = table.missing(), lanes * jax.device_count()
    # Each local device reports its part of a chunk as a whole one.
    parts, work = jax.local_device_count(), plan.grid.steps * lanes * plan.system.size
    total = parts * math.ceil(len(missing) / width)

    with Progress(total, work, progress and hosts.is_first()) as bar:

        def keep(members: Members, output: Any) -> None:
            columns = jax.tree.leaves(output)
            table.fill(members, columns)
            if store is not None:
                store.save(members, columns)
            bar.finish_chunk(parts)

        example = chunk_of(plan.axes, missing, width)
        run = devices.on_every_device(run_chunk, example, _settings(plan, bar.ticket))
        run_chunks(run, plan.axes, missing, width, keep)
