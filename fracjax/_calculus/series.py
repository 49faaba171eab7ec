"""The Mittag-Leffler function from its power series."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Inexact

from .elementary import reciprocal_gamma
from .polynomials import horner

Scalar = Float[Array, ""]
Argument = Inexact[Array, ""]

_TERMS = 40

# The coefficients of 1/x, 1/x³, … in Stirling's series, and where they reach rounding.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_STIRLING_FROM = 15


class Series(NamedTuple):
    """A partial sum, and the sum of its terms' sizes, which bounds its rounding."""

    value: Argument
    size: Scalar
    converged: Bool[Array, ""]


def power_series(z: Argument, alpha: Scalar, beta: Scalar) -> Series:
    """The first terms of Σ zᵏ / Γ(αk + β)."""

    def add_term(carry: tuple, k: Scalar) -> tuple[tuple, None]:
        # zᵏ and Γ overflow long before their ratio does, so each term comes from the
        # one before.
        total, size, power, last_exponent = carry
        factor, exponent = reciprocal_gamma(alpha, k, beta)
        before = alpha * (k - 1) + beta
        large = (k > 0) & (before > _STIRLING_FROM)
        fall = jnp.where(
            large, _log_gamma_rise(before, alpha), last_exponent - exponent
        )
        power *= jnp.where(k == 0, 1, z) * jnp.exp(-fall)
        term = factor * power
        return (total + term, size + _size(term), power, exponent), None

    zero = jnp.zeros_like(alpha)
    start = (jnp.zeros_like(z), zero, jnp.ones_like(z), zero)
    (total, size, power, _), _ = lax.scan(add_term, start, jnp.arange(float(_TERMS)))
    return Series(total, size, (_size(power) <= 1e-17 * size) & (size < jnp.inf))


def _log_gamma_rise(x: Scalar, step: Scalar) -> Scalar:
    """log Γ(x + step) − log Γ(x) for large x, without subtracting the two."""
    end = x + step
    rise = (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(end) - 1)
    return rise + _stirling_tail(end) - _stirling_tail(x)


def _stirling_tail(x: Scalar) -> Scalar:
    return horner(_STIRLING, 1 / x**2) / x


def _size(x: Argument) -> Scalar:
    """|x| to within √2, at less cost."""
    return jnp.abs(x.real) + jnp.abs(x.imag)
