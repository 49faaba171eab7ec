"""`solve`: it checks the request, has it carried out, and reports a failure."""

import dataclasses
import warnings
from typing import NamedTuple

import jax
import numpy as np
import numpy.typing as npt

from .._equation.reset import reset_checks
from .._equation.system import System, read_system
from .._input.checks import Check, check_all, check_fits, guard
from .._jax.tracers import concrete
from .._memory.grid import Grid, fresh_grid, read_span
from .._output.results import RESULTS, failure, succeeded
from .._solvers.base import AbstractFixedStepSolver, AbstractSolver
from .._solvers.choice import adaptive_solver, fixed_step_solver, pin_solver
from .._solvers.collocation import Collocation
from .checkpoint import Checkpoint, lasting_parts
from .request import Request, carry_out
from .saving import AtTimes, Saving, choose_saving, read_times, span_check
from .solution import Solution
from .stepper import Carry

_ADAPTIVE_TIMES = 1001


def solve(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    t0: float | None = None,
    solver: AbstractSolver | None = None,
    ts: npt.ArrayLike | None = None,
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

    Returns:
        The saved times and states, and how the run ended.

    Raises:
        SolveError: the run failed, in one of the ways that `RESULTS` lists.

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> round(float(fj.solve(decay, t1=1).ys[-1]), 4)
        0.4276
        >>> round(float(fj.solve(decay, t1=1, dt=0.001).ys[-1]), 4)
        0.4276

        ```
    """
    system = read_system(system)
    if dt is None and resume is None:
        needs = {"a horizon": horizon is not None, "save_every": save_every != 1}
        adaptive = adaptive_solver(system, solver, needs)
        solution = _solve_adaptively(system, *read_span(t0, t1), adaptive, ts)
    else:
        start = _begin(system, t1, t0, dt, horizon, solver, resume)
        saving = choose_saving(start.grid, ts, save_every)
        resumable = horizon is not None or resume is not None
        solution = _solve_on_grid(system, start, saving, resumable)
    if concrete(solution.code) == RESULTS.successful.value:
        return solution
    check_all(system.value_checks())
    if not throw:
        return solution
    ys = guard(solution.ys, succeeded, _failure, solution.code, solution.failure_time)
    return dataclasses.replace(solution, ys=ys)


def _solve_adaptively(
    system: System, t0: float, t1: float, solver: Collocation, ts: npt.ArrayLike | None
) -> Solution:
    times = read_times(np.linspace(t0, t1, _ADAPTIVE_TIMES) if ts is None else ts)
    request = Request(system, solver.span(t0, t1, times), solver, AtTimes(times))
    check_size(system, solver, saved=len(times))
    return carry_out(request, [span_check(times, t0, t0, t1)]).solution


class _Start(NamedTuple):
    """How a fixed-step run begins: afresh, or from a carry that the system must fit."""

    grid: Grid
    solver: AbstractFixedStepSolver
    carry: Carry | None
    checks: list[Check]


def _begin(
    system: System,
    t1: float,
    t0: float | None,
    dt: float | None,
    horizon: float | None,
    solver: AbstractSolver | None,
    resume: Solution | None,
) -> _Start:
    if resume is None:
        assert dt is not None
        grid = fresh_grid(t0, t1, dt, system.max_delay, horizon)
        _warn_of_one_step(dt, grid)
        return _Start(grid, fixed_step_solver(system, solver), None, [])
    last = _checkpoint_of(resume)
    grid = last.next_grid(t1, t0, dt, horizon, solver)
    return _Start(grid, last.solver, last.carry, last.value_checks(system))


def _solve_on_grid(
    system: System, start: _Start, saving: Saving, resumable: bool
) -> Solution:
    grid, solver, carry, checks = start
    check_size(system, solver, saving.saved(grid), grid.reach)
    checks = checks + saving.value_checks(grid) + reset_checks(system.reset, grid.dt)
    system = pin_solver(system, solver)
    request = Request(system, grid.as_arrays(), solver, saving, carry, resumable)
    solution, carry = carry_out(request, checks)
    if carry is None:
        return solution
    checkpoint = Checkpoint(carry, lasting_parts(system), solver, grid)
    return dataclasses.replace(solution, checkpoint=checkpoint)


def _warn_of_one_step(dt: float, grid: Grid) -> None:
    if float(dt) > 1.001 * (grid.end - grid.origin):
        warnings.warn(
            f"dt = {float(dt):g} is longer than the span, so the run is one step to "
            f"t1 = {grid.end:g}. The call is solve(system, t1, dt), with t0= by name.",
            stacklevel=4,
        )


def check_size(
    system: System,
    solver: AbstractSolver,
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
    # Equinox takes as long to bind a method as a short run takes.
    working = type(solver).working_states(solver, size)
    check_fits(
        f"The Jacobians of {type(solver).__name__}, for {size:,} components,",
        working * state,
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


def _failure(code: int, time: float) -> Exception:
    return failure(code, time, "To inspect the run, pass throw=False.")
