"""The stages of a fit, and whether it ends with free runs or with nudged ones.

Data that do not oscillate need free runs alone. In chaos those lose the data, so
oscillating data are first fitted by integral matching and nudged runs. Free runs then
take over if they can follow, as they are far more precise.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from .._equation.orders import form_of
from .._equation.system import System
from .._output.results import SolveError
from .diagnostics import (
    CHAOTIC_GROWTH,
    LOST,
    TRY_AGAIN,
    growth,
    misses_the_data,
    smooth_share,
    unexplained,
)
from .integral_matching import IntegralMatching
from .minimiser import ROUGH_ITERATIONS, Minimiser
from .nudging import Nudging
from .objective import Objective, Point
from .refinement import Estimate, refine
from .search_space import Vector
from .series import Oscillation
from .weights import reweighted

# A system that forgets its past turns a fault in the model into at most this much more.
_AMPLIFIES = 10.0
# A free run that misses this share of the spread has found the data, whatever else has.
_CLOSE = 0.01
# Some systems follow only weak nudging, if not all of their state is measured.
_FIRST_STRENGTHS = 4.0, 1.0
_MOST_STRENGTHS = 5
_NEARBY = 10  # Iterations.
_FORCED = "the nudging, and not the model, makes the motion." + TRY_AGAIN
_MATCHING, _NUDGED, _FREE = "integral matching", "nudged runs", "free runs"


class _NudgedFit(NamedTuple):
    """A minimum of the residuals of runs that are nudged at this strength."""

    objective: Objective
    point: Point
    strength: float

    def nudged_share(self) -> float:
        """Return about how much of the motion the nudging makes, and not the model."""
        smooth = np.sqrt(smooth_share(self.objective, self.point))
        return unexplained(self.objective, self.point) * smooth * max(self.strength, 1)

    def follows(self) -> bool:
        """Tell whether the model follows the data mostly by itself."""
        # Near order 0 the equation can turn into y = data, whatever the model.
        orders = self.point.theta[self.objective.study.unknowns.fields == "order"]
        near_zero = np.any((orders > 0) & (orders < 0.02))
        return self.point.ok and self.nudged_share() < LOST and not near_zero


def estimate(
    minimiser: Minimiser,
    free: Objective,
    oscillations: Sequence[Oscillation] | None,
    keep_nudging: bool,
) -> tuple[Estimate, list[str]]:
    """Fit, and return the estimate with the names of the stages that led to it.

    Args:
        minimiser: runs the searches.
        free: the residuals of free runs, at the first step.
        oscillations: one for each experiment, if nudged runs are to come first.
        keep_nudging: whether nudged runs must also come last.
    """
    starts, stages = [free.study.unknowns.start], []
    if oscillations is None:
        return _by_free_runs(minimiser, free, starts, stages)
    nudging = Nudging(free, oscillations)
    if IntegralMatching.applies(nudging) and minimiser.optimiser is None:
        minimiser.announce(_MATCHING)
        matched = minimiser.minimise(
            IntegralMatching(nudging), starts, ROUGH_ITERATIONS
        )
        starts, stages = [matched.point.theta, *starts], [_MATCHING]
    nudged = _first_nudged_fit(minimiser, nudging, starts)
    if not nudged.point.ok:
        if keep_nudging:
            raise _unsolvable(nudged.point)
        return _by_free_runs(minimiser, free, starts, stages)
    stages.append(_NUDGED)
    if not keep_nudging:
        # This step has served the nudged runs, so a free run that fails at it blows up.
        free = free.with_discretisation(nudged.objective.discretisation)
        if starts := _free_starts(minimiser, free, nudged, starts):
            return _by_free_runs(minimiser, free, starts, stages)
        if not nudged.follows():
            return Estimate(nudged.objective, nudged.point, _FORCED), stages
    return _by_nudged_runs(minimiser, nudging, nudged), stages


def estimate_at_order_one(
    minimiser: Minimiser, fitted: Objective, theta: Vector
) -> Estimate:
    """Fit again from `theta`, with the orders held at whole numbers.

    The weights and any nudging stay, so that the two losses can be compared.
    """
    study = fitted.study
    orders = study.unknowns.fields == "order"
    whole = study.experiments[0].system.left_side.whole_orders(theta)
    theta = np.where(orders, whole, theta)
    minimiser.space = minimiser.space.holding(orders, whole)
    study = study._replace(
        experiments=[
            one._replace(system=with_whole_orders(one.system))
            for one in study.experiments
        ],
        unknowns=study.unknowns._replace(start=theta),
    )
    coarse = fitted.discretisation._replace(refinement=1)
    objective = dataclasses.replace(fitted, study=study.pinned(), discretisation=coarse)
    objective = minimiser.runnable(objective, theta)
    return refine(minimiser, objective, minimiser.explore(objective, [theta]))


def with_whole_orders(system: System) -> System:
    """Return the classical system that this one generalises."""
    if form_of(system.order) is not None:
        raise ValueError(
            "A VariableOrder has no one way to become 1. Call fit again with "
            "system.replace(order=1)."
        )
    whole = system.left_side.whole_orders
    return system.replace(order=jax.tree.map(whole, system.order))


def _by_free_runs(
    minimiser: Minimiser, free: Objective, starts: list[Vector], stages: list[str]
) -> tuple[Estimate, list[str]]:
    minimiser.announce(_FREE)
    free = minimiser.runnable(free, starts[0])
    point = minimiser.explore(free, starts)
    if not point.ok:
        raise _unsolvable(point)
    # A model that misses oscillations has plenty of minima to stop in.
    objection = functools.partial(misses_the_data, 0.7 if stages else 0.9)
    return refine(minimiser, free, point, reweighted, objection), [*stages, _FREE]


def _first_nudged_fit(
    minimiser: Minimiser, nudging: Nudging, starts: list[Vector]
) -> _NudgedFit:
    minimiser.announce(_NUDGED)
    tried = []
    for strength in _FIRST_STRENGTHS:
        tried.append(_synchronise(minimiser, nudging, starts, strength))
        if tried[-1].follows():
            return tried[-1]
    return tried[0]


def _synchronise(
    minimiser: Minimiser, nudging: Nudging, starts: list[Vector], strength: float
) -> _NudgedFit:
    """Search under strong nudging, and ease it as the model comes to need less."""
    objective = minimiser.runnable(nudging.first(starts[0], strength), starts[0])
    point = minimiser.explore(objective, starts)
    for _ in range(_MOST_STRENGTHS if point.ok else 0):
        best = nudging.best_strength(objective, point, strength)
        eased = nudging.guided(objective, point, best)
        found = minimiser.minimise(eased, [point.theta], ROUGH_ITERATIONS).point
        if not found.ok:
            break
        objective, point, last, strength = eased, found, strength, best
        if strength == last:
            break
    return _NudgedFit(objective, point, strength)


def _free_starts(
    minimiser: Minimiser, free: Objective, nudged: _NudgedFit, starts: list[Vector]
) -> list[Vector]:
    """Return the points from which free runs are worth a search, if there are any."""
    if not nudged.follows():
        return [theta for theta in (nudged.point.theta, *starts) if free.at(theta).ok]
    # A free run must miss by little more than the nudged one.
    noise = 1.1 * unexplained(nudged.objective, nudged.point)
    fault = min(_AMPLIFIES * nudged.nudged_share(), LOST)
    allowed = max(_CLOSE, np.hypot(noise, fault))
    for theta in nudged.point.theta, starts[-1]:
        if growth(free, free.at(theta)) < CHAOTIC_GROWTH:
            point = minimiser.minimise(free, [theta], _NEARBY).point
            close = unexplained(free, point) < allowed
            if close and growth(free, point) < CHAOTIC_GROWTH:
                return [point.theta]
    return []


def _by_nudged_runs(
    minimiser: Minimiser, nudging: Nudging, nudged: _NudgedFit
) -> Estimate:
    def update(objective: Objective, point: Point) -> Objective:
        return nudging.guided(reweighted(objective, point), point, nudged.strength)

    def objection(objective: Objective, point: Point) -> str | None:
        follows = _NudgedFit(objective, point, nudged.strength).follows()
        return None if follows else _FORCED

    found = refine(minimiser, nudged.objective, nudged.point, update, objection)
    if found.failure is not None:
        return found
    theta = nudging.without_noise_bias(found.objective, found.point, minimiser.space)
    unbiased = found.objective.at(theta)
    return found._replace(point=unbiased) if unbiased.ok else found


def _unsolvable(point: Point) -> Exception:
    return SolveError(
        "The fit cannot begin: the run or its derivatives fail at the starting values, "
        f"and at all others tried. Start elsewhere with system.replace. {point.result}"
    )
