"""Measures of one run: its Lyapunov exponents, and its kind of motion."""

import jax
import numpy as np
from jaxtyping import Array, PyTree

from .._equation.system import System
from .._jax.programs import compiled
from .._output.results import RESULTS, SolveError, failure
from .._simulate.problem import Problem
from .._simulate.simulate import Run
from .._solvers.base import AbstractFixedStepSolver
from ..measures import Behaviour, Exponents, Lyapunov, Period
from ..measures._maxima import Observable
from .request import MeasureRequest, prepare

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

    Args:
        system: the equation.
        t1: the final time.
        dt: the step.
        k: how many exponents.
        transient: the time to skip after t0. Defaults to half the span.
        interval: a limit on the time between renormalisations. It does not change the
            result.
        t0: the initial time.
        solver: the method. Defaults to `PECE()`.

    Returns:
        The exponents per unit of time, their errors, and their running estimates.

    Raises:
        SolveError: the run failed, or met a jump of f in the state.

    Example:
        D^½ y = k y grows at the rate k².

        ```pycon
        >>> growth = fj.System(lambda t, y, k: k * y, y0=0.0, order=0.5, args=2.0)
        >>> fj.lyapunov(growth, t1=40, dt=0.002).exponents.round(1).tolist()
        [4.0]

        ```
    """
    measure = Lyapunov(k, transient, interval, _RUNNING_POINTS)
    return _measured(prepare(system, t0, t1, dt, solver, measure))


def classify(
    system: System,
    t1: float,
    dt: float | None = None,
    *,
    component: Observable = 0,
    transient: float | None = None,
    tolerance: float = 1e-3,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
) -> Behaviour:
    """Whether a run ends at rest, periodic, quasi-periodic or chaotic.

    Args:
        system: the equation.
        t1: the final time.
        dt: the step.
        component: the index, name or function of the state whose maxima are counted.
        transient: the time to skip after t0. Defaults to half the span.
        tolerance: maxima within this share of the signal's range count as equal.
        t0: the initial time.
        solver: the method. Defaults to `PECE()`.

    Returns:
        The kind of motion, which is "undecided" if the run is too short to say, with
        its period and its largest exponent.

    Raises:
        SolveError: the run failed, or it met a jump of f in the state and neither
            rests nor repeats.

    Example:
        A damped system comes to rest unless it is forced.

        ```pycon
        >>> forced = fj.System(lambda t, y, a: a * jnp.sin(t) - y, 1.0, 1.0, args=1.0)
        >>> fj.classify(forced, t1=200, dt=0.02).kind
        'periodic'
        >>> fj.classify(forced.replace(args=0.0), t1=200, dt=0.02).kind
        'rest'

        ```
    """
    measure = Period(component, transient, tolerance)
    found = _measured(prepare(system, t0, t1, dt, solver, measure))
    return jax.tree.map(np.ndarray.item, found)


def _measured(request: MeasureRequest) -> PyTree[np.ndarray]:
    """The values of one run, or an error if it has none."""
    run = jax.device_get(_run(request.as_arrays()))
    if run.code != RESULTS.successful:
        raise failure(run.code, run.failure_time)
    for reason, refused in request.measure.refusals(run.values).items():
        if refused:
            raise SolveError(reason)
    return run.values


@compiled
def _run(request: MeasureRequest) -> Run[PyTree[Array]]:
    return request.simulate(Problem(request.system))._replace(carry=None)
