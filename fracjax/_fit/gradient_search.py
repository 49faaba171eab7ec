"""A search by any Optax optimiser, on reverse-mode gradients."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .._jax.platform import rounding
from .._output.results import RESULTS
from .descent import AbstractDescent, Moments, Optimiser, choose, descend, pin_optimiser
from .experiments import Table
from .linearisation import linearise
from .objective import Objective, Outcome
from .prediction import Simulation, predict
from .search_space import SearchSpace, Vector

Coordinates = Float[Array, " unknowns"]
Scalar = Float[Array, ""]

# After so many iterations without a gain the steps are halved, down to the least share.
_PATIENCE, _LEAST_SHARE = 20, 1e-3
_NEGLIGIBLE = 1e-3  # A gain in χ² below this is none.
_NOT_THERE = (
    "the optimiser had not reached a minimum. Change its rate or max_iterations."
)


def gradient_search(
    objective: Objective,
    space: SearchSpace,
    start: Vector,
    optimiser: optax.GradientTransformation,
    limit: int,
    report: Callable[[Vector, float, int], None],
) -> Outcome:
    """Take up to `limit` steps, returning to the best point whenever a run fails.

    `report` is told the best point so far, its loss, and how many more steps are done.
    """
    first = objective.at(start)
    if not first.ok or first.loss == 0:
        return Outcome(first, None if first.ok else str(first.result))
    x = jnp.asarray(space.x(start))
    pinned, moments = pin_optimiser(optimiser, x)
    least_gain = max(_NEGLIGIBLE / len(first.residuals), 10 * rounding())
    terms = _terms(objective, first.loss)
    descent = _Descent(pinned, terms, space, np.float64(least_gain))
    state = first_state = _State.at(_Position(x, moments))
    theta = start
    for state, losses in descend(descent, first_state, limit):
        theta = space.theta(np.asarray(state.best.x, float))
        runs = np.count_nonzero(~np.isnan(np.asarray(losses)))
        report(theta, float(state.lowest) * first.loss, int(runs))
    point = objective.at(theta)
    arrived = float(state.share) < _LEAST_SHARE
    if point.ok and point.has_jacobian:
        arrived = linearise(point, space).is_minimum()
    return Outcome(point, None if arrived else _NOT_THERE)


class _Term(NamedTuple):
    """One run's part of the loss. `places` are the unknowns that it sees."""

    simulation: Simulation
    places: Int[np.ndarray, " free"]
    ys: Table
    weights: Table

    def loss(self, theta: Float[Array, " unknowns"]) -> Scalar:
        predicted, codes = predict(self.simulation, theta[self.places][None])
        misses = predicted[: len(self.ys), :, 0] - self.ys
        total = jnp.sum((self.weights * jnp.where(self.weights > 0, misses, 0)) ** 2)
        return jnp.where(codes[0] == RESULTS.successful.value, total, jnp.inf)


def _terms(objective: Objective, unit: float) -> list[_Term]:
    """Return the parts of the loss, scaled so that a loss of `unit` counts as 1."""
    study = objective.study
    return [
        _Term(
            simulation,
            study.unknowns.places[index],
            np.nan_to_num(experiment.ys),
            scored * objective.weights[index] / np.sqrt(unit),
        )
        for index, experiment in enumerate(study.experiments)
        for simulation, scored in objective.simulations(index, forward=False)
    ]


class _Position(NamedTuple):
    x: Coordinates
    moments: Moments


class _State(NamedTuple):
    """Where a descent has got to.

    Attributes:
        lowest: the loss at the `best` position.
        to_beat: the loss when it last fell by more than is negligible.
        waited: the iterations since then, or since the steps were last halved.
        share: how much of each of the optimiser's steps is taken.
    """

    position: _Position
    best: _Position
    loss: Scalar
    lowest: Scalar
    to_beat: Scalar
    waited: Int[Array, ""]
    share: Scalar
    running: Bool[Array, ""]

    @classmethod
    def at(cls, start: _Position) -> "_State":
        numbers = *np.full(3, np.inf), np.int32(0), np.float64(1), np.True_
        return cls(start, start, *jax.device_put(numbers))


class _Descent(AbstractDescent[_State]):
    """Steps within bounds, which are halved when they fail or cease to gain."""

    optimiser: Optimiser
    terms: list[_Term]
    space: SearchSpace
    least_gain: np.float64

    def iterate(self, state: _State, index: Int[Array, ""]) -> _State:
        space, x = self.space, state.position.x
        step = self.optimiser.step(self._loss, *state.position)
        finite = jnp.isfinite(step.loss) & jnp.isfinite(step.gradient).all()
        loss = jnp.where(finite, step.loss, jnp.inf)
        best = choose(loss < state.lowest, state.position, state.best)
        lowest = jnp.minimum(loss, state.lowest)
        bounds = space.x(space.lower), space.x(space.upper)
        moved = _Position(
            jnp.clip(x + state.share * step.updates, *bounds), step.moments
        )
        gained = loss < (1 - self.least_gain) * state.to_beat
        waited = jnp.where(gained, 0, state.waited + 1)
        stalled = (waited >= _PATIENCE) | ~finite
        share = jnp.where(stalled, state.share / 2, state.share)
        return _State(
            position=choose(finite, moved, best),
            best=best,
            loss=loss,
            lowest=lowest,
            to_beat=jnp.where(gained, loss, state.to_beat),
            waited=jnp.where(stalled, 0, waited),
            share=share,
            running=(share >= _LEAST_SHARE) & (lowest >= rounding() ** 2),
        )

    def _loss(self, x: Coordinates) -> Scalar:
        theta = self.space.theta(jnp.where(self.space.movable, x, lax.stop_gradient(x)))
        return jnp.stack([term.loss(theta) for term in self.terms]).sum()
