"""The driver: checks the request, runs the loop and reports failure."""

import dataclasses
import warnings
from typing import Any

import jax
import numpy as np

from .._equation.reset import reset_checks
from .._equation.system import System
from .._input.checks import check_all, check_fits, guard, guard_all
from .._jax.programs import current_values
from .._jax.tracers import concrete
from .._memory.grid import Grid, fresh_grid, read_span
from .._output.results import RESULTS, failure
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.choice import adaptive_solver, fixed_step_solver
from .._solvers.collocation import Collocation
from .adaptive import run_adaptive
from .checkpoint import Checkpoint, lasting_parts
from .saving import choose_saving, read_times, span_check
from .solution import Solution
from .vectorise import Request, run

_ADAPTIVE_TIMES = 1001


def solve(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    t0: float | None = None,
    solver: AbstractFixedStepSolver | Collocation | None = None,
    ts: Any = None,
    save_every: int = 1,
    horizon: float | None = None,
    resume: Solution | None = None,
    throw: bool = True,
) -> Solution:
    """Solve `system` up to `t1`, in time linear in the number of steps.

    Works under `jax.jit`, `jax.vmap`, and forward and reverse differentiation.

    Args:
        system: the equation.
        t1: the final time. Static, like `dt`, `t0` and `horizon`.
        dt: the step. It is shrunk if it does not divide the span. Without it the steps
            adapt to a tolerance.
        t0: the initial time, from which the derivative remembers. Defaults to 0.
        solver: the method. Defaults to `Collocation()` without `dt`, and with it to
            `PECE()`, or `L1()` for a variable order in derivative form.
        ts: times to save at, in any order, in place of the steps. An adaptive run
            defaults to 1,001 even times.
        save_every: keep every k-th step, and the last.
        horizon: the latest time to which the run may be continued.
        resume: a solution with a `horizon`, to continue with its memory intact.
        throw: whether a failed run raises. If not, see `Solution.ok`.

    Raises:
        SolveError: the run failed, in one of the ways that `RESULTS` lists.
    """
    check_system(system)
    with current_values(system):
        if dt is None and resume is None:
            needs = {"a horizon": horizon is not None, "save_every": save_every != 1}
            solver = adaptive_solver(system, solver, needs)
            solution = _solve_adaptive(system, *read_span(t0, t1), solver, ts)
        else:
            request = {"t0": t0, "dt": dt, "horizon": horizon, "solver": solver}
            solution = _solve_fixed(system, t1, request, ts, save_every, resume)
    if concrete(solution.code) == RESULTS.successful.value:
        return solution
    check_all(system.value_checks())
    if not throw:
        return solution
    ys = guard(solution.ys, _succeeded, _failure, solution.code, solution.failure_time)
    return dataclasses.replace(solution, ys=ys)


def _solve_adaptive(
    system: System, t0: float, t1: float, solver: Collocation, ts: Any
) -> Solution:
    ts = read_times(np.linspace(t0, t1, _ADAPTIVE_TIMES) if ts is None else ts)
    plan = solver.plan(t0, t1, ts)
    check_size(system, solver, saved=len(ts))
    y0 = guard_all(system.y0, [span_check(ts, t0, t0, t1), *system.value_checks()])
    return Solution(ts, *run_adaptive(system, y0, solver, plan, ts), None, system.names)


def _solve_fixed(
    system: System,
    t1: float,
    request: dict[str, Any],
    ts: Any,
    save_every: int,
    resume: Solution | None,
) -> Solution:
    horizon = request["horizon"]
    if resume is None:
        grid = fresh_grid(request["t0"], t1, request["dt"], system.max_delay, horizon)
        _warn_of_one_step(request["dt"], grid)
        solver, carry, checks = fixed_step_solver(system, request["solver"]), None, []
    else:
        last = _checkpoint_of(resume)
        grid = last.next_grid(t1, **request)
        solver, carry, checks = last.solver, last.carry, last.value_checks(system)
    saving = choose_saving(grid, ts, save_every)
    check_size(system, solver, saving.saved(grid), grid.reach)
    checks += saving.value_checks(grid) + reset_checks(system.reset, grid.dt)
    resumable = horizon is not None or resume is not None
    solution, carry = run(
        Request(system, solver, grid.as_arrays(), saving, carry, resumable), checks
    )
    if carry is None:
        return solution
    checkpoint = Checkpoint(carry, lasting_parts(system), solver, grid)
    return dataclasses.replace(solution, checkpoint=checkpoint)


def _warn_of_one_step(dt: Any, grid: Grid) -> None:
    if float(dt) > 1.001 * (grid.end - grid.origin):
        warnings.warn(
            f"dt = {float(dt):g} is longer than the span, so the run is one step to "
            f"t1 = {grid.end:g}. The call is solve(system, t1, dt), with t0= by name.",
            stacklevel=4,
        )


def check_system(system: Any) -> None:
    """Refuse a first argument that is not a `System`."""
    if not isinstance(system, System):
        raise TypeError(
            f"system must be a System, but is {type(system).__name__}. Make one with "
            "System(f, y0, order), or call a function of fracjax.systems."
        )


def check_size(
    system: System,
    solver: AbstractFixedStepSolver | Collocation,
    saved: int,
    reach: int = 0,
) -> None:
    """Refuse a run whose output, delay line or Jacobians cannot fit in memory."""
    state, size = sum(leaf.nbytes for leaf in jax.tree.leaves(system.y0)), system.size
    check_fits(
        f"The output, {saved:,} saved states,",
        saved * (state + 8),
        "Save fewer with save_every= or ts=, or use a larger dt.",
    )
    check_fits(
        "The delay line", reach * state, "Use a larger dt or a smaller max_delay."
    )
    check_fits(
        f"The Jacobians of {type(solver).__name__}, for {size:,} components,",
        solver.working_states(size) * state,
        "Give a dt and use solver=PECE(), which needs none.",
    )


def _checkpoint_of(solution: Solution) -> Checkpoint:
    """What a solution can be continued from."""
    if not isinstance(solution, Solution) or solution.checkpoint is None:
        raise ValueError(
            "resume needs a Solution that was solved with a horizon. Solve it again "
            "with horizon= the latest time that you will continue to."
        )
    return solution.checkpoint


def _succeeded(code: Any, time: Any) -> Any:
    return code == RESULTS.successful


def _failure(code: int, time: float) -> Exception:
    return failure(code, time, "To inspect the run, pass throw=False.")
