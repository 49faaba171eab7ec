"""The weights of the operators, free of differences of large powers."""

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from .convolution import Power, Weights, positions
from .polynomials import horner

Step = Float[Array, ""]


def interval_weights(order: Power, dt: Step, count: int) -> tuple[Weights, Weights]:
    """I^order of a box, and of a ramp that rises from 0 to 1, both one step wide.

    Entry k is the value k steps after the interval ends. An order in [−1, 0) gives the
    Riemann-Liouville derivative of order −order, taken from the left.
    """
    far_end = positions(count, order) + 1
    scale = power_over_gamma(far_end * dt, order)
    latest = far_end == 1
    x = 1 / jnp.where(latest, 2, far_end)
    # 1 − (1 − x)^order and 1 − (1 − x)^order (1 + order x).
    box = -jnp.expm1(order * jnp.log1p(-x))
    ramp = -jnp.expm1(order * _log1p_minus_x(-x) + _log1p_minus_x(order * x))
    return (
        scale * jnp.where(latest, 1, box) * (order + 1),
        scale * jnp.where(latest, 1, ramp * far_end),
    )


def power_over_gamma(t: Weights, order: Power) -> Weights:
    """t^order / Γ(order + 2), which is smooth and positive for orders above −2."""
    return jnp.exp(order * jnp.log(t) - gammaln(order + 2))


def binomial_weights(order: Power, count: int) -> Weights:
    """The coefficients of (1 − x)^order, for an order in [−1, 1]."""
    first = [jnp.ones_like(order), -order, order * (order - 1) / 2]
    # Later ratios are positive and near 1, where a running product would drift.
    ratios = jnp.log1p(-(order + 1) / (positions(count, order) + 3))
    later = first[-1] * jnp.exp(jnp.cumsum(ratios, axis=-1))
    return jnp.concatenate([*first, later], axis=-1)[..., :count]


def _log1p_minus_x(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    # log(1 + x) = 2 artanh(r), whose series has its first term cancelled by hand.
    r = x / (2 + x)
    series = 2 * r**3 * horner([1 / k for k in range(3, 23, 2)], r**2) - x * r
    return jnp.where(jnp.abs(x) < 0.25, series, jnp.log1p(x) - x)
