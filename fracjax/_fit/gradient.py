"""A search by any Optax optimiser, on reverse-mode gradients."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from .._jax.platform import rounding
from .._jax.programs import compiled
from .._output.results import RESULTS
from .box import Box, Vector
from .linear import reduce
from .marquardt import Found, is_minimum
from .objective import Objective
from .simulation import Simulation, predict

# After so many iterations without a gain the steps are halved, down to the least share.
_PATIENCE, _LEAST_SHARE = 20, 1e-3
# A gain in χ² below this is none.
_NEGLIGIBLE = 1e-3


class _Term(NamedTuple):
    simulation: Simulation
    places: Any
    ys: Any
    weights: Any


def descend(
    objective: Objective,
    box: Box,
    start: Vector,
    optimiser: optax.GradientTransformation,
    limit: int,
    tick: Callable[[Vector, float], None],
) -> Found:
    """Take up to `limit` steps, returning to the best point whenever a run fails."""
    first = objective.at(start)
    if not first.ok or first.loss == 0:
        return Found(first, None if first.ok else str(first.result))
    terms = _terms(objective, first.loss)
    x = jnp.asarray(box.x(start))
    state, share, waited = optimiser.init(x), 1.0, 0
    best, lowest, mark = (x, state), np.inf, np.inf
    gain = max(_NEGLIGIBLE / len(first.residuals), 10 * rounding())
    for _ in range(limit):
        loss, *following = _step(optimiser, terms, box, x, state, jnp.asarray(share))
        loss, waited = float(loss), waited + 1
        tick(box.theta(np.asarray(x)), loss)
        if loss < lowest:
            best, lowest = (x, state), loss
        if loss < (1 - gain) * mark:
            mark, waited = loss, 0
        x, state = following if np.isfinite(loss) else best
        if waited >= _PATIENCE or not np.isfinite(loss):
            share, waited = share / 2, 0
        if share < _LEAST_SHARE or lowest < rounding() ** 2:
            break
    point = objective.at(box.theta(np.asarray(best[0], float)))
    arrived = share < _LEAST_SHARE
    if point.ok and point.jacobian is not None:
        arrived = is_minimum(reduce(point, box), box, point.theta)
    remedy = (
        "the optimiser had not reached a minimum. Change its rate or max_iterations."
    )
    return Found(point, None if arrived else remedy)


def _terms(objective: Objective, unit: float) -> list[_Term]:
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


@compiled
def _step(
    optimiser: optax.GradientTransformation,
    terms: list[_Term],
    box: Box,
    x: Float[Array, " unknowns"],
    state: Any,
    share: Float[Array, ""],
) -> tuple[Float[Array, ""], Float[Array, " unknowns"], Any]:
    loss = functools.partial(_loss, terms, box)
    value, grad = jax.value_and_grad(loss)(x)
    grad = jnp.where(box.movable, grad, 0)
    updates, state = optax.with_extra_args_support(optimiser).update(
        grad, state, x, value=value, grad=grad, value_fn=loss
    )
    moved = jnp.clip(
        x + share * jnp.asarray(updates), box.x(box.lower), box.x(box.upper)
    )
    return jnp.where(jnp.isfinite(grad).all(), value, jnp.inf), moved, state


def _loss(terms: list[_Term], box: Box, x: Float[Array, " unknowns"]) -> Array:
    theta, total = box.theta(x), jnp.zeros(())
    for simulation, places, ys, weights in terms:
        predicted, codes = predict(simulation, theta[places][None])
        misses = jnp.where(weights > 0, predicted[: len(ys), :, 0] - ys, 0)
        failed = codes[0] != RESULTS.successful.value
        total += jnp.where(failed, jnp.inf, jnp.sum((weights * misses) ** 2))
    return total
