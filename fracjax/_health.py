"""Noticing, block by block, that a run has gone wrong.

Instability is read from the corrector. A second pass would move the state by
defect ≈ z · correction, where z is the step times the field's local rate, scaled so
that z = −1 is the edge of stability. True growth has z near the positive axis, and
rough input gives corrections but no defect. Each component is judged by itself.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ._arrays import leading
from ._grid import NO_NODE, Grid
from ._memory.blocks import BLOCK
from ._problem import Problem
from ._results import RESULTS
from ._solvers.base import Step


class Health(NamedTuple):
    """Running evidence, and the first node from t0 at which each fault was seen."""

    motion: Float[Array, "size *lanes"]
    calm: Float[Array, "size *lanes"]
    non_finite: Int[Array, "size *lanes"]
    unstable: Int[Array, "size *lanes"]
    outside: Int[Array, "*lanes"]


def initial_health(problem: Problem, grid: Grid) -> Health:
    """The evidence at t0."""
    never = jnp.full(problem.y0.shape, NO_NODE, jnp.int32)
    outside = never[0]
    if problem.inside is not None:
        outside = jnp.where(problem.inside(grid.origin, problem.y0), outside, 0)
    zeros = jnp.zeros(problem.y0.shape)
    return Health(zeros, zeros + jnp.inf, never, never, outside)


def watch(
    health: Health,
    problem: Problem,
    grid: Grid,
    nodes: Int[Array, " block"],
    steps: Step,
) -> Health:
    """Take in a block of steps."""
    steps, y0, order = lax.stop_gradient((steps, problem.y0, problem.order))

    def first(old: Array, faulty: Bool[Array, "#block *shape"]) -> Array:
        at = leading(grid.first + nodes[: len(faulty)], faulty.ndim).astype(old.dtype)
        return jnp.minimum(old, jnp.where(faulty, at, NO_NODE).min(0))

    motion = jnp.maximum(health.motion, abs(steps.y - y0[None]).max(0))
    live = leading(nodes <= grid.steps, steps.y.ndim)
    calm, unstable = _instability(steps, live, y0, order, motion, health.calm)
    outside = health.outside
    if problem.inside is not None:
        outside = first(outside, ~jax.vmap(problem.inside)(grid.time(nodes), steps.y))
    return Health(
        motion,
        calm,
        first(health.non_finite, ~jnp.isfinite(steps.y)),
        first(health.unstable, unstable[None]),
        outside,
    )


def _instability(
    steps: Step, live: Array, y0: Array, order: Array, motion: Array, calm: Array
) -> tuple[Float[Array, "*state"], Bool[Array, "*state"]]:
    """Update `calm`, the correction when trouble began, and give the verdict."""
    corrections, defects = abs(steps.correction), abs(steps.defect)
    correction, defect = corrections.sum(0), defects.sum(0)
    # Over `correction` this is Re z, and over `defect` it is cos(arg z).
    along = (jnp.sign(steps.correction).conj() * steps.defect).real.sum(0)
    scale = motion + 1e4 * jnp.finfo(motion.dtype).eps * abs(y0)
    coarseness = jnp.maximum(correction / BLOCK, corrections.max(0) / 5)

    # Oscillations that grow, although the equation damps every arg z beyond απ/2.
    damped = 2 * along < (1 + jnp.cos(order * jnp.pi / 2)) * defect
    uneasy = damped & (coarseness > 0.04 * scale) & (defect > 0.1 * correction)
    calm = jnp.where(uneasy, jnp.minimum(calm, correction), jnp.inf)
    suspect = uneasy & (coarseness > 0.1 * scale) & (defect > 0.2 * correction)
    swells = suspect & (correction > 30 * calm)

    # Past the edge on the negative axis the defect grows at every step, unless the
    # field is bounded. Then the state leaps to and fro, just as it does in harmless
    # chatter at a discontinuity, and only the size tells the two apart.
    grows = live[1] & ((defects[1:] > 1.01 * defects[:-1]) | ~live[1:]).all(0)
    leap = abs(jnp.diff(steps.y, axis=0)).mean(0)
    large = jnp.maximum(leap, corrections.max(0)) > 0.25 * jnp.maximum(abs(y0), 1)
    overshoots = suspect & (along < -0.98 * correction) & (grows | large)
    thrashes = large & (leap > jnp.where(along < -0.7 * correction, 0.3, 1) * scale)
    return calm, swells | overshoots | thrashes


def verdict(
    health: Health, grid: Grid
) -> tuple[Int[Array, "*lanes"], Float[Array, "*lanes"]]:
    """The earliest fault, from `RESULTS`, and its time: infinite if there was none."""
    first = {
        RESULTS.successful: jnp.full_like(health.outside, NO_NODE),
        RESULTS.unstable: health.unstable.min(0),
        RESULTS.non_finite: health.non_finite.min(0),
        RESULTS.left_region: health.outside,
    }
    nodes = jnp.stack(list(first.values()))
    code = jnp.array([result.value for result in first])[nodes.argmin(0)]
    time = grid.time(nodes.min(0) - grid.first)
    return code, jnp.where(code == RESULTS.successful, jnp.inf, time)
