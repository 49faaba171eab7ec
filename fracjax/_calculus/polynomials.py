"""Polynomials that XLA fuses into the code around them."""

import functools
from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array


def horner(coefficients: Iterable[Any], x: Any) -> Any:
    """The polynomial with these coefficients, lowest first, without a loop op."""
    total, *lower = reversed(list(coefficients))
    for coefficient in lower:
        total = total * x + coefficient
    return total


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def polynomial(coefficients: Any, x: Array) -> Array:
    """`horner` for constant coefficients, whose gradient compiles much faster."""
    return horner(coefficients, x) + jnp.zeros_like(x)


@polynomial.defjvp
def _polynomial_jvp(coefficients: Any, primals: Any, tangents: Any) -> Any:
    slopes = [k * coefficient for k, coefficient in enumerate(coefficients)]
    slope = polynomial(slopes[1:] or slopes, *primals)
    return polynomial(coefficients, *primals), slope * tangents[0]
