"""Polynomials that XLA fuses into the code around them."""

import functools
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

Coefficient = Array | np.ndarray | float


def horner(coefficients: Iterable[Coefficient], x: Array) -> Array:
    """Evaluate the polynomial with these coefficients, lowest power first, at `x`.

    Unlike `jnp.polyval` this is fully unrolled, so it adds no loop to the program.
    """
    total, *lower = reversed(list(coefficients))
    for coefficient in lower:
        total = total * x + coefficient
    return jnp.asarray(total)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def polynomial(coefficients: Sequence[Coefficient] | np.ndarray, x: Array) -> Array:
    """Evaluate a polynomial with constant coefficients, lowest power first, at `x`.

    Its derivative is a second polynomial, which compiles much faster than the
    derivative of `horner`.
    """
    return horner(coefficients, x) + jnp.zeros_like(x)


@polynomial.defjvp
def _polynomial_jvp(
    coefficients: Sequence[Coefficient] | np.ndarray,
    primals: tuple[Array],
    tangents: tuple[Array],
) -> tuple[Array, Array]:
    slopes = [k * coefficient for k, coefficient in enumerate(coefficients)]
    slope = polynomial(slopes[1:] or slopes, *primals)
    return polynomial(coefficients, *primals), slope * tangents[0]
