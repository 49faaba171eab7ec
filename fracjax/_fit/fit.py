"""The front door: reads the request, and runs the fit."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from .._equation.system import System, pin_beside, read_system
from .._input.arrays import as_function
from .._input.checks import check_fits, static_number
from .._input.states import flatten
from .._jax.platform import rounding
from .channels import measured
from .data import Experiment, read_experiments
from .objective import MOST_COLUMNS, Objective, Study
from .result import Fit
from .routes import estimate
from .searcher import Searcher, Settings
from .series import Rhythm, rhythm_of, usual_gap
from .stepping import first_stepping, solver_for_a_free_jump
from .switching import frees_a_jump
from .unknowns import Unknowns, read_unknowns
from .weights import first_weights

Route = Literal["free", "nudged"]

_LATE_START = 30  # Lengths of the record.


class FitWarning(UserWarning):
    """A fit did not converge."""


def fit(
    system: System | Sequence[System],
    ts: Any,
    ys: Any,
    free: str | Sequence[str] = "order",
    observe: Callable | None = None,
    sigma: Any = None,
    bounds: Mapping[str, tuple[Any, Any]] | None = None,
    *,
    t0: float | None = None,
    separate: str | Sequence[str] = (),
    starts: int | None = None,
    route: Route | None = None,
    dt: float | None = None,
    solver: Any = None,
    optimiser: Any = None,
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
            runs that are pulled toward the data.
        dt: a step to use as it is. By default one is found that biases no estimate.
        solver: a solver to use as it is.
        optimiser: an Optax optimiser. The default is Levenberg-Marquardt, or L-BFGS for
            more than 100 unknowns.
        max_iterations: the limit for each search.
        progress: whether a fit that takes a while shows a progress bar.

    Warns:
        FitWarning: the fit did not converge.
    """
    settings = Settings.read(optimiser, starts, max_iterations, progress)
    given, t0 = t0 is not None, 0.0 if t0 is None else static_number("t0", t0)
    experiments, observe = read_experiments(
        system, ts, ys, sigma, as_function(observe), t0
    )
    for experiment in experiments:
        _check_clock(experiment.ts, t0, given)
    systems = [experiment.system for experiment in experiments]
    experiments, observe = _pinned(experiments, observe)
    unknowns = read_unknowns(systems, free, separate, bounds)
    _check_counts(experiments, unknowns)
    study = _with_room_for_delays(Study(experiments, unknowns, observe, t0))
    rhythms = _rhythms(experiments, route)
    if frees_a_jump(study.experiments, study.unknowns, t0):
        solver = solver_for_a_free_jump(systems, dt, solver)
    stepping = first_stepping(study.experiments, rhythms, t0, dt, solver)
    if stepping.adapts and route == "nudged":
        raise ValueError("A nudged run takes fixed steps. Leave route or solver out.")
    weights, times = list(map(first_weights, experiments)), [e.ts for e in experiments]
    with Searcher(study.unknowns, settings) as searcher:
        found = estimate(
            searcher,
            Objective(study, weights, stepping, times),
            None if stepping.adapts else rhythms,
            pull=route == "nudged",
        )
    result = Fit.of(found, searcher, systems)
    if not result.converged:
        warnings.warn(result.message, FitWarning, stacklevel=2)
    return result


def _pinned(
    experiments: list[Experiment], observe: Any
) -> tuple[list[Experiment], Any]:
    pairs = [
        pin_beside(read_system(one.system), observe, _try_observe)
        for one in experiments
    ]
    return [
        one._replace(system=pair[0])
        for one, pair in zip(experiments, pairs, strict=True)
    ], pairs[0][1]


def _try_observe(t: Any, system: System, observe: Any) -> Any:
    return measured(system, observe, t, flatten(system.y0))


def _check_clock(ts: np.ndarray, t0: float, given: bool) -> None:
    if not given and ts[0] > _LATE_START * (ts[-1] - ts[0]) > 0:
        raise ValueError(
            f"The data run from t = {ts[0]:.10g} to {ts[-1]:.10g}, long after 0. Say "
            f"when the system is at y0: t0={ts[0]:.10g} if at the first sample, or "
            "t0=0."
        )
    if abs(t0) > ts[-1] - t0 and rounding() * abs(t0) > 1e-3 * usual_gap(ts):
        raise ValueError(
            f"Times near t0 = {t0:g} are too coarse in this precision. Subtract t0 "
            "from ts, or switch on jax_enable_x64."
        )


def _check_counts(experiments: list[Experiment], unknowns: Unknowns) -> None:
    values = sum(int(experiment.present.sum()) for experiment in experiments)
    count = int(unknowns.box.movable.sum())
    if values < count:
        raise ValueError(
            f"There are fewer data than unknowns: {values} finite values for {count}. "
            "Give more data, or free fewer quantities."
        )
    cells = sum(
        len(one.ts) * max(one.system.size, len(one.names)) for one in experiments
    )
    check_fits(
        f"The Jacobian, of {cells:,} values by {count:,} unknowns,",
        3 * 8 * cells * (count if count <= MOST_COLUMNS else 1),
        "Thin the data, or free fewer quantities.",
    )


def _with_room_for_delays(study: Study) -> Study:
    """Size the delay lines for the longest delay that the search may try."""
    unknowns, box = study.unknowns, study.unknowns.box
    delays = unknowns.roots == "delay"
    if not delays.any():
        return study
    span = max(experiment.ts[-1] for experiment in study.experiments) - study.t0
    upper = np.where(delays & np.isinf(box.upper), span + unknowns.start, box.upper)
    experiments = []
    for one in study.experiments:
        longest = max(upper[delays].max(), one.system.max_delay or 0)
        if longest < np.inf:  # Rounded up, so that other starts need not compile again.
            bound = 2 ** np.ceil(np.log2(longest))
            one = one._replace(system=one.system.replace(max_delay=bound))
        experiments.append(one)
    unknowns = unknowns._replace(box=box._replace(upper=upper))
    return study._replace(experiments=experiments, unknowns=unknowns)


def _rhythms(experiments: list[Experiment], route: Any) -> list[Rhythm] | None:
    """Those of the experiments, if runs are to be pulled toward them."""
    if route not in (None, "free", "nudged"):
        raise ValueError(f"route must be 'free', 'nudged' or None, but is {route!r}.")
    if route == "free":
        return None
    rhythms = list(map(rhythm_of, experiments))
    periods = [rhythm.period for rhythm in rhythms if rhythm is not None]
    if not periods and route == "nudged":
        raise ValueError(
            "A nudged run needs data that go through three cycles or more, with some "
            "eight samples in each, and these do not. Leave route out."
        )
    if not periods:
        return None
    return [
        rhythm or Rhythm.at(float(np.median(periods)), experiment)
        for rhythm, experiment in zip(rhythms, experiments, strict=True)
    ]
