"""The Mittag-Leffler function: its arguments, and the choice between two methods."""

import math
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Inexact

from .._input.arrays import as_inexact, as_real
from .._input.checks import check_fits, guard
from .contour import laplace_inverse
from .pointwise import pointwise
from .series import Argument, Scalar, power_series

_LARGEST_ALPHA = 50
_LOWEST_BETA, _LARGEST_BETA = -20, 100

# The series is used while its terms exceed the function by no more than this factor.
_MOST_CANCELLATION = 16


def mittag_leffler(z: Any, alpha: Any, beta: Any = 1.0) -> Inexact[Array, "*shape"]:
    """E(α, β; z) = Σₖ zᵏ / Γ(αk + β).

    D^α y = λy with y(0) = 1 is solved by `mittag_leffler(λ * t**α, α)`. The arguments
    broadcast, and the function can be differentiated in each. The relative error is
    about 1e-12 at worst, and grows with the condition number |z E′/E| where that is
    above 100: near zeros, and far out where the function oscillates or grows.

    Args:
        z: Real or complex. The result is of the same kind, and infinite on overflow.
        alpha: In (0, 50].
        beta: In [−20, 100].
    """
    z = as_inexact("z", z)
    alpha, beta = as_real("alpha", alpha), as_real("beta", beta)
    _check_shapes(z, alpha, beta)
    alpha = guard(alpha, _is_alpha, _bad_alpha, alpha)
    beta = guard(beta, _is_beta, _bad_beta, beta)
    return pointwise(_at_one_point)(z, alpha, beta)


def _at_one_point(z: Argument, alpha: Scalar, beta: Scalar) -> Argument:
    series = power_series(z, alpha, beta)
    far, largest_part = laplace_inverse(z, alpha, beta)
    # Near a zero of the function both methods cancel, and the smaller parts win.
    scale = jnp.fmax(jnp.abs(series.value), largest_part)
    reliable = series.converged & (series.size <= _MOST_CANCELLATION * scale)
    far = jnp.where(z == jnp.inf, z, far if jnp.iscomplexobj(z) else far.real)
    far = jnp.where((z == -jnp.inf) & (alpha < 2), 0, far)
    return jnp.where(reliable | (jnp.abs(z) < 0.3), series.value, far)


def _check_shapes(z: Array, alpha: Array, beta: Array) -> None:
    try:
        size = math.prod(jnp.broadcast_shapes(z.shape, alpha.shape, beta.shape))
    except ValueError as error:
        raise ValueError(
            f"z, alpha and beta must broadcast, but have shapes {z.shape}, "
            f"{alpha.shape} and {beta.shape}. For a table, add an axis: alpha[:, None]."
        ) from error
    check_fits("The result", size * z.dtype.itemsize, "Evaluate it in parts.")


def _is_alpha(alpha: Any) -> Any:
    return (alpha > 0) & (alpha <= _LARGEST_ALPHA)


def _is_beta(beta: Any) -> Any:
    return (beta >= _LOWEST_BETA) & (beta <= _LARGEST_BETA)


def _bad_alpha(alpha: float) -> ValueError:
    return ValueError(
        f"alpha must lie in (0, {_LARGEST_ALPHA}], but is {alpha}. The arguments are "
        "mittag_leffler(z, alpha, beta), in that order."
    )


def _bad_beta(beta: float) -> ValueError:
    return ValueError(
        f"beta must lie in [{_LOWEST_BETA}, {_LARGEST_BETA}], but is {beta}. Other "
        "values follow from E(α, β; z) = 1/Γ(β) + z E(α, α + β; z)."
    )
