"""The Mittag-Leffler function, from its power series or its Laplace transform."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Inexact
from numpy.typing import ArrayLike

from .._input.arrays import as_inexact, as_real
from .._input.checks import check_fits, guard
from .elementary import reciprocal_gamma
from .laplace import Argument, Scalar, laplace_inverse
from .pointwise import pointwise
from .polynomials import horner

_LARGEST_ALPHA = 50
_LOWEST_BETA, _LARGEST_BETA = -20, 100

_TERMS = 40
# The series is used while its terms exceed the function by no more than this factor.
_MOST_CANCELLATION = 16

# The coefficients of 1/x, 1/x³, … in Stirling's series, and where they reach rounding.
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188)
_STIRLING_FROM = 15


def mittag_leffler(
    z: ArrayLike, alpha: ArrayLike, beta: ArrayLike = 1.0
) -> Inexact[Array, "*shape"]:
    """Evaluate the Mittag-Leffler function, which generalises the exponential.

        E(α, β; z) = Σₖ zᵏ / Γ(αk + β)

    D^α y = λy with y(0) = 1 is solved by `mittag_leffler(λ * t**α, α)`. The arguments
    broadcast, and the function can be differentiated in each. The relative error is
    about 1e-12 at worst, and grows with the condition number |z E′/E| where that is
    above 100: near zeros, and far out where the function oscillates or grows.

    Args:
        z: The argument, real or complex.
        alpha: The parameter α, in (0, 50].
        beta: The parameter β, in [−20, 100].

    Returns:
        The values in the broadcast shape, real for real `z` and infinite on overflow.

    Example:
        E(1, 1; z) is exp z, and E(2, 1; −x²) is cos x.

        ```pycon
        >>> round(float(fj.mittag_leffler(1.0, 1)), 6)
        2.718282
        >>> round(float(fj.mittag_leffler(-(np.pi**2), 2)), 6)
        -1.0
        ```
    """
    z = as_inexact("z", z)
    alpha, beta = as_real("alpha", alpha), as_real("beta", beta)
    _check_shapes(z, alpha, beta)
    alpha = guard(alpha, _is_alpha, _bad_alpha, alpha)
    beta = guard(beta, _is_beta, _bad_beta, beta)
    return pointwise(_at_one_point)(z, alpha, beta)


def _at_one_point(z: Argument, alpha: Scalar, beta: Scalar) -> Argument:
    """Return the series where it is accurate, and else the inverse transform."""
    series = _power_series(z, alpha, beta)
    inverse, largest_part = laplace_inverse(z, alpha, beta)
    # Near a zero of the function both methods cancel, and the smaller parts win.
    scale = jnp.fmax(jnp.abs(series.value), largest_part)
    reliable = series.converged & (series.size <= _MOST_CANCELLATION * scale)
    inverse = jnp.where(
        z == jnp.inf, z, inverse if jnp.iscomplexobj(z) else inverse.real
    )
    inverse = jnp.where((z == -jnp.inf) & (alpha < 2), 0, inverse)
    return jnp.where(reliable | (jnp.abs(z) < 0.3), series.value, inverse)


class _PartialSum(NamedTuple):
    """A partial sum of the series. The sum of its terms' sizes bounds its rounding."""

    value: Argument
    size: Scalar
    converged: Bool[Array, ""]


# The sum, the sum of the terms' sizes, zᵏ exp(exponent), and that exponent.
_Carry = tuple[Argument, Scalar, Argument, Scalar]


def _power_series(z: Argument, alpha: Scalar, beta: Scalar) -> _PartialSum:
    """Add up the first terms of Σ zᵏ / Γ(αk + β)."""

    def add_term(carry: _Carry, k: Scalar) -> tuple[_Carry, None]:
        # zᵏ and Γ overflow long before their ratio does, so each term comes from the
        # one before.
        total, size, power, last_exponent = carry
        factor, exponent = reciprocal_gamma(alpha, k, beta)
        before = alpha * (k - 1) + beta
        large = (k > 0) & (before > _STIRLING_FROM)
        log_ratio = jnp.where(
            large, _log_gamma_ratio(before, alpha), last_exponent - exponent
        )
        power *= jnp.where(k == 0, 1, z) * jnp.exp(-log_ratio)
        term = factor * power
        return (total + term, size + _size(term), power, exponent), None

    zero = jnp.zeros_like(alpha)
    start = (jnp.zeros_like(z), zero, jnp.ones_like(z), zero)
    (total, size, power, _), _ = lax.scan(add_term, start, jnp.arange(float(_TERMS)))
    return _PartialSum(total, size, (_size(power) <= 1e-17 * size) & (size < jnp.inf))


def _log_gamma_ratio(x: Scalar, step: Scalar) -> Scalar:
    """Return log Γ(x + step) − log Γ(x) for large x, without subtracting the two."""
    end = x + step
    leading = (x - 0.5) * jnp.log1p(step / x) + step * (jnp.log(end) - 1)
    return leading + _stirling_tail(end) - _stirling_tail(x)


def _stirling_tail(x: Scalar) -> Scalar:
    return horner(_STIRLING, 1 / x**2) / x


def _size(x: Argument) -> Scalar:
    """Return |x| to within a factor √2, at less cost."""
    return jnp.abs(x.real) + jnp.abs(x.imag)


def _check_shapes(z: Array, alpha: Array, beta: Array) -> None:
    try:
        size = math.prod(jnp.broadcast_shapes(z.shape, alpha.shape, beta.shape))
    except ValueError as error:
        raise ValueError(
            f"z, alpha and beta must broadcast, but have shapes {z.shape}, "
            f"{alpha.shape} and {beta.shape}. For a table, add an axis: alpha[:, None]."
        ) from error
    check_fits("The result", size * z.dtype.itemsize, "Evaluate it in parts.")


def _is_alpha(alpha: Array | np.ndarray) -> Array | np.ndarray:
    return (alpha > 0) & (alpha <= _LARGEST_ALPHA)


def _bad_alpha(alpha: float) -> ValueError:
    return ValueError(
        f"alpha must lie in (0, {_LARGEST_ALPHA}], but is {alpha}. The arguments are "
        "mittag_leffler(z, alpha, beta), in that order."
    )


def _is_beta(beta: Array | np.ndarray) -> Array | np.ndarray:
    return (beta >= _LOWEST_BETA) & (beta <= _LARGEST_BETA)


def _bad_beta(beta: float) -> ValueError:
    return ValueError(
        f"beta must lie in [{_LOWEST_BETA}, {_LARGEST_BETA}], but is {beta}. Other "
        "values follow from E(α, β; z) = 1/Γ(β) + z E(α, α + β; z)."
    )
