"""Telling a scheme that has gone unstable from a solution that is merely wild.

Instability is read from the corrector. A second pass would move the state by
defect ≈ z · correction, where z is the step times the field's local rate, scaled so
that z = −1 is the edge of stability. True growth has z near the positive axis, and
rough input gives corrections but no defect. Each component is judged by itself.
"""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PyTree

from .._input.functions import Function
from .._memory.blocks import BLOCK
from .._solvers.base import Step

# Shares of the distance that a component has moved: the correction at which trouble
# begins, and the least leap that counts as thrashing.
_UNEASY, _THRASH = 0.04, 0.3
_LONE = 5  # A single correction must be this many times as large to count as much.


class JudgedInPart(eqx.Module):
    """A field whose instability is read from its first `count` components alone.

    That suits components which only gather what those feed them, and feed it back. The
    defect of such a one is not its own z times its correction, and under rough input
    it can look like anything.
    """

    f: Function
    count: int = eqx.field(static=True)

    def __call__(self, *arguments: PyTree) -> PyTree:
        return self.f(*arguments)


def is_quiet(steps: Step, motion: Array) -> Bool[Array, ""]:
    """Whether a block is too smooth for `instability` to find any, at far less cost."""
    assert steps.correction is not None
    leaps = abs(jnp.diff(steps.y, axis=0, prepend=steps.y[:1]))
    unrest = abs(steps.correction) / (_LONE * _UNEASY) + leaps / ((BLOCK - 1) * _THRASH)
    return ((unrest.sum(0) <= motion) & (motion < jnp.inf)).all()


def zigzags(ys: Array, y0: Array, scale: Array) -> Bool[Array, "*state"]:
    """Whether an implicit method's ringing grows, as it can above order 1."""
    moves = jnp.diff(ys, axis=0)
    turns = (jnp.sign(moves[:-1]).conj() * moves[1:]).real
    # Harmless ringing swells here and there too, but stays small beside the run.
    reach = scale.max(0)[None]
    swells = (turns < -1.1 * abs(moves[:-1])).all(0) & (abs(moves[-1]) > 0.9 * reach)
    thrashes = (turns < -abs(moves[:-1])).all(0) & (abs(moves).mean(0) > 1.2 * reach)
    return (swells | thrashes) & (abs(moves[-1]) > 2 * abs(y0))


def instability(
    steps: Step, live: Array, y0: Array, order: Array, scale: Array, calm: Array
) -> tuple[Float[Array, "*state"], Bool[Array, "*state"]]:
    """Update `calm`, the correction when trouble began, and give the verdict."""
    assert steps.correction is not None
    assert steps.defect is not None
    corrections, defects = abs(steps.correction), abs(steps.defect)
    correction, defect = corrections.sum(0), defects.sum(0)
    # Over `correction` this is Re z, and over `defect` it is cos(arg z).
    along = (jnp.sign(steps.correction).conj() * steps.defect).real.sum(0)
    coarseness = jnp.maximum(correction / BLOCK, corrections.max(0) / _LONE)

    # Oscillations that grow, although the equation damps every arg z beyond απ/2.
    damped = 2 * along < (1 + jnp.cos(order * jnp.pi / 2)) * defect
    uneasy = damped & (coarseness > _UNEASY * scale) & (defect > 0.1 * correction)
    calm = jnp.where(uneasy, jnp.minimum(calm, correction), jnp.inf)
    suspect = uneasy & (coarseness > 0.1 * scale) & (defect > 0.2 * correction)
    swells = suspect & (correction > 30 * calm)

    # Past the edge on the negative axis the defect grows at every step, unless the
    # field is bounded. Then the state leaps to and fro, just as it does in harmless
    # chatter at a discontinuity, and only the size tells the two apart.
    grows = live[1] & ((defects[1:] > 1.01 * defects[:-1]) | ~live[1:]).all(0)
    leaps = abs(jnp.diff(steps.y, axis=0))
    leap = leaps.mean(0)
    large = jnp.maximum(leap, corrections.max(0)) > 0.25 * jnp.maximum(abs(y0), 1)
    overshoots = suspect & (along < -0.98 * correction) & (grows | large)
    # Rough input can throw the state across its range too, but not evenly.
    share = jnp.where(leaps.min(0) > 0.9 * leap, 1, 1.5)
    thrashes = large & (
        leap > jnp.where(along < -0.7 * correction, _THRASH, share) * scale
    )
    return calm, swells | overshoots | thrashes
