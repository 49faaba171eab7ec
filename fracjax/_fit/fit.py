"""`fit`: it reads the request, runs the stages, and wraps the estimate."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy.typing as npt
import optax

from .._equation.system import System
from .._input.arrays import as_function
from .._input.checks import static_number
from .._input.functions import Function
from .._input.tables import TableLike
from .._solvers.base import AbstractSolver
from .discretisation import first_discretisation
from .experiments import Experiment, read_experiments
from .minimiser import Minimiser, Settings
from .objective import Objective
from .result import Fit, result_of
from .series import Oscillation, oscillations_of
from .stages import estimate
from .study import Study, check_clock, check_counts, with_room_for_delays
from .unknowns import read_unknowns
from .weights import first_weights

Route = Literal["free", "nudged"]
Bound = npt.ArrayLike | None


class FitWarning(UserWarning):
    """A fit did not converge.

    Example:
        A script that must not go on with such a fit can make the warning an error.

        ```pycon
        >>> import warnings
        >>> ts = np.linspace(0, 5, 101)
        >>> constant = fj.System(lambda t, y, args: 0 * y, y0=1.0, order=0.8)
        >>> with warnings.catch_warnings(action="error", category=fj.FitWarning):
        ...     fj.fit(constant, ts, np.cos(ts), "y0")
        Traceback (most recent call last):
        fracjax...FitWarning: The fit did NOT converge: ...

        ```
    """


def fit(
    system: System | Sequence[System],
    ts: npt.ArrayLike | Sequence[npt.ArrayLike],
    ys: TableLike | Sequence[TableLike],
    free: str | Sequence[str] = "order",
    observe: Function | None = None,
    sigma: TableLike | Sequence[TableLike] | None = None,
    bounds: Mapping[str, tuple[Bound, Bound]] | None = None,
    *,
    t0: float | None = None,
    separate: str | Sequence[str] = (),
    starts: int | None = None,
    route: Route | None = None,
    dt: float | None = None,
    solver: AbstractSolver | None = None,
    optimiser: optax.GradientTransformation | None = None,
    max_iterations: int | None = None,
    progress: bool = True,
) -> Fit:
    """Estimate quantities of `system` from measurements, by least squares.

    For several experiments, give `ys` as a list with an entry for each, and `system`,
    `ts` and `sigma` as such lists wherever they differ.

    Args:
        system: the model. Its values are where the search starts.
        ts: the times of the samples: in any order, at any spacing, none before `t0`.
        ys: one row for each time, with NaN for what is missing. The columns of a
            DataFrame or a dict are matched by name if they bear the model's names.
        free: the names to estimate, as in `System.replace`, each in the shape it has.
        observe: `observe(t, y, args)`, what was measured. By default it is the state.
        sigma: the relative size of the errors: for each column, time or value. By
            default each column's is estimated.
        bounds: `{name: (lower, upper)}`, with None for an open side.
        t0: the time at which the system is at `y0`, and from which it remembers.
            It defaults to 0, unless the data begin so late that this must be a slip.
        separate: names to estimate for each experiment by itself, such as `"y0"`.
        starts: how many starting points to search from. By default eight more are tried
            if the first leaves more than noise.
        route: `"free"` or `"nudged"`, to overrule the choice between plain runs and
            runs that are nudged toward the data.
        dt: a step to use as it is. By default one is found that biases no estimate.
        solver: a solver to use as it is.
        optimiser: an Optax optimiser. The default is Levenberg-Marquardt, or L-BFGS for
            more than 100 unknowns.
        max_iterations: the limit for each search.
        progress: whether a fit that takes a while shows a progress bar.

    Returns:
        The estimates with their errors, and the system with the estimates in it.

    Warns:
        FitWarning: the fit did not converge.

    Example:
        e⁻ᵗ solves D^order y = −rate · y when both are 1.

        ```pycon
        >>> ts = np.linspace(0, 5, 101)
        >>> model = fj.systems.relaxation(order=0.8, rate=2.0)
        >>> fit = fj.fit(model, ts, np.exp(-ts), ["order", "rate"])
        >>> {name: round(float(x), 3) for name, x in fit.estimates.items()}
        {'order': 1.0, 'rate': 1.0}

        ```
    """
    settings = Settings(optimiser, starts, max_iterations, progress).checked()
    is_given, t0 = t0 is not None, 0.0 if t0 is None else static_number("t0", t0)
    observe = as_function(observe)
    experiments, observe = read_experiments(system, ts, ys, sigma, observe, t0)
    for experiment in experiments:
        check_clock(experiment.ts, t0, is_given)
    systems = [experiment.system for experiment in experiments]
    unknowns = read_unknowns(systems, free, separate, bounds)
    check_counts(experiments, unknowns)
    study = Study(experiments, unknowns, observe, t0, solver)
    study = with_room_for_delays(study).pinned()

    oscillations = _oscillations(experiments, route)
    discretisation = first_discretisation(study, oscillations, dt)
    if discretisation.adapts:
        if route == "nudged":
            raise ValueError(
                "A nudged run takes fixed steps. Leave route or solver out."
            )
        oscillations = None
    weights = [first_weights(experiment) for experiment in experiments]
    times = [experiment.ts for experiment in experiments]
    objective = Objective(study, weights, discretisation, times)

    with Minimiser(study.unknowns, settings) as minimiser:
        found, stages = estimate(minimiser, objective, oscillations, route == "nudged")
    result = result_of(found, stages, minimiser, systems)
    if not result.converged:
        warnings.warn(result.message, FitWarning, stacklevel=2)
    return result


def _oscillations(
    experiments: list[Experiment], route: object
) -> list[Oscillation] | None:
    """Return the oscillation of each experiment, if runs are to be nudged."""
    if route not in (None, "free", "nudged"):
        raise ValueError(f"route must be 'free', 'nudged' or None, but is {route!r}.")
    oscillations = None if route == "free" else oscillations_of(experiments)
    if oscillations is None and route == "nudged":
        raise ValueError(
            "A nudged run needs data that go through three cycles or more, with some "
            "eight samples in each, and these do not. Leave route out."
        )
    return oscillations
