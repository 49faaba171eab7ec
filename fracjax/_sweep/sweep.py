"""One system, solved for every combination of some of its quantities."""

import warnings
from collections.abc import Mapping
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from .._equation.system import System
from .._memory.grid import Grid
from .._output.progress import reporter
from .._output.results import RESULTS
from .._simulate.problem import Batch
from .._simulate.simulate import simulate
from .._solvers.base import AbstractFixedStepSolver
from ..measures import AbstractMeasure
from .plan import Plan, run_plan
from .request import covering, prepare, read_axes
from .results import Sweep
from .store import Directory, read_directory
from .table import blank_failures


class SweepWarning(RuntimeWarning):
    """Some members of a sweep failed, or have no answer."""


def sweep(
    system: System,
    over: Mapping[str, Any],
    t1: float,
    dt: float | None = None,
    *,
    measure: Any = None,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
    directory: Directory | None = None,
) -> Sweep:
    """Solve `system` for every combination of the values in `over`.

    A member that fails is marked in `Sweep.ok` and counted in one `SweepWarning`.
    Members are spread over all devices, and after `jax.distributed.initialize` over
    all processes. The `KeyboardInterrupt` of Ctrl-C has what was finished in `.sweep`.

    Args:
        system: the equation. It supplies all that is not swept.
        over: values for each name that `System.replace` takes. Each name gives the
            result one leading axis. A vector quantity takes one row per member.
        t1: the final time.
        dt: the step.
        measure: what to keep of each run: a measure, or a dict, list or tuple of
            them. Defaults to `measures.Final()`.
        t0: the initial time.
        solver: the method. Defaults to `PECE()`.
        progress: whether to show a bar once the sweep has taken two seconds.
        directory: a folder that keeps each chunk as it ends. The same call resumes
            there, and any other sweep is refused.
    """
    result = quiet_sweep(system, over, t1, dt, measure, t0, solver, progress, directory)
    warn_of_failures(result)
    return result


def quiet_sweep(
    system: System,
    over: Mapping[str, Any],
    t1: float,
    dt: float | None,
    measure: Any,
    t0: float,
    solver: AbstractFixedStepSolver | None,
    progress: bool,
    directory: Directory | None = None,
) -> Sweep:
    """`sweep`, leaving the warning to the function that the user called."""
    axes, path = read_axes(over), read_directory(directory)
    system = covering(system, axes)
    solver, grid, measure = prepare(system, t0, t1, dt, solver, measure)
    plan = Plan(axes, system, solver, grid, measure, _up_to_one(system))
    return run_plan(_run_chunk, plan, progress, path)


def warn_of_failures(result: Sweep) -> None:
    """Warn once for each cause, at the line of the user's call."""
    for reason, refused in result.measure.refusals(result.values).items():
        if count := np.count_nonzero(refused & result.ok):
            message = f"{count} of {result.ok.size} members have no answer. {reason}"
            warnings.warn(message, SweepWarning, stacklevel=3)
    failed = np.argwhere(~result.ok)
    if len(failed) == 0:
        return
    first = tuple(failed[0])
    axes = zip(result.axes.items(), first, strict=True)
    where = ", ".join(f"{name} = {values[i]}" for (name, values), i in axes)
    reason = RESULTS(result.result[first])
    warnings.warn(
        f"{len(failed)} of {result.ok.size} members failed; they are False in .ok and "
        f"NaN in the values. The first, with {where}, failed at "
        f"t = {result.failure_time[first]:.6g}. {reason}",
        SweepWarning,
        stacklevel=3,
    )


def _run_chunk(
    changes: dict[str, Array],
    system: System,
    solver: AbstractFixedStepSolver,
    grid: Grid,
    measure: AbstractMeasure,
    up_to_one: bool,
    ticket: Array | None,
) -> tuple[Any, Array, Array]:
    batch = Batch.of_changes(system, changes, up_to_one=up_to_one)
    values, result, time, _ = simulate(
        batch, grid, solver, measure, report=reporter(ticket)
    )
    return blank_failures(values, result), result, time


def _up_to_one(largest: System) -> bool:
    """Whether no member has an order above 1, which saves a tenth of the time."""
    orders = jax.tree.leaves(largest.order)
    return all(eqx.is_array(q) and np.asarray(q).max() <= 1 for q in orders)
