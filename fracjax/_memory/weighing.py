"""The sum of unweighted modes at one order.

Its derivative in the order is one number, which is worked out along with the sum.
Reverse mode can then keep those two, where it would keep the modes of every step.
"""

import functools
import itertools
import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jaxtyping import Array, Float, Inexact

from .basis import Basis, Factors, kernel_factors

Modes = Inexact[Array, "*shape modes"]

_KEPT = "fracjax_sum"
KEEPS_SUMS = jax.checkpoint_policies.save_only_these_names(_KEPT)


class Kernel(NamedTuple):
    """An order β, the factors of its weights, and their derivatives in β."""

    fraction: Float[Array, "*#shape"]
    factors: Factors
    slopes: Factors


def kernel_of(basis: Basis, fraction: Array, shape: tuple[int, ...]) -> Kernel:
    """The kernel for sums of this shape."""
    of_fraction = functools.partial(kernel_factors, basis)
    parts = jax.jvp(of_fraction, (fraction,), (jnp.ones_like(fraction),))
    # At full size, or XLA turns the division in `_horner` into a product.
    full = (part._replace(norm=jnp.broadcast_to(part.norm, shape)) for part in parts)
    return Kernel(fraction, *full)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def weighed(basis: Basis, kernel: Kernel, modes: Modes) -> Inexact[Array, "*shape"]:
    """Σ weight · mode."""
    return _horner(basis, modes, kernel.factors)


@weighed.defjvp
def _weighed_jvp(
    basis: Basis, primals: tuple[Kernel, Modes], tangents: tuple[Kernel, Modes]
) -> tuple[Array, Array]:
    (kernel, modes), (d_kernel, d_modes) = primals, tangents
    of_factors = functools.partial(_horner, basis, modes)
    pair = jax.jvp(of_factors, (kernel.factors,), (kernel.slopes,))
    total, slope = map(_kept, pair)
    return total, slope * d_kernel.fraction + _horner(basis, d_modes, kernel.factors)


def _kept(x: Array) -> Array:
    """`x`, marked for `KEEPS_SUMS`, which JAX cannot apply to a complex number."""
    if jnp.iscomplexobj(x):
        return lax.complex(_kept(x.real), _kept(x.imag))
    return checkpoint_name(x, _KEPT)


def _horner(basis: Basis, modes: Modes, factors: Factors) -> Inexact[Array, "*shape"]:
    """The sum by Horner's rule, which is faster than forming the weights."""
    steady, *fading = jnp.unstack(modes, axis=-1)
    tails = itertools.accumulate(
        fading[::-1], lambda tail, z: z + factors.growth * tail
    )
    tapered = sum(map(operator.mul, basis.taper, list(tails)[::-1]))
    # Dividing last keeps XLA from repeating the whole sum wherever it is used.
    return (factors.zero * steady + factors.slowest * tapered) / factors.norm
