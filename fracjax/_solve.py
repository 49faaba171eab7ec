"""The driver: checks the request, runs the loop and reports failure."""

import functools
from typing import Any

import equinox as eqx
import jax
from jaxtyping import Array, Float, PyTree

from ._checkpoint import Checkpoint
from ._errors import check_fits, guard
from ._grid import Grid, fresh_grid
from ._health import verdict
from ._loop import Carry, integrate
from ._problem import single_problem, unflatten
from ._results import RESULTS, SolveError
from ._saving import Saving, choose_saving
from ._solution import Solution
from ._solvers.base import AbstractFixedStepSolver
from ._solvers.pece import PECE
from ._system import System

_DEFAULT_SOLVER = PECE()


def solve(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    t0: float | None = None,
    solver: AbstractFixedStepSolver | None = None,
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
        dt: the step. It is shrunk if it does not divide the span.
        t0: the initial time, from which the derivative remembers. Defaults to 0.
        solver: the method. Defaults to `PECE()`.
        ts: times to save at, in any order, in place of the steps.
        save_every: keep every k-th step, and the last.
        horizon: the latest time to which the run may be continued.
        resume: a solution with a `horizon`, to continue with its memory intact.
        throw: whether a failed run raises. If not, see `Solution.ok`.

    Raises:
        SolveError: the run turned non-finite, went unstable or left its region.
    """
    check_system(system)
    if resume is None:
        grid = fresh_grid(t0, t1, dt, system.max_delay, horizon)
        solver, carry, checks = choose_solver(solver), None, []
    else:
        last = _checkpoint_of(resume)
        grid = last.next_grid(t1, t0=t0, dt=dt, horizon=horizon, solver=solver)
        solver, carry, checks = last.solver, last.carry, last.value_checks(system)
    saving = choose_saving(grid, ts, save_every)
    check_size(system, grid, saving.saved(grid))

    # Traced values are checked at run time, before the run can use its start.
    checks += system.value_checks() + saving.value_checks(grid)
    y0 = functools.reduce(lambda y0, check: guard(y0, *check), checks, system.y0)
    resumable = horizon is not None or resume is not None
    ts, ys, code, time, carry = _run(
        system, y0, solver, grid.as_arrays(), saving, carry, resumable
    )
    if throw:
        ys = guard(ys, _succeeded, _failure, code, time)
    end = carry and Checkpoint(carry, system.y0, system.order, solver, grid)
    return Solution(ts, ys, code, time, end, system.names)


@eqx.filter_jit
def _run(
    system: System,
    y0: PyTree[Array],
    solver: AbstractFixedStepSolver,
    grid: Grid,
    saving: Saving,
    carry: Carry | None,
    resumable: bool,
) -> tuple[Float[Array, " saved"], PyTree[Array], Array, Array, Carry | None]:
    problem = single_problem(eqx.tree_at(lambda s: s.y0, system, y0))
    ys, carry = integrate(problem, solver, grid, saving.fold(problem, grid), carry)
    code, time = verdict(carry.health, grid)
    ys = unflatten(system, ys)
    return saving.times(grid), ys, code, time, carry if resumable else None


def check_system(system: Any) -> None:
    """Refuse a first argument that is not a `System`."""
    if not isinstance(system, System):
        raise TypeError(
            f"system must be a System, but is {type(system).__name__}. Make one with "
            "System(f, y0, order), or call a function of fracjax.systems."
        )


def choose_solver(solver: Any) -> AbstractFixedStepSolver:
    """The solver that was asked for, or the default."""
    if solver is not None and not isinstance(solver, AbstractFixedStepSolver):
        raise TypeError(
            f"solver must be an instance, such as PECE(), but is {solver!r}."
        )
    return solver or _DEFAULT_SOLVER


def check_size(system: System, grid: Grid, saved: int) -> None:
    """Refuse a run whose output or delay line cannot fit in memory."""
    state = sum(leaf.nbytes for leaf in jax.tree.leaves(system.y0))
    check_fits(
        f"The output, {saved:,} saved states,",
        saved * (state + 8),
        "Save fewer with save_every= or ts=, or use a larger dt.",
    )
    check_fits(
        "The delay line", grid.reach * state, "Use a larger dt or a smaller max_delay."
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
    return SolveError(
        f"The run failed at t = {time:.6g}. {RESULTS(code)} To inspect the run, pass "
        "throw=False."
    )
