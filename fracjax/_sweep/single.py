"""Measures of one run: its Lyapunov exponents, and its kind of motion."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from .._equation.system import System
from .._input.components import Component
from .._jax.programs import compiled
from .._memory.grid import Grid
from .._output.results import RESULTS, SolveError, failure
from .._simulate.problem import Problem
from .._simulate.simulate import simulate
from .._solvers.base import AbstractFixedStepSolver
from ..measures import AbstractMeasure, Behaviour, Exponents, Lyapunov, Period
from ..measures._base import pinned
from .request import prepare

_RUNNING_POINTS = 100


def lyapunov(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    k: int = 1,
    transient: float | None = None,
    interval: float | None = None,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
) -> Exponents:
    """The `k` largest Lyapunov exponents, from tangents that keep the whole memory.

    See `measures.Lyapunov` for `k`, `transient` and `interval`.

    Raises:
        SolveError: the run failed, or met a jump of f in the state.
    """
    measure = Lyapunov(k, transient, interval, _RUNNING_POINTS)
    return _measured(system, t0, t1, dt, solver, measure)


def classify(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    component: Component | Callable = 0,
    transient: float | None = None,
    tolerance: float = 1e-3,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
) -> Behaviour:
    """Whether a run ends at rest, periodic, quasi-periodic or chaotic.

    It is "undecided" if the run is too short to say. See `measures.Period` for
    `component`, `transient` and `tolerance`, and `solve` for the rest.

    Raises:
        SolveError: the run failed, or it met a jump of f in the state and neither
            rests nor repeats.
    """
    measure = Period(component, transient, tolerance)
    return jax.tree.map(np.ndarray.item, _measured(system, t0, t1, dt, solver, measure))


@compiled
def run_alone(
    system: System,
    solver: AbstractFixedStepSolver,
    grid: Grid,
    measure: AbstractMeasure,
) -> tuple[Any, Array, Array, Array]:
    """The measure of one run, how and when it ended, and its last flat state."""
    values, code, time, carry = simulate(Problem(system), grid, solver, measure)
    assert carry is not None
    return values, code, time, carry.y


def _measured(
    system: System, t0: float, t1: float, dt: Any, solver: Any, measure: AbstractMeasure
) -> Any:
    solver, grid, measure = prepare(system, t0, t1, dt, solver, measure)
    system, measure = pinned(system, measure)
    values, code, time, _ = jax.device_get(
        run_alone(system, solver, grid.as_arrays(), measure)
    )
    if code != RESULTS.successful:
        raise failure(code, time)
    for reason, refused in measure.refusals(values).items():
        if refused:
            raise SolveError(reason)
    return values
