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
    """exp(iπx), exactly on the axes at multiples of 1/2, and faster than XLA's."""
    whole = jnp.round(x)
    sign, rest = _sign_of_power(whole), x - whole
    cosine = _small_sin_pi(0.5 - jnp.abs(rest))
    return lax.complex(sign * cosine, sign * _small_sin_pi(rest))


def exp(x: Number) -> Number:
    return scaled(cis_pi(x.imag / math.pi), jnp.exp(x.real))


def expm1(x: Number) -> Number:
    half, grown = cis_pi(x.imag / (2 * math.pi)), jnp.expm1(x.real)
    chord = 2 * half.imag * (grown + 1)
    return lax.complex(grown - chord * half.imag, chord * half.real)


def scaled(x: Number, factor: Real) -> Number:
    """`x * factor`, in which an infinite part of `x` does not spoil the other."""
    return lax.complex(x.real * factor, x.imag * factor)


def squared_size(x: Number) -> Real:
    return x.real**2 + x.imag**2


def reciprocal(x: Number) -> Number:
    """1/x for x of moderate size, without the branches of XLA's complex division."""
    return scaled(x.conj(), 1 / squared_size(x))


def with_value(x: Real, value: Real) -> Real:
    """`value`, with the derivatives of `x`."""
    return lax.stop_gradient(value) + (x - lax.stop_gradient(x))


def reciprocal_gamma(alpha: Real, k: Real | int, beta: Real) -> tuple[Real, Real]:
    """1/Γ(αk + β) as factor × exp(exponent), with a factor of at most 1."""
    x = alpha * k + beta
    reflected = x < 0.5
    argument = jnp.where(reflected, 1 - x, x)
    log_gamma = gammaln(argument)
    # XLA's lgamma misses Γ(1) = 1 by a few units of rounding.
    log_gamma = with_value(log_gamma, jnp.where(argument == 1, 0, log_gamma))
    whole, rest = whole_and_rest(alpha, k, beta)
    return (
        jnp.where(reflected, _sign_of_power(whole) * _small_sin_pi(rest) / math.pi, 1),
        jnp.where(reflected, log_gamma, -log_gamma),
    )


def whole_and_rest(alpha: Real, k: Real | int, beta: Real) -> tuple[Real, Real]:
    """The integer nearest to αk + β, and the rest, unblurred by rounding that sum."""
    whole_alpha, whole_beta = jnp.round(alpha), jnp.round(beta)
    rest = (alpha - whole_alpha) * k + (beta - whole_beta)
    return whole_alpha * k + whole_beta + jnp.round(rest), rest - jnp.round(rest)


def _sign_of_power(whole: Real) -> Real:
    """(−1)^whole."""
    return 1 - 2 * (whole - 2 * jnp.floor(whole / 2))


def _small_sin_pi(x: Real) -> Real:
    return x * horner(_SINE_SERIES, x * x)
