"""Noticing, block by block, that a run has gone wrong.

Instability is read from the corrector. A second pass would move the state by
defect ≈ z · correction, where z is the step times the field's local rate, scaled so
that z = −1 is the edge of stability. True growth has z near the positive axis, rough
input gives corrections but no defect, and chatter at a discontinuity stays small. Each
component is judged against its own motion, so units and offsets do not matter.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ._arrays import leading
from ._grid import NO_NODE, Grid
from ._memory.blocks import BLOCK
from ._problem import Problem
from ._solvers.base import Step


class RESULTS(eqx.Enumeration):
    """How a run ended. `RESULTS[result]` is the message."""

    successful = ""
    non_finite = (
        "The state became NaN or infinite. Try a smaller step dt. If the time stays "
        "the same, the solution itself blows up or leaves the domain of f."
    )
    unstable = (
        "The explicit scheme went unstable: the step is too large for this system. Use "
        "a smaller step dt."
    )
    left_region = (
        "The state left the system's region. Try a smaller step dt: the error of a "
        "step can cross a boundary that the true solution only approaches."
    )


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
    calm, unstable = _instability(steps, y0, order, motion, health.calm)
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
    steps: Step, y0: Array, order: Array, motion: Array, calm: Array
) -> tuple[Float[Array, "*state"], Bool[Array, "*state"]]:
    """Update `calm`, the correction when trouble began, and give the verdict."""
    correction, defect = abs(steps.correction).sum(0), abs(steps.defect).sum(0)
    # Relative to the two sums above, this is Re z and cos(arg z).
    along = (jnp.sign(steps.correction).conj() * steps.defect).real.sum(0)
    rounding = 1e3 * jnp.finfo(motion.dtype).eps * abs(y0)
    coarse = correction > 0.1 * BLOCK * motion + rounding
    coarse |= abs(steps.correction).max(0) > 0.5 * motion + rounding

    # Past the edge on the negative axis. Chatter has z ≈ −1 too, and a component that
    # starts at zero offers no scale to dismiss it by, so there more is asked.
    overshoots = along < -jnp.where(y0 == 0, 1.5, 0.98) * correction
    # Growing oscillations, although the equation damps arg z beyond απ/2.
    damped = 2 * along < (1 + jnp.cos(order * jnp.pi / 2)) * defect
    suspect = coarse & damped & (defect > 0.2 * correction)
    calm = jnp.where(suspect, jnp.minimum(calm, correction), jnp.inf)
    # A bounded field turns the growth into leaps across the whole range at every step.
    leap = abs(jnp.diff(steps.y, axis=0)).mean(0) - rounding
    thrashes = (y0 != 0) & (
        leap > jnp.where(along < -0.7 * correction, 0.3, 1) * motion
    )
    return calm, thrashes | (suspect & (overshoots | (correction > 30 * calm)))


def verdict(health: Health, grid: Grid) -> tuple[RESULTS, Float[Array, "*lanes"]]:
    """The earliest fault and its time, which is NaN if there was none."""
    faults = (
        (RESULTS.unstable, health.unstable.min(0)),
        (RESULTS.non_finite, health.non_finite.min(0)),
        (RESULTS.left_region, health.outside),
    )
    result, earliest = RESULTS.successful, jnp.full_like(health.outside, NO_NODE)
    for fault, node in faults:
        result = jax.tree.map(
            lambda a, b, sooner=node < earliest: jnp.where(sooner, a, b), fault, result
        )
        earliest = jnp.minimum(earliest, node)
    time = grid.time(earliest - grid.first)
    return result, jnp.where(earliest == NO_NODE, jnp.nan, time)
