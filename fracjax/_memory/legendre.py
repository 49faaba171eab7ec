"""Legendre polynomials on a step [0, 1], and their integrals against the kernels."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.polynomial import legendre
from scipy.special import roots_jacobi

from .._calculus.polynomials import horner
from .._jax.platform import full_precision
from .gamma import inverse_factorial

STAGES = 8

# The start of the step and then Radau's points, of which the last is its end.
POINTS = np.r_[0, (roots_jacobi(STAGES - 1, 1, 0)[0] + 1) / 2, 1]
NODES = POINTS[1:]

# From values at the nodes to coefficients, and from those to the integral's.
TO_COEFFICIENTS = np.linalg.inv(legendre.legvander(2 * NODES - 1, STAGES - 1))
INTEGRATE = legendre.legint(np.eye(STAGES), lbnd=-1, scl=0.5)

_SERIES_UP_TO = 8.0
_SERIES_TERMS = 17


def points() -> Float[Array, " points"]:
    """`POINTS` in the current precision."""
    # A copy, since JAX 0.12 keeps the precision in which it first met a constant.
    return jnp.asarray(POINTS.copy())


def integration_matrix(
    order: Float[Array, " orders"],
) -> Float[Array, "nodes nodes orders"]:
    """I^order, from values at the nodes to values at the nodes.

    I^α Pₖ = u^α k! / Γ(k+1+α) times a Jacobi polynomial of parameters (−α, α).
    """
    a, x = order[None], 2 * NODES[:, None] - 1
    first = jnp.exp(a * np.log(NODES[:, None])) * inverse_factorial(a)
    integrals = [first, first * (x - a) / (1 + a)]
    for k in range(2, STAGES):
        step = (2 * k - 1) * x * integrals[-1] - (k - 1 - a) * integrals[-2]
        integrals.append(step / (k + a))
    stacked = jnp.stack(integrals)
    return jnp.einsum(
        "kin,kj->ijn", stacked, TO_COEFFICIENTS, precision=full_precision()
    )


def decayed_integrals(z: Float[Array, " modes"]) -> Float[Array, "degrees modes"]:
    """∫₀¹ e^(−z(1−u)) Pₖ(u) du up to degree STAGES, for any z ≥ 0.

    This is e^(−z/2) iₖ(z/2), with a modified spherical Bessel function. Its closed form
    cancels at small z, where the power series serves.
    """
    half_decay = jnp.exp(-z / 2)[None]
    x = jnp.minimum(z, _SERIES_UP_TO)[None] / 2
    series = half_decay * horner(_SERIES, x * x) * jnp.where(_ODD, x, 1)
    r = 1 / jnp.maximum(z, _SERIES_UP_TO)[None]
    from_start = half_decay**2 * np.where(_ODD, -1, 1) * horner(_SLOPES, r)
    closed = r * (horner(_SLOPES, -r) - from_start)
    return jnp.where(z[None] < _SERIES_UP_TO, series, closed)


def _series_coefficient(power: int, k: int) -> float:
    """Of x^(2·power) in iₖ(x), less a factor x if k is odd."""
    j = power - k // 2
    if j < 0:
        return 0.0
    return 1 / (2**j * math.factorial(j) * math.prod(range(2 * (j + k) + 1, 0, -2)))


_DEGREES = range(STAGES + 1)
_ODD = np.array(_DEGREES)[:, None] % 2 == 1
_SERIES = np.array(
    [[[_series_coefficient(p, k)] for k in _DEGREES] for p in range(_SERIES_TERMS)]
)
# The j-th derivative of Pₖ at the end of the step.
_SLOPES = np.array(
    [[[math.comb(k + j, j) * math.perm(k, j)] for k in _DEGREES] for j in _DEGREES],
    float,
)
