"""Decaying exponentials that represent the Caputo kernel of every order.

For 0 < β ≤ 1,

    t^(β−1) / Γ(β) = (sin πβ / π) ∫₀^∞ s^(−β) e^(−st) ds.

The trapezoid rule in log s turns the integral into a sum over a geometric grid of
rates. Only the weights depend on β, so the order stays an ordinary traced number.

The grid stops where s·t is small. Below that e^(−st) is a polynomial in s, so the rest
of the sum moves, in closed form, onto the slowest rates and a rate of zero. It is a
Richardson extrapolation: with z = e^(−spacing · (1−β)) and N(z) = Π (1 − z e^(−k ·
spacing)), the m-th weight is multiplied by the terms of N up to z^m, over N(z).
"""

import functools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._calculus.polynomials import polynomial
from .gamma import inverse_factorial

_SLOWEST = 0.12  # The slowest rate above zero, times the longest time.


class Basis(NamedTuple):
    """Rates, of which the first is zero, their spacing in log s, and the terms of N."""

    rates: Float[np.ndarray, " modes"]
    spacing: float
    taper: list[float]


class Factors(NamedTuple):
    """The weights of the rate zero and the next, both times N(z); 1/z; and N(z)."""

    zero: Float[Array, "*shape"]
    slowest: Float[Array, "*shape"]
    growth: Float[Array, "*shape"]
    norm: Float[Array, "*shape"]


@functools.lru_cache(maxsize=64)
def exponential_basis(shortest: float, longest: float, tolerance: float) -> Basis:
    """Modes that give the kernel to `tolerance` between two times, and no further."""
    digits = -math.log(tolerance)
    spacing = math.pi**2 / (digits + 3.5)
    span = math.log(digits / shortest * longest / _SLOWEST)
    steps = np.arange(math.ceil(span / spacing) + 1)
    rates = np.append(0.0, _SLOWEST / longest * np.exp(spacing * steps))
    taper = np.poly(np.exp(-spacing * np.arange(1, math.ceil(digits / 2.4) + 1)))
    return Basis(rates, spacing, taper.tolist())


def split_order(
    order: Float[Array, "*shape"],
) -> tuple[Bool[Array, "*shape"], Float[Array, "*shape"]]:
    """Whether I^order is I^β of an integral, and that β in (0, 1]."""
    # The slack keeps a 1 that `arange` overshot by rounding from needing a `dy0`.
    above = order > 1 + 1e-12
    return above, order - above


def kernel_factors(basis: Basis, fraction: Float[Array, "*shape"]) -> Factors:
    """What the weights of order β follow from, smooth from 0 through 1."""
    deficit = 1 - fraction
    width = basis.spacing * deficit
    growth = jnp.exp(width)
    # sin(πx)/(πx) by reflection: its derivative then has no cancellation near x = 0.
    sinc = fraction * inverse_factorial(fraction) * inverse_factorial(deficit)
    common = sinc * jnp.exp(deficit * math.log(basis.rates[1]))
    zero = common * _x_over_expm1(width) * sum(basis.taper)
    return Factors(zero, common * width, growth, polynomial(basis.taper, 1 / growth))


def kernel_weights(
    basis: Basis, fraction: Float[Array, "*shape"]
) -> Float[Array, "*shape modes"]:
    """The weight of each mode in the kernel of order β."""
    zero, slowest, growth, norm = kernel_factors(basis, fraction[..., None])
    places = np.arange(len(basis.rates) - 1).reshape((1,) * fraction.ndim + (-1,))
    terms = [term * (i <= places) for i, term in enumerate(basis.taper)]
    powers = jnp.exp((1 - fraction[..., None]) * (basis.spacing * places))
    on_grid = slowest * polynomial(terms, 1 / growth) * powers
    return jnp.concatenate([zero, on_grid], -1) / norm


def _x_over_expm1(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The Bernoulli series, good to 1e-13 for |x| ≤ 1/2 and regular at zero."""
    even = (1, 1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)
    return polynomial((*even, -691 / 1307674368000), x * x) - x / 2
