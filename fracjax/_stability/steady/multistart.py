"""Damped Newton iterations from many starts, and where to put those starts."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optimistix as optx
from jaxtyping import Array, ArrayLike, Float

from ..._equation.system import System
from ..._jax.batching import in_turn
from ..._jax.platform import exact_products
from ..._jax.programs import compiled
from .field import SOME_TIME, Point, Points, SteadyField, Unknowns, residual

_DAMPINGS = (1, 1 / 2, 1 / 4, 1 / 16, 1 / 128)
# Enough for the linear convergence to a triple root.
_MOST_STEPS = 120


def default_count(unknowns: int) -> int:
    """As many starts as take about a second."""
    return int(np.clip(2e5 / unknowns**2, 16, 1024))


def random_starts(field: SteadyField, count: int, rng: np.random.Generator) -> Points:
    """The origin, y0, and random states: half near y0's size, half of any size."""
    shape = count, len(field.scale)
    near, far = rng.uniform(-1, 2, (count, 1)), rng.uniform(-12, 12, (count, 1))
    uneven = rng.uniform(-6, 6, shape)
    exponents = np.choose(np.arange(count)[:, None] % 4, [near, far, near, uneven])
    starts = field.scale * 10**exponents * rng.standard_normal(shape)
    # Populations and concentrations are positive, and often some of them are extinct.
    starts[::3] = abs(starts[::3])
    starts[::5] *= rng.random(starts[::5].shape) < 0.6
    return np.vstack([field.start, 0 * field.start, starts])[:count]


def starts_among(roots: Points, count: int, rng: np.random.Generator) -> Points:
    """Random states between and around known roots, whose sizes y0 may not tell."""
    first, second = rng.choice(roots, (2, count))
    starts = first + rng.uniform(-1, 2, (count, 1)) * (second - first)
    size = np.maximum(abs(first), abs(second))
    spread = 10 ** rng.uniform(-1.5, 1.5, (count, 1)) * size
    starts[::2] += (spread * rng.standard_normal(starts.shape))[::2]
    return starts


def moved_into(
    low: Point, high: Point, starts: Points, rng: np.random.Generator
) -> Points:
    """The starts moved into a box. Where it is finite, half of them fill it evenly."""
    is_finite = np.isfinite(low) & np.isfinite(high)
    first, last = np.where(is_finite, [low, high], 0)
    even = rng.uniform(first, last, starts.shape)
    starts = np.where(starts < low, low + abs(starts), starts)
    starts = np.where(starts > high, high - abs(starts), starts)
    replaced = (starts < low) | (rng.random((len(starts), 1)) < 0.5)
    return np.where(is_finite & replaced, even, starts)


def iterate_from(field: SteadyField, starts: Points) -> Points:
    """Where the iteration from each start ends, or NaN if it has diverged."""
    with np.errstate(over="ignore"):
        inputs = starts.astype(field.dtype), field.scale.astype(field.dtype)
    ends = np.asarray(_iterate(field.system, *inputs), float)
    return np.where(np.isfinite(ends).all(1, keepdims=True), ends, np.nan)


@compiled
def _iterate(
    system: System,
    starts: Float[ArrayLike, "points unknowns"],
    scale: Float[ArrayLike, " unknowns"],
) -> Float[Array, "points unknowns"]:
    eps = float(jnp.finfo(jnp.result_type(starts)).eps)
    solver = optx.FixedPointIteration(rtol=16 * eps, atol=eps**2)

    def field(scaled: Unknowns) -> Unknowns:
        return residual(system, jnp.asarray(SOME_TIME), scaled * scale)

    def from_start(start: Unknowns) -> Unknowns:
        solution = optx.fixed_point(
            lambda x, _: _newton_step(field, x),
            solver,
            start / scale,
            max_steps=_MOST_STEPS,
            throw=False,
        )
        return solution.value * scale

    # Side by side, every start would take as many steps as the slowest.
    with exact_products():
        return jax.vmap(in_turn(from_start))(jnp.asarray(starts))


def _newton_step(field: Callable[[Unknowns], Unknowns], x: Unknowns) -> Unknowns:
    """The next iterate.

    Rows and columns are scaled afresh at each step, so units do not matter, and the
    step is the shortest, so a singular Jacobian does not either.

    Optimistix's solvers do not rescale. Its Newton and dogleg methods find none of the
    four roots of (1e9 (x² − 4), 1e-9 (y² − x²)), and on a network of 20 neurons they
    find fewer, in six times and twice the time. Its Levenberg-Marquardt method misses
    one of the seven of `cancer(region=None)`.
    """
    size, value = jnp.maximum(abs(x), 1), field(x)
    jacobian = jnp.nan_to_num(jax.jacfwd(field)(x) * size[None], posinf=0, neginf=0)
    largest = abs(jacobian).max(1)
    weights = 1 / jnp.where(largest > 0, largest, 1)
    scaled, rcond = weights[:, None] * jacobian, 8 * float(jnp.finfo(x.dtype).eps)
    step = -size * jnp.linalg.lstsq(scaled, weights * value, rcond)[0]
    trials = x[None] + jnp.array(_DAMPINGS)[:, None] * step[None]
    errors = jnp.linalg.norm(weights[None] * jax.vmap(field)(trials), axis=1)
    # Where nothing descends, the longest finite step leaves the local minimum.
    descends = errors < jnp.linalg.norm(weights * value)
    choice = jnp.argmax(jnp.where(descends.any(), descends, jnp.isfinite(errors)))
    return trials[choice]
