"""The numerical schemes of the fractional operators, for samples with time last.

Each scheme is a convolution of the samples, or of their slopes, with weights. The
weights are written without differences of large powers, which would cancel.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Bool, Float, Inexact

from .convolution import (
    Order,
    Sampled,
    Weights,
    convolve,
    convolve_growing,
    delayed,
    positions,
)
from .polynomials import horner

Step = Float[Array, ""]
# One value for each component, with a unit axis for time.
Start = Inexact[Array, "*#batch 1"]
Mask = Bool[Array, "*batch n"]


@jax.jit
def integral(ys: Sampled, dt: Step, order: Order) -> Sampled:
    """Return the fractional integral of the lines that join the samples."""
    ys, undefined = _without_gaps(ys)
    first, later = ys[..., :1], ys[..., 1:]
    box, rising = _interval_weights(order, dt, later.shape[-1])
    falling = box - rising
    hats = rising + delayed(falling, 1)
    values = convolve_growing(hats, later, order - 1) + falling * first
    return _assemble(jnp.where(order == 0, first, 0), values, undefined)


@jax.jit
def caputo(ys: Sampled, dt: Step, order: Order, dy0: Start | None) -> Sampled:
    """Return the Caputo derivative by the L1-2 scheme.

    Above order 1 the slope `dy0` is left out. If it is None, it is estimated.
    """
    ys, undefined = _without_gaps(ys, ahead=2)
    slopes, slope, slope_change = _slopes(ys, dt)
    dy0 = slope if dy0 is None else dy0
    left_out = jnp.where(order > 1, dy0, 0)
    values = _integral_of_slope(slopes - left_out, slope_change, dt, 1 - order)
    start = jnp.select([order == 1, order == 2], [slope, slope_change / dt], 0)
    return _assemble(start, values, undefined)


@jax.jit
def riemann_liouville(ys: Sampled, dt: Step, order: Order) -> Sampled:
    """Return the Riemann-Liouville derivative by the L1-2 scheme."""
    ys, undefined = _without_gaps(ys, ahead=2)
    first = ys[..., :1]
    slopes, slope, slope_change = _slopes(ys, dt)
    ts = (positions(slopes.shape[-1], order) + 1) * dt
    # t^(−α) / Γ(1 − α), in a form that is smooth through its zeros at orders 1 and 2.
    of_constant = (1 - order) * (2 - order) * _power_over_gamma(ts, 1 - order) / ts
    values = (
        _integral_of_slope(slopes, slope_change, dt, 1 - order) + first * of_constant
    )
    start = jnp.select(
        [order == 0, order == 1, order == 2],
        [first, slope, slope_change / dt],
        _singular_start(first, slope, slope_change, order),
    )
    return _assemble(start, values, undefined)


@jax.jit
def grunwald_letnikov(ys: Sampled, dt: Step, order: Order) -> Sampled:
    """Return the Grünwald-Letnikov difference of the samples."""
    ys, undefined = _without_gaps(ys)
    # Taking one whole difference first keeps a large mean from cancelling in the sum.
    weights = _binomial_weights(order - 1, ys.shape[-1]) * dt**-order
    return jnp.where(undefined, jnp.nan, convolve(weights, ys - delayed(ys, 1)))


def _slopes(ys: Sampled, dt: Step) -> tuple[Sampled, Start, Start]:
    """Return each step's mean slope, the slope at t = 0, and its change in one step.

    The last two are those of the parabola through the first three samples, or of the
    line through two if there are no more.
    """
    slopes = jnp.diff(ys) / dt
    slope_change = slopes[..., :2][..., -1:] - slopes[..., :1]
    return slopes, slopes[..., :1] - slope_change / 2, slope_change


def _integral_of_slope(
    slopes: Sampled, slope_change: Start, dt: Step, order: Order
) -> Sampled:
    """Return I^order of the interpolant's derivative, at each sample but the first."""
    box, rising = _interval_weights(order, dt, slopes.shape[-1])
    # Within a step the derivative rises by the change in mean slope since the last.
    rise = rising - box / 2
    slope_before = slopes[..., :1] - slope_change
    return convolve(box + rise - delayed(rise, 1), slopes) - rise * slope_before


def _singular_start(
    first: Start, slope: Start, slope_change: Start, order: Order
) -> Start:
    """Return the limit at t = 0 of y(0) t^(−α)/Γ(1 − α) + y′(0) t^(1−α)/Γ(2 − α)."""
    if jnp.iscomplexobj(first):
        real = _singular_start(first.real, slope.real, slope_change.real, order)
        imag = _singular_start(first.imag, slope.imag, slope_change.imag, order)
        return lax.complex(real, imag)
    # The samples cannot tell a slope from zero if it changes by more within one step.
    sloped = (order > 1) & (jnp.abs(slope) > jnp.abs(slope_change))
    sign = jnp.where(first != 0, jnp.sign(first) * (1 - order), slope * sloped)
    return jnp.select([sign > 0, sign < 0], [jnp.inf, -jnp.inf], jnp.zeros_like(sign))


def _without_gaps(ys: Sampled, ahead: int = 0) -> tuple[Sampled, Mask]:
    """Zero the samples that are not finite, and mark the outputs that depend on them.

    The outputs before a gap, and their derivatives, then stay as they would be without
    it. The first outputs read as far as sample `ahead`.
    """
    gaps = ~jnp.isfinite(ys)
    index = lax.broadcasted_iota(int, ys.shape, ys.ndim - 1)
    never = ys.shape[-1] + ahead
    first_gap = jnp.min(jnp.where(gaps, index, never), axis=-1, keepdims=True)
    return jnp.where(gaps, 0, ys), jnp.maximum(index, ahead) >= first_gap


def _assemble(start: Start, later: Sampled, undefined: Mask) -> Sampled:
    """Join the first output to the later ones, with NaN where they are undefined."""
    return jnp.where(undefined, jnp.nan, jnp.concatenate([start, later], axis=-1))


def _interval_weights(order: Order, dt: Step, count: int) -> tuple[Weights, Weights]:
    """Return I^order of a box and of a ramp from 0 to 1, both one step wide.

    Entry k is the value k steps after the interval ends. An order in [−1, 0) gives the
    Riemann-Liouville derivative of order −order, taken from the left.
    """
    far_end = positions(count, order) + 1
    scale = _power_over_gamma(far_end * dt, order)
    latest = far_end == 1
    x = 1 / jnp.where(latest, 2, far_end)
    # 1 − (1 − x)^order and 1 − (1 − x)^order (1 + order x).
    box = -jnp.expm1(order * jnp.log1p(-x))
    ramp = -jnp.expm1(order * _log1p_minus_x(-x) + _log1p_minus_x(order * x))
    return (
        scale * jnp.where(latest, 1, box) * (order + 1),
        scale * jnp.where(latest, 1, ramp * far_end),
    )


def _power_over_gamma(t: Weights, order: Order) -> Weights:
    """Return t^order / Γ(order + 2), which is smooth and positive above order −2."""
    return jnp.exp(order * jnp.log(t) - gammaln(order + 2))


def _binomial_weights(order: Order, count: int) -> Weights:
    """Return the first coefficients of (1 − x)^order, for an order in [−1, 1]."""
    first = [jnp.ones_like(order), -order, order * (order - 1) / 2]
    # Later ratios are positive and near 1, where a running product would drift.
    ratios = jnp.log1p(-(order + 1) / (positions(count, order) + 3))
    later = first[-1] * jnp.exp(jnp.cumsum(ratios, axis=-1))
    return jnp.concatenate([*first, later], axis=-1)[..., :count]


def _log1p_minus_x(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Return log(1 + x) − x, without cancellation at small x."""
    # log(1 + x) = 2 artanh(r), whose series has its first term cancelled analytically.
    r = x / (2 + x)
    series = 2 * r**3 * horner([1 / k for k in range(3, 23, 2)], r**2) - x * r
    return jnp.where(jnp.abs(x) < 0.25, series, jnp.log1p(x) - x)
