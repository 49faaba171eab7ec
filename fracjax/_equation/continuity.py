"""Telling whether a function jumps. Autodiff gives no sign of that.

A comparison or a `sign` in the code only shows that it may jump:
`where(y > 0, y, 0)` is continuous. The values decide, since a jump keeps its size
however closely one looks.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Inexact
from numpy.random import RandomState

# Distances from a point, as shares of its size. Float32 can just resolve the first.
_DISTANCES = 4e-6, 64e-6, 0.1
_HALVINGS = 20  # Leaves less of a segment than the first distance.
_NEGLIGIBLE = 1e-3  # Of the function's size nearby. Rounding makes such jumps too.


def jumps_at(
    function: Callable[[Array], Inexact[Array, " values"]],
    x: Inexact[Array, "*shape"],
    size: Float[Array, "*shape"],
    directions: int,
) -> Bool[Array, ""]:
    """Whether `function` jumps at `x`, whose entries vary on the scale of `size`."""
    real, imag = RandomState(0).normal(size=(2, directions, *x.shape))
    ways = jnp.asarray(real + 1j * imag if jnp.iscomplexobj(x) else real, x.dtype)
    steps, value = jnp.concatenate([ways, -ways]) * size[None], function(x)[None]
    changes = jax.vmap(lambda share: jax.vmap(function)(x[None] + share * steps))
    near, wider, far = changes(jnp.array(_DISTANCES)) - value[None]
    # The median, since one direction may be flat and another may meet a pole.
    reach = jnp.nanmedian(abs(far), 0, keepdims=True)
    matters = abs(near) > _NEGLIGIBLE * jnp.fmax(reach, abs(value))
    return (matters & (abs(wider - near) < abs(near) / 4)).any()


def roughest[Segments](
    function: Callable[[Segments, Float[Array, ""]], Inexact[Array, " values"]],
    segments: Segments,
) -> tuple[Segments, Float[Array, ""]]:
    """The segment along which `function(segment, share)` bends most, and the share.

    Each halving quarters a smooth bend and halves a kink, so a jump soon stands out.
    """

    def sampled(segment: Segments, shares: Array) -> Array:
        return jax.vmap(function, (None, 0))(segment, shares)

    values = jax.vmap(sampled, (0, None))(segments, jnp.array([0, 0.5, 1]))
    scale = abs(values).max((0, 1))

    def bend(three: Array) -> Array:
        return jnp.nan_to_num(abs(three[0] - 2 * three[1] + three[2]) / scale).max()

    def halve(_: int, part: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, half, (first, middle, last) = part
        quarters = sampled(segment, start + half * jnp.array([0.5, 1.5]))
        early = jnp.stack([first, quarters[0], middle])
        late = jnp.stack([middle, quarters[1], last])
        is_late = bend(late) > bend(early)
        return start + is_late * half, half / 2, jnp.where(is_late, late, early)

    worst = jax.vmap(bend)(values).argmax()
    segment = jax.tree.map(lambda x: x[worst], segments)
    whole = jnp.zeros(()), jnp.full((), 0.5), values[worst]
    start, half, _ = lax.fori_loop(0, _HALVINGS, halve, whole)
    return segment, start + half
