"""Elementary functions that keep their relative accuracy near their zeros."""

import math

import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Complex, Float

from .polynomials import horner

Real = Float[Array, "*shape"]
Number = Complex[Array, "*shape"]

# Eleven terms of the Taylor series of sin(πx)/x reach rounding for |x| ≤ 1/2.
_SINE_SERIES = [
    (-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)
]


def cis_pi(x: Real) -> Number:
    """Return exp(iπx), which is exact at multiples of 1/2 and faster than jnp.exp."""
    integer = jnp.round(x)
    sign, offset = _sign_of_power(integer), x - integer
    cosine = _small_sin_pi(0.5 - jnp.abs(offset))
    return lax.complex(sign * cosine, sign * _small_sin_pi(offset))


def exp(x: Number) -> Number:
    return scaled(cis_pi(x.imag / math.pi), jnp.exp(x.real))


def expm1(x: Number) -> Number:
    """Return exp(x) − 1 for complex x, without cancellation near x = 0."""
    half, grown = cis_pi(x.imag / (2 * math.pi)), jnp.expm1(x.real)
    chord = 2 * half.imag * (grown + 1)
    return lax.complex(grown - chord * half.imag, chord * half.real)


def scaled(x: Number, factor: Real) -> Number:
    """Return x × factor, in which an infinite part of x does not spoil the other."""
    return lax.complex(x.real * factor, x.imag * factor)


def abs_squared(x: Number) -> Real:
    return x.real**2 + x.imag**2


def reciprocal(x: Number) -> Number:
    """Return 1/x for x of moderate size, without the branches of XLA's division."""
    return scaled(x.conj(), 1 / abs_squared(x))


def with_value(x: Real, value: Real) -> Real:
    """Return `value`, with the derivatives of `x`."""
    return lax.stop_gradient(value) + (x - lax.stop_gradient(x))


def reciprocal_gamma(alpha: Real, k: Real | int, beta: Real) -> tuple[Real, Real]:
    """Return the factor and the exponent in 1/Γ(αk + β) = factor × exp(exponent).

    The factor is at most 1 in size. Below 1/2, Γ is taken by the reflection formula.
    """
    x = alpha * k + beta
    reflected = x < 0.5
    argument = jnp.where(reflected, 1 - x, x)
    log_gamma = gammaln(argument)
    # XLA's lgamma misses Γ(1) = 1 by a few units of rounding.
    log_gamma = with_value(log_gamma, jnp.where(argument == 1, 0, log_gamma))
    integer, offset = nearest_integer(alpha, k, beta)
    sine = _sign_of_power(integer) * _small_sin_pi(offset)
    factor = jnp.where(reflected, sine / math.pi, 1)
    return factor, jnp.where(reflected, log_gamma, -log_gamma)


def nearest_integer(alpha: Real, k: Real | int, beta: Real) -> tuple[Real, Real]:
    """Return the integer nearest to αk + β, and how far that sum is above it.

    The sum itself is never formed, since its rounding would swamp a small offset.
    """
    integer_alpha, integer_beta = jnp.round(alpha), jnp.round(beta)
    offset = (alpha - integer_alpha) * k + (beta - integer_beta)
    carried = jnp.round(offset)
    return integer_alpha * k + integer_beta + carried, offset - carried


def _sign_of_power(integer: Real) -> Real:
    """Return (−1)^integer."""
    return 1 - 2 * (integer - 2 * jnp.floor(integer / 2))


def _small_sin_pi(x: Real) -> Real:
    """Return sin πx for |x| ≤ 1/2."""
    return x * horner(_SINE_SERIES, x * x)
