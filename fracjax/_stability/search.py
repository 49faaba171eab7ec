"""Damped Newton iterations from many starts at once."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from jax import lax
from jaxtyping import Array, Float

from .._equation.system import System
from .._jax.platform import exact_products
from .._jax.programs import compiled
from .steady import SOME_TIME, Point, Points, Steady, residual

Vector = Float[Array, " unknowns"]

_DAMPINGS = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 128)
# Enough for the linear convergence to a triple root.
_MOST_STEPS = 120
# A larger system runs start by start, so that none waits for the slowest.
_SIDE_BY_SIDE = 12


def default_count(unknowns: int) -> int:
    """As many starts as take about a second."""
    return int(np.clip(2e5 / unknowns**2, 16, 1024))


def scattered(steady: Steady, count: int, rng: np.random.Generator) -> Points:
    """The origin, y0, and random states: half near y0's size, half of any size."""
    shape = count, len(steady.scale)
    near, far = rng.uniform(-1, 2, (count, 1)), rng.uniform(-12, 12, (count, 1))
    uneven = rng.uniform(-6, 6, shape)
    exponents = np.choose(np.arange(count)[:, None] % 4, [near, far, near, uneven])
    starts = steady.scale * 10**exponents * rng.standard_normal(shape)
    # Populations and concentrations are positive, and often some of them are extinct.
    starts[::3] = abs(starts[::3])
    starts[::5] *= rng.random(starts[::5].shape) < 0.6
    return np.vstack([steady.start, 0 * steady.start, starts])[:count]


def among(roots: Points, count: int, rng: np.random.Generator) -> Points:
    """Random states between and around known roots, whose sizes y0 may not tell."""
    first, second = rng.choice(roots, (2, count))
    starts = first + rng.uniform(-1, 2, (count, 1)) * (second - first)
    spread = 10 ** rng.uniform(-1.5, 1.5, (count, 1)) * np.maximum(
        abs(first), abs(second)
    )
    starts[::2] += (spread * rng.standard_normal(starts.shape))[::2]
    return starts


def within(low: Point, high: Point, starts: Points, rng: np.random.Generator) -> Points:
    """The starts moved into a box. Where it is finite, half of them fill it evenly."""
    is_finite = np.isfinite(low) & np.isfinite(high)
    first, last = np.where(is_finite, [low, high], 0)
    even = rng.uniform(first, last, starts.shape)
    starts = np.where(starts < low, low + abs(starts), starts)
    starts = np.where(starts > high, high - abs(starts), starts)
    replaced = (starts < low) | (rng.random((len(starts), 1)) < 0.5)
    return np.where(is_finite & replaced, even, starts)


def settle(steady: Steady, starts: Points) -> Points:
    """Where the iteration from each start ends."""
    with np.errstate(over="ignore"):
        inputs = starts.astype(steady.dtype), steady.scale.astype(steady.dtype)
    ends = np.asarray(_settle(steady.system, *inputs), float)
    return np.where(np.isfinite(ends).all(1, keepdims=True), ends, np.nan)


@compiled
def _settle(system: System, starts: Any, scale: Any) -> Float[Array, "points unknowns"]:
    eps = float(jnp.finfo(starts.dtype).eps)
    solver = optx.FixedPointIteration(rtol=16 * eps, atol=eps**2)

    def field(scaled: Vector) -> Vector:
        return residual(system, jnp.asarray(SOME_TIME), scaled * scale)

    def from_start(start: Vector) -> Vector:
        solution = optx.fixed_point(
            lambda x, _: _newton_update(field, x),
            solver,
            start / scale,
            max_steps=_MOST_STEPS,
            throw=False,
        )
        return solution.value * scale

    with exact_products():
        if len(scale) > _SIDE_BY_SIDE:
            return lax.map(from_start, starts)
        return jax.vmap(from_start)(starts)


def _newton_update(field: Any, x: Vector) -> Vector:
    """The next iterate.

    Rows and columns are scaled, so units do not matter, and the step is the shortest,
    so a singular Jacobian does not either.
    """
    size, value = jnp.maximum(abs(x), 1), field(x)
    jacobian = jnp.nan_to_num(jax.jacfwd(field)(x) * size[None], posinf=0, neginf=0)
    largest = abs(jacobian).max(1)
    weights = 1 / jnp.where(largest > 0, largest, 1)
    scaled, rcond = weights[:, None] * jacobian, 8 * float(jnp.finfo(x.dtype).eps)
    step = -size * jnp.linalg.lstsq(scaled, weights * value, rcond)[0]
    trials = x[None] + jnp.array(_DAMPINGS)[:, None] * step[None]
    errors = jnp.linalg.norm(weights[None] * jax.vmap(field)(trials), axis=1)
    # Where nothing descends, the longest finite step leaves the hollow.
    descends = errors < jnp.linalg.norm(weights * value)
    choice = jnp.argmax(jnp.where(descends.any(), descends, jnp.isfinite(errors)))
    return trials[choice]
