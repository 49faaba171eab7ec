"""Convolution within one block of steps.

A run advances in blocks. What earlier blocks contribute to each step is read once, as
the block's *pending* sums. Each new sample is then pushed onto the sums still to come.
"""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Inexact, Int

from .._jax.rows import rows

BLOCK = 8


def sliding(taps: Inexact[Array, "block *rest"]) -> Inexact[Array, "2*block *rest"]:
    """Lay out the weights of lags 1 to BLOCK for `push`."""
    return jnp.concatenate([jnp.zeros_like(taps), taps])


# Reverse mode would store the taps of every step.
@functools.partial(jax.checkpoint, prevent_cse=False)
def push(
    pending: Inexact[Array, "block sums *state"],
    taps: Inexact[Array, "2*block sums *#state"],
    sample: Inexact[Array, "#sums *state"],
    index: Int[Array, ""],
) -> Inexact[Array, "block sums *state"]:
    """Add the sample that step `index` starts from to that step and the later ones."""
    return pending + rows(taps, BLOCK - index, BLOCK) * sample[None]
