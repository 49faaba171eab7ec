"""The Mittag-Leffler function away from z = 0, by inverting its Laplace transform.

    E(α, β; z) = (1/2πi) ∫ eˢ s^(α−β) / (s^α − z) ds

The integral is taken by the trapezoid rule along a parabola round the negative axis,
which is the line Re w = crossing in the plane of w = √s. The sum is accurate relative
to its terms, so two steps keep those as small as the result:

- It is taken for γ = β − α, in E(α, β; z) = (E(α, γ; z) − 1/Γ(γ)) / z. That makes the
  leading term at large z explicit, and exactly zero if β = α.
- Near integers α = m and γ = n ≤ m all the algebraic terms nearly vanish. There the
  integrand of (m, n) is subtracted, whose integral is a residue or nothing.

A pole far to the right of the line adds its residue, and one far to the left nothing.
For the trapezoid rule the passage between the two is known exactly: the share is
1 / (1 − e^(−2π(w − node)/spacing)), for any node. So the line need not avoid the poles;
only the nodes must.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Complex, Float, Inexact

from .elementary import (
    abs_squared,
    cis_pi,
    exp,
    expm1,
    nearest_integer,
    reciprocal,
    reciprocal_gamma,
    scaled,
    with_value,
)

Scalar = Float[Array, ""]
Argument = Inexact[Array, ""]
Number = Complex[Array, ""]
Flag = Bool[Array, ""]

# The branch point at w = 0 leaves an error e^(−2π crossing/spacing), below 1e-18.
_SPACING = 0.15

# There are this many nodes on each side of the real axis. The last lies at s ≈ −100,
# beyond the peak of eˢ s^(−β) for the lowest β.
_NODES = 68

_NEAR_INTEGER = 0.1

# The poles are s = |z|^(1/α) e^(i(arg z + 2πk)/α) for these k, the largest residue
# first. Up to α = 4 there are no others; beyond, the others matter only where the power
# series is used.
_WINDINGS = np.array([0.0, -1.0, 1.0, -2.0])

# Residues beyond overflow are cut to these exponents, whose halves do not overflow. The
# first pole stays the largest, and so sets the sign of the infinite result.
_LARGEST_EXPONENTS = np.array([1400.0, 1300.0, 1300.0, 1300.0, 1300.0])
_LARGEST_RADIUS = 1e200


class _NearestIntegers(NamedTuple):
    """The integers nearest to α and γ, and how far α and γ are above them."""

    m: Scalar
    n: Scalar
    alpha_offset: Scalar
    gamma_offset: Scalar


class _Node(NamedTuple):
    """The parts of a term of the sum that do not depend on z.

    The term is weight / (s^α − z), or after the subtraction
    (constant + slope z) / ((s^α − z)(sᵐ − z)).
    """

    power_minus_one: Number
    integer_power: Number
    weight: Number
    constant: Number
    slope: Number


class _Poles(NamedTuple):
    """Each pole's residue exp(exponent) × phase, and its place beside the line."""

    exponent: Float[Array, " poles"]
    phase: Complex[Array, " poles"]
    on_right: Bool[Array, " poles"]
    # e^(−2π(w − crossing)/spacing), or its reciprocal if that is smaller.
    nearness: Complex[Array, " poles"]


def laplace_inverse(z: Argument, alpha: Scalar, beta: Scalar) -> tuple[Number, Scalar]:
    """Return E(α, β; z), and the size of the largest part that was added up for it."""
    point = z.astype(complex)
    integers = _nearest_integers(alpha, beta)
    subtract = _subtraction_helps(point, alpha, integers)
    # The line passes through the integrand's saddle point, where terms do not cancel.
    crossing = lax.stop_gradient(jnp.sqrt(jnp.maximum(beta - 2 * alpha, 1)))
    poles = _find_poles(
        point, alpha, beta, crossing, integers.n + 1, subtract & (integers.m == 1)
    )
    midpoints = _prefer_midpoints(poles)
    residues, exponential = _residue_sum(poles, midpoints)

    nodes = jax.vmap(lambda height: _node(height, crossing, alpha, integers))
    total = _trapezoid_sum(nodes, z, midpoints, subtract)
    factor, exponent = reciprocal_gamma(alpha, -1, beta)
    scale = _safe_scale(point)
    inverse = scaled(reciprocal(scaled(point, scale)), scale)
    algebraic = jnp.exp(exponent) * jnp.abs(jnp.where(subtract, factor, 1) / z)
    value = (total - factor * jnp.exp(exponent)) * inverse + residues
    return value, jnp.fmax(exponential, algebraic)


def _nearest_integers(alpha: Scalar, beta: Scalar) -> _NearestIntegers:
    m = jnp.round(alpha)
    n, gamma_offset = nearest_integer(alpha, -1, beta)
    return _NearestIntegers(m, n, alpha - m, gamma_offset)


def _subtraction_helps(z: Number, alpha: Scalar, integers: _NearestIntegers) -> Flag:
    """Return whether to subtract the integrand of the nearest integers."""
    m, n, alpha_offset, gamma_offset = integers
    near = jnp.maximum(jnp.abs(alpha_offset), jnp.abs(gamma_offset)) < _NEAR_INTEGER
    # The integrand of m = 0 is large near z = 1, and the poles of m = 2 are negligible
    # only far out. Above that, the exponential part outweighs all algebraic terms.
    suits = (
        ((m == 0) & (jnp.abs(z - 1) > 4 * alpha))
        | (m == 1)
        | ((m == 2) & (jnp.abs(z) > 1e4))
    )
    return near & (n <= m) & suits


def _trapezoid_sum(
    nodes: Callable[[Array], _Node], z: Argument, midpoints: Flag, subtract: Flag
) -> Number:
    """Add up the terms at the nodes, or at the midpoints between them."""

    def add_pair(total: Number, height: Scalar) -> tuple[Number, None]:
        # Both sets of nodes are made, so that all z can share them.
        both = nodes(height + np.array([0, _SPACING / 2]))
        node = jax.tree.map(lambda x: jnp.where(midpoints, x[1], x[0]), both)
        return total + _pair_of_terms(node, z, subtract), None

    start = jnp.zeros_like(z, complex)
    return lax.scan(add_pair, start, _SPACING * jnp.arange(_NODES))[0]


def _node(
    height: Scalar, crossing: Scalar, alpha: Scalar, integers: _NearestIntegers
) -> _Node:
    """Return what all z share of the term at w = crossing + i height."""
    m, n, alpha_offset, gamma_offset = integers
    w = lax.complex(crossing, height)
    s = w * w
    log_s = lax.complex(
        jnp.log(crossing**2 + height**2), 2 * jnp.arctan(height / crossing)
    )
    # The node on the real axis is its own mirror image, and so is counted twice.
    width = jnp.where(height == 0, 0.5, 1) * _SPACING / math.pi
    integer_weight = scaled(w * exp(s + scaled(log_s, m - n)), width)
    power_minus_one = expm1(scaled(log_s, alpha))
    excess = expm1(scaled(log_s, alpha_offset - gamma_offset))
    return _Node(
        power_minus_one,
        jnp.where(m == 0, 1, jnp.where(m == 1, s, s * s)),
        integer_weight * (1 + excess),
        integer_weight * (1 + power_minus_one) * expm1(scaled(log_s, -gamma_offset)),
        -integer_weight * excess,
    )


def _pair_of_terms(node: _Node, z: Argument, subtract: Flag) -> Number:
    """Add the terms of a node and of its mirror image below the real axis."""
    upper = _term(node, z.astype(complex), subtract)
    lower = _term(node, z.conj(), subtract) if jnp.iscomplexobj(z) else upper
    return upper + lower.conj()


def _term(node: _Node, z: Number, subtract: Flag) -> Number:
    scale = _safe_scale(z)
    difference = scaled(node.constant, scale) + node.slope * scaled(z, scale)
    difference *= reciprocal(scaled(node.integer_power - z, scale))
    inverse = reciprocal(scaled(node.power_minus_one + (1 - z), scale))
    return jnp.where(subtract, difference, node.weight) * scaled(inverse, scale)


def _safe_scale(z: Number) -> Scalar:
    """Return a factor that brings z to a size whose square does not overflow."""
    size = jnp.maximum(jnp.abs(z.real), jnp.abs(z.imag))
    return lax.stop_gradient(1 / jnp.clip(size, 1, 1e300))


def _find_poles(
    z: Number,
    alpha: Scalar,
    beta: Scalar,
    crossing: Scalar,
    integer_beta: Scalar,
    subtracted: Flag,
) -> _Poles:
    """Return the integrand's poles, and then the subtracted integrand's pole.

    The latter is eˢ s^(1−integer_beta) / (s − z), and counts only if `subtracted`.
    """
    alphas = jnp.append(jnp.full(len(_WINDINGS), alpha), 1)
    powers = 1 - jnp.append(jnp.full(len(_WINDINGS), beta), integer_beta)
    windings = jnp.where(jnp.signbit(z.imag), -2, 2) * np.append(_WINDINGS, 0)
    # Angles are in units of π, so that the poles of cos √x lie exactly on the axis.
    angles = (jnp.angle(z) / math.pi + windings) / alphas
    log_radii, radii = _radii(jnp.abs(z), alphas)
    s = scaled(cis_pi(angles), radii)
    w = scaled(cis_pi(angles / 2), jnp.sqrt(radii))

    exponent = s.real + powers * log_radii - jnp.log(alphas)
    exponent = with_value(exponent, jnp.minimum(exponent, _LARGEST_EXPONENTS))
    # Closer to the branch point, a pole's effect on the sum cancels against the cut's.
    apart = jnp.sqrt(radii) > -powers * _SPACING / math.pi
    # Far to the right the subtracted pole has no share, and its residue may overflow.
    within_reach = subtracted & (w.real[-1] < crossing + 2)
    counted = jnp.append(((jnp.abs(angles) < 1) & apart)[:-1], within_reach)

    on_right = w.real > crossing
    away = scaled(w - crossing, jnp.where(on_right, -2, 2) / _SPACING)
    return _Poles(
        jnp.where(counted, exponent, -jnp.inf),
        cis_pi(s.imag / math.pi + powers * angles),
        on_right,
        jnp.where(counted, scaled(cis_pi(away.imag), jnp.exp(math.pi * away.real)), 0),
    )


def _radii(
    size: Scalar, alphas: Float[Array, " poles"]
) -> tuple[Float[Array, " poles"], Float[Array, " poles"]]:
    """Return the logarithm of size^(1/α), and that power kept finite."""
    logs = jnp.log(size) / alphas
    # `pow` is more accurate than exp(logs), but its derivative overflows.
    radii = lax.stop_gradient(jnp.minimum(size ** (1 / alphas), _LARGEST_RADIUS))
    return logs, radii * jnp.exp(logs - lax.stop_gradient(logs))


def _prefer_midpoints(poles: _Poles) -> Flag:
    """Return whether nodes moved by half a spacing stay further from the poles."""
    clearance = jnp.min(abs_squared(1 - poles.nearness))
    return jnp.min(abs_squared(1 + poles.nearness)) > clearance


def _residue_sum(poles: _Poles, midpoints: Flag) -> tuple[Number, Scalar]:
    """Return what the poles add, possibly infinite, and the largest part's size."""
    nearness = jnp.where(midpoints, -poles.nearness, poles.nearness)
    # The subtracted pole adds what the subtraction took from the sum: the other share.
    larger_share = poles.on_right ^ (np.arange(len(nearness)) == len(_WINDINGS))
    shares = jnp.where(larger_share, 1, -nearness) * reciprocal(1 - nearness)
    largest = lax.stop_gradient(jnp.maximum(poles.exponent[0], 0))
    parts = scaled(shares * poles.phase, jnp.exp(poles.exponent - largest))
    root = jnp.exp(largest / 2)
    return scaled(scaled(parts.sum(), root), root), jnp.abs(parts[0]) * root * root
