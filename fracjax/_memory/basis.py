"""Decaying exponentials that represent the Caputo kernel of every order.

In units of one step,

    t^(α−1) / Γ(α) = (sin πα / π) ∫₀^∞ s^(−α) e^(−st) ds.

The trapezoid rule in log s turns the integral into a sum over a fine grid of rates,
and a few dozen of those rates reproduce all the others. Only the weights depend on α,
so the order stays an ordinary traced number.
"""

import functools
from typing import Any, NamedTuple, cast

import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

_SPACING = 0.25  # The quadrature error is about exp(−π² / spacing).
_FASTEST_RATE = 40.0  # Faster modes vanish within one step.
_SAMPLED_LAGS = 300


class Basis(NamedTuple):
    """The rates that are kept, and the map from fine-grid weights to theirs."""

    fine_rates: Float[np.ndarray, " fine"]
    rates: Float[np.ndarray, " modes"]
    transfer: Float[np.ndarray, "modes fine"]


@functools.lru_cache(maxsize=64)
def exponential_basis(horizon: int, tolerance: float) -> Basis:
    """Choose modes that are good to `tolerance` up to lag `horizon`, and no further.

    The first mode has rate zero, which makes order 1 exact.
    """
    slowest = 1e-3 * tolerance / horizon
    log_rates = np.arange(np.log(_FASTEST_RATE), np.log(slowest), -_SPACING)
    fine_rates = np.append(0.0, np.exp(log_rates[::-1]))
    lags = np.unique(np.round(np.geomspace(1, horizon + 1, _SAMPLED_LAGS))) - 1

    # Scaling by the kernel of order 1/2 balances the relative error over all orders.
    importance = np.sqrt((fine_rates + 1 / horizon) / (fine_rates + 1))
    importance *= np.exp(-fine_rates)
    importance[0] *= 1e3
    samples = np.sqrt(lags + 1)[:, None] * np.exp(-np.outer(lags, fine_rates))
    kept, mixing = _spanning_columns(samples * importance, tolerance)
    transfer = mixing * importance[kept, None] / importance
    return Basis(fine_rates, fine_rates[kept], transfer)


def _spanning_columns(
    matrix: Float[np.ndarray, "rows columns"], tolerance: float
) -> tuple[np.ndarray, Float[np.ndarray, "kept columns"]]:
    """Find `kept` and `mixing` with `matrix ≈ matrix[:, kept] @ mixing`."""
    triangle, pivots = cast(Any, scipy.linalg.qr(matrix, mode="r", pivoting=True))
    rank = np.count_nonzero(np.abs(np.diag(triangle)) > tolerance)
    mixing = scipy.linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank])
    return pivots[:rank], mixing[:, np.argsort(pivots)]


def kernel_weights(
    basis: Basis, order: Float[Array, "*shape"]
) -> Float[Array, "*shape fine"]:
    """Weights of the kernel of `order` on the fine grid, smooth through order 1."""
    deficit = 1 - order[..., None]
    # sin(πx)/(πx) by reflection: its derivative then has no cancellation near x = 0.
    sinc = jnp.exp(-gammaln(1 + deficit) - gammaln(order[..., None]))
    log_rates = np.log(basis.fine_rates[1:])
    powers = sinc * jnp.exp(deficit * log_rates.reshape((1,) * order.ndim + (-1,)))
    width = _SPACING * deficit
    below_grid = powers[..., :1] * _x_over_expm1(width)
    return jnp.concatenate([below_grid, width * powers], axis=-1)


def _x_over_expm1(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The Bernoulli series, good to rounding for |x| ≤ 1/4 and regular at zero."""
    even = 0.0
    for denominator in (47900160, -1209600, 30240, -720, 12):
        even = (even + 1 / denominator) * x * x
    return 1 - x / 2 + even
