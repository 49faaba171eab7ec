"""Convolution within one block of steps.

A run advances in blocks. What earlier blocks contribute to each step is read once, as
the block's *pending* sums. Each new sample is then pushed onto the sums still to come.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Inexact, Int

BLOCK = 8


def rows(x: Array, start: Int[Array, ""], count: int) -> Array:
    """`x[start : start + count]` for a traced, non-negative `start`."""
    return lax.dynamic_slice_in_dim(x, start, count, allow_negative_indices=False)


def set_rows(x: Array, start: Int[Array, ""], new: Array) -> Array:
    """`x` with the rows from a traced, non-negative `start` replaced."""
    return lax.dynamic_update_slice_in_dim(
        x, new, start, 0, allow_negative_indices=False
    )


def leading(x: Array, ndim: int) -> Array:
    """Append unit axes, so that `x` broadcasts along the leading axes of an array."""
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))


def sliding(taps: Inexact[Array, "block *rest"]) -> Inexact[Array, "2*block *rest"]:
    """Lay out the weights of lags 1 to BLOCK for `push`."""
    return jnp.concatenate([jnp.zeros_like(taps), taps])


def push(
    pending: Inexact[Array, "block sums *state"],
    taps: Inexact[Array, "2*block sums *#state"],
    sample: Inexact[Array, "*state"],
    index: Int[Array, ""],
) -> Inexact[Array, "block sums *state"]:
    """Add the sample that step `index` starts from to that step and the later ones."""
    return pending + rows(taps, BLOCK - index, BLOCK) * sample[None, None]
