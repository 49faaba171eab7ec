"""Which objective a fit minimises: that of a free run, or of one pulled to the data."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._output.results import SolveError
from .box import Vector
from .debiasing import without_noise_bias
from .finishing import Finished, finish
from .matching import Matching
from .misfit import (
    DIVERGES,
    LOST,
    TRY_AGAIN,
    growth,
    misses_the_data,
    smooth_share,
    unexplained,
)
from .nudging import Nudging
from .objective import Objective, Point
from .searcher import SCOUTING, Searcher
from .series import Rhythm
from .weights import reweighted

# A system that forgets its past turns a fault in the model into at most this much more.
_AMPLIFIES = 10.0
# A free run that misses this share of the spread has found the data, whatever else has.
_CLOSE = 0.01
# Some systems follow only a weak pull, if not all of their state is measured.
_FIRST_STRENGTHS = 4.0, 1.0
_MOST_GAINS = 5
_NEARBY = 10  # Iterations.
_FORCED = "the pull, and not the model, makes the motion." + TRY_AGAIN


class Estimate(NamedTuple):
    """A finished fit, and the stages that led to it."""

    finished: Finished
    stages: list[str]


class _Pulled(NamedTuple):
    objective: Objective
    point: Point
    strength: float

    def effort(self) -> float:
        """About how much of the motion is due to the pull, and not to the model."""
        smooth = np.sqrt(smooth_share(self.objective, self.point))
        return unexplained(self.objective, self.point) * smooth * max(self.strength, 1)

    def follows(self) -> bool:
        # Near order 0 the equation can turn into y = data, whatever the model.
        orders = self.point.theta[self.objective.study.unknowns.roots == "order"]
        return (
            self.point.ok
            and self.effort() < LOST
            and not np.any((orders > 0) & (orders < 0.02))
        )


def estimate(
    searcher: Searcher, free: Objective, rhythms: Sequence[Rhythm] | None, pull: bool
) -> Estimate:
    """Fit. With `rhythms`, pulled runs come first, and if `pull` they come last."""
    start = free.study.unknowns.start
    if rhythms is None:
        return _by_free_runs(searcher, free, [start], [])
    nudging, stages = Nudging(free, rhythms), ["nudged runs"]
    starts = [start]
    if Matching.applies(nudging) and searcher.optimiser is None:
        searcher.stage("integral matching")
        matched = searcher.search(Matching(nudging), starts, SCOUTING).point
        starts, stages = [matched.theta, start], ["integral matching", *stages]
    pulled = _followed(searcher, nudging, starts)
    if pull and not pulled.point.ok:
        raise _unsolvable(pulled.point)
    if not pulled.point.ok:
        return _by_free_runs(searcher, free, starts, stages[:-1])
    # This step has served the pulled runs, so a free run that fails at it blows up.
    free = free.changed(stepping=pulled.objective.stepping)
    if pull:
        starts = []
    elif pulled.follows():
        starts = _free_starts(searcher, free, pulled, start)
    else:
        theta = pulled.point.theta
        starts = [one for one in (theta, *starts) if free.at(one).ok]
        if not starts:
            lost = Finished(pulled.objective, pulled.point, _FORCED, 0 * theta, False)
            return Estimate(lost, stages)
    if not starts:
        return Estimate(_by_pulled_runs(searcher, nudging, pulled), stages)
    return _by_free_runs(searcher, free, starts, stages)


def _by_free_runs(
    searcher: Searcher, free: Objective, starts: list[Vector], stages: list[str]
) -> Estimate:
    searcher.stage("free runs")
    free, _ = searcher.runnable(free, starts[0])
    point = searcher.explore(free, starts).point
    if not point.ok:
        raise _unsolvable(point)
    # A model that misses oscillations has plenty of minima to stop in.
    objection = functools.partial(misses_the_data, 0.7 if stages else 0.9)
    finished = finish(searcher, free, point, reweighted, objection)
    return Estimate(finished, [*stages, "free runs"])


def _followed(searcher: Searcher, nudging: Nudging, starts: list[Vector]) -> _Pulled:
    searcher.stage("nudged runs")
    tried = []
    for strength in _FIRST_STRENGTHS:
        tried.append(_synchronise(searcher, nudging, starts, strength))
        if tried[-1].follows():
            return tried[-1]
    return tried[0]


def _synchronise(
    searcher: Searcher, nudging: Nudging, starts: list[Vector], strength: float
) -> _Pulled:
    """Search under a strong pull, and ease it as the model comes to need less."""
    objective, _ = searcher.runnable(nudging.first(starts[0], strength), starts[0])
    point = searcher.explore(objective, starts).point
    for _ in range(_MOST_GAINS if point.ok else 0):
        best = nudging.best_strength(objective, point, strength)
        eased = nudging.pulled(objective, point.theta, point, best)
        found = searcher.search(eased, [point.theta], SCOUTING)
        if not found.point.ok:
            break
        objective, point, last, strength = eased, found.point, strength, best
        if strength == last:
            break
    return _Pulled(objective, point, strength)


def _free_starts(
    searcher: Searcher, free: Objective, pulled: _Pulled, start: Vector
) -> list[Vector]:
    """Where a free run misses by little more than the pulled one, if anywhere."""
    noise = 1.1 * unexplained(pulled.objective, pulled.point)
    allowed = max(_CLOSE, np.hypot(noise, min(_AMPLIFIES * pulled.effort(), LOST)))
    for theta in pulled.point.theta, start:
        if growth(free, free.at(theta)) < DIVERGES:
            point = searcher.search(free, [theta], _NEARBY).point
            if unexplained(free, point) < allowed and growth(free, point) < DIVERGES:
                return [point.theta]
    return []


def _by_pulled_runs(searcher: Searcher, nudging: Nudging, pulled: _Pulled) -> Finished:
    def renew(objective: Objective, point: Point) -> Objective:
        objective = reweighted(objective, point)
        return nudging.pulled(objective, point.theta, point, pulled.strength)

    def objection(objective: Objective, point: Point) -> str | None:
        return None if _Pulled(objective, point, pulled.strength).follows() else _FORCED

    finished = finish(searcher, pulled.objective, pulled.point, renew, objection)
    objective, point, failure, *_ = finished
    if failure is not None:
        return finished
    unbiased = objective.at(without_noise_bias(nudging, objective, point, searcher.box))
    return finished._replace(point=unbiased) if unbiased.ok else finished


def _unsolvable(point: Point) -> Exception:
    return SolveError(
        "The fit cannot begin: the run or its derivatives fail at the starting values, "
        f"and at all others tried. Start elsewhere with system.replace. {point.result}"
    )
