"""The last stage of a fit: settling the weights, and refining the step."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._jax.platform import rounding
from .box import Box, Vector
from .data import Experiment, Table
from .linear import reduce
from .marquardt import Found
from .misfit import unexplained
from .objective import Objective, Point
from .searcher import Searcher

Renew = Callable[[Objective, Point], Objective]
Objection = Callable[[Objective, Point], str | None]

_MOST_RENEWALS, _MOST_FAILURES = 6, 2
# A shift is harmless below this share of a standard error, or of the estimate itself.
_OF_STDERR, _OF_SIZE = 0.05, 1e-5
_MOST_WIDENED, _INTOLERABLE = 1e-3, 1e-2


class Finished(NamedTuple):
    """A fit's final objective and its minimum.

    Attributes:
        bias: what the step may still do to the estimates, which is `harmful` if it
            is not small beside their errors.
    """

    objective: Objective
    point: Point
    failure: str | None
    bias: Vector
    harmful: bool

    def records(self) -> list[tuple[Experiment, Table]]:
        """Each experiment with its predictions, which are NaN if the run failed."""
        pairs = zip(
            self.objective.study.experiments, self.point.predictions, strict=True
        )
        failed = not self.point.ok
        return [(one, np.where(failed, np.nan, ys)) for one, ys in pairs]

    def rms(self, relative: bool) -> float:
        """Of the residuals that count, in the units of the data or of `sigma`."""
        misses = []
        for (one, ys), counted in zip(
            self.records(), self.objective.weights, strict=True
        ):
            unit = one.sigma if relative and one.sigma is not None else 1
            misses.append(((one.ys - ys) / unit)[counted > 0])
        return float(np.sqrt(np.mean(np.hstack(misses) ** 2)))


def finish(
    searcher: Searcher,
    objective: Objective,
    point: Point,
    renew: Renew = lambda objective, point: objective,
    objection: Objection = lambda objective, point: None,
) -> Finished:
    """Search to full accuracy.

    `renew` brings the objective up to date, and `objection` may refuse a minimum.
    """
    renewals = failures = 0
    while True:
        searcher.stage("finishing")
        before, objective = point.theta, renew(objective, point)
        objective, start = searcher.runnable(objective, before)
        found = searcher.search(objective, [before])
        point, box = found.point, searcher.box
        if not start.ok:
            return Finished(objective, point, found.failure, 0 * before, False)
        found = found._replace(failure=objection(objective, point) or found.failure)
        bias, excess = _step_error(objective, found, box)
        factor = 2 if excess < 4 else 4 if excess < 30 else 8
        finer = objective.stepping.finer(factor, found.at_wall)
        failures += found.failure is not None and not found.at_wall
        if excess > 1 and finer is not None and failures < _MOST_FAILURES:
            objective, renewals = objective.changed(stepping=finer), 0
            continue
        renewals += 1
        settled = _excess(point.theta - before, point, box) <= 4
        if settled or found.failure or renewals == _MOST_RENEWALS:
            return _concluded(objective, found, bias, excess > 1, box)


def _concluded(
    objective: Objective, found: Found, bias: Vector, harmful: bool, box: Box
) -> Finished:
    point, failure = found.point, found.failure
    if failure is None and harmful and not objective.stepping.given:
        large = np.any(bias > _INTOLERABLE * box.size(point.theta))
        if large and _excess(bias, point, box) > 1 / _OF_STDERR:
            failure = "the estimates still change with the step, at the finest tried."
    return Finished(objective, point, failure, bias, harmful and not failure)


def _step_error(objective: Objective, found: Found, box: Box) -> tuple[Vector, float]:
    """The bias from the step, and how many times more that is than is harmless."""
    point, bias = found.point, np.zeros(len(found.point.theta))
    if objective.stepping.adapts:
        return bias, 0.0
    finer = objective.changed(stepping=objective.stepping.halved()).at(point.theta)
    if not finer.ok:
        return bias + np.inf, 2.0
    # Every solver is at least of first order, so halving shows half the error or more.
    change = 2 * (finer.residuals - point.residuals)
    share = np.linalg.norm(change) / (np.sqrt(point.loss) or np.inf)
    excess = float(min(share / 0.2, share * unexplained(objective, point) / 1e-3))
    if point.jacobian is None:
        return bias, excess
    lowest, highest = box.sides(point.theta)
    moved = point._replace(residuals=change, slopes=point.slopes * ~(lowest | highest))
    bias = np.abs(reduce(moved, box).newton_step())
    # A search that stalls may have met the edge of the solver's stability.
    blocked = found.at_wall and objective.stepping.refinement < 64
    return bias, max(excess, _excess(bias, point, box), 2.0 * blocked)


def _excess(shift: Vector, point: Point, box: Box) -> float:
    """How many times larger than a harmless one this shift of the estimates is."""
    if point.jacobian is None:
        return 0.0
    size, plain = box.size(point.theta), _OF_STDERR * reduce(point, box).stderr()
    # Smooth residuals mean larger errors, and so allow somewhat more.
    widening = 2 * np.sqrt(point.loss) / (np.linalg.norm(np.diff(point.residuals)) or 1)
    widened = np.minimum(widening * plain, _MOST_WIDENED * size)
    least = max(_OF_SIZE, 1e3 * rounding()) * size
    return float(np.max(np.abs(shift) / np.max([least, plain, widened], axis=0)))
