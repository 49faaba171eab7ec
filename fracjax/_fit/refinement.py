"""The last stage of a fit: settling the weights, and refining the step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._jax.platform import rounding
from .diagnostics import unexplained
from .experiments import Experiment, Table
from .linearisation import linearise
from .minimiser import Minimiser
from .objective import Objective, Outcome, Point
from .search_space import SearchSpace, Vector

Update = Callable[[Objective, Point], Objective]
Objection = Callable[[Objective, Point], str | None]

_MOST_UPDATES, _MOST_FAILURES = 6, 2
# A shift is harmless below this share of a standard error, or of the estimate itself.
_OF_STDERR, _OF_SIZE = 0.05, 1e-5
_MOST_WIDENED, _INTOLERABLE = 1e-3, 1e-2  # Shares of the estimate.
# The step may change the residuals by these shares of their size, and of the data's.
_OF_RESIDUALS, _OF_DATA = 0.2, 1e-3
# An excess is a shift over the greatest harmless one. This one halves the step.
_HALVE = 2.0
_SETTLED = 4  # The excess below which new weights have not moved the estimates.
_FINEST_WHEN_BLOCKED = 64  # The refinement after which the step is no longer blamed.


class Estimate(NamedTuple):
    """A fit's final objective and its minimum.

    Attributes:
        failure: why the fit has not converged, if it has not.
        bias: what the step may still do to each unknown.
        is_biased: whether that is too much to be harmless.
    """

    objective: Objective
    point: Point
    failure: str | None
    bias: Vector | float = 0.0
    is_biased: bool = False

    def records(self) -> list[tuple[Experiment, Table]]:
        """Return each experiment with its predictions, NaN if the run failed."""
        experiments, failed = self.objective.study.experiments, not self.point.ok
        pairs = zip(experiments, self.point.predictions, strict=True)
        return [(one, np.where(failed, np.nan, ys)) for one, ys in pairs]

    def rms(self, relative: bool = False) -> float:
        """Return the size of the residuals, in the units of the data or of `sigma`."""
        misses = []
        pairs = zip(self.records(), self.objective.weights, strict=True)
        for (one, ys), weights in pairs:
            unit = one.sigma if relative and one.sigma is not None else 1
            misses.append(((one.ys - ys) / unit)[weights > 0])
        return float(np.sqrt(np.mean(np.hstack(misses) ** 2)))


def refine(
    minimiser: Minimiser,
    objective: Objective,
    point: Point,
    update: Update = lambda objective, point: objective,
    objection: Objection = lambda objective, point: None,
) -> Estimate:
    """Search to full accuracy, at ever finer steps until they bias no estimate.

    Args:
        minimiser: runs the searches.
        objective: as the stage before left it.
        point: where that stage ended.
        update: renews what the objective takes from the estimates, such as weights.
        objection: says why a minimum is no fit, if it is none.
    """
    updates = failures = 0
    minimiser.announce("refining")
    while True:
        before = point.theta
        objective = minimiser.runnable(update(objective, point), before)
        outcome = minimiser.minimise(objective, [before])
        point, space = outcome.point, minimiser.space
        if not point.ok:
            return Estimate(objective, point, outcome.failure)
        failure = objection(objective, point) or outcome.failure
        bias, excess = _step_error(objective, outcome, space)
        # The bias falls at least as fast as the step does.
        factor = 2 if excess < 4 else 4 if excess < 30 else 8
        finer = objective.discretisation.finer(factor, outcome.blocked)
        failures += failure is not None and not outcome.blocked
        if excess > 1 and finer is not None and failures < _MOST_FAILURES:
            objective, updates = objective.with_discretisation(finer), 0
            continue
        updates += 1
        settled = _excess(point.theta - before, point, space) <= _SETTLED
        if settled or failure or updates == _MOST_UPDATES:
            break
    if not failure and excess > 1 and not objective.discretisation.given:
        failure = _step_failure(bias, point, space)
    return Estimate(objective, point, failure, bias, excess > 1 and not failure)


def _step_failure(bias: Vector, point: Point, space: SearchSpace) -> str | None:
    """Say so if the bias exceeds both a hundredth of an estimate and its error."""
    large = np.any(bias > _INTOLERABLE * space.size(point.theta))
    if large and _excess(bias, point, space) > 1 / _OF_STDERR:
        return "the estimates still change with the step, at the finest tried."
    return None


def _step_error(
    objective: Objective, outcome: Outcome, space: SearchSpace
) -> tuple[Vector, float]:
    """Return the bias from the step, and how many times more it is than is harmless."""
    point, discretisation = outcome.point, objective.discretisation
    bias = np.zeros(len(point.theta))
    if discretisation.adapts:
        return bias, 0.0
    finer = objective.with_discretisation(discretisation.halved()).at(point.theta)
    if not finer.ok:
        return bias + np.inf, _HALVE
    # Every solver is at least of first order, so halving shows half the error or more.
    change = 2 * (finer.residuals - point.residuals)
    share = np.linalg.norm(change) / (np.sqrt(point.loss) or np.inf)
    of_data = share * unexplained(objective, point)
    excess = float(min(share / _OF_RESIDUALS, of_data / _OF_DATA))
    if not point.has_jacobian:
        return bias, excess
    inside = ~np.logical_or(*space.sides(point.theta))
    moved = point._replace(residuals=change, sensitivities=point.sensitivities * inside)
    bias = np.abs(linearise(moved, space).newton_step())
    # A search that stalls may have met the edge of the solver's stability.
    blocked = outcome.blocked and discretisation.refinement < _FINEST_WHEN_BLOCKED
    return bias, max(excess, _excess(bias, point, space), _HALVE * blocked)


def _excess(shift: Vector, point: Point, space: SearchSpace) -> float:
    """Return how many times larger than a harmless one a shift of the estimates is."""
    if not point.has_jacobian:
        return 0.0
    size, plain = space.size(point.theta), _OF_STDERR * linearise(point, space).stderr()
    # Smooth residuals mean larger errors, and so allow somewhat more.
    widening = 2 * np.sqrt(point.loss) / (np.linalg.norm(np.diff(point.residuals)) or 1)
    widened = np.minimum(widening * plain, _MOST_WIDENED * size)
    least = max(_OF_SIZE, 1e3 * rounding()) * size
    return float(np.max(np.abs(shift) / np.max([least, plain, widened], axis=0)))
