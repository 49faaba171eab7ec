"""Fractional derivatives and integrals of evenly spaced samples."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Inexact

from .._input.arrays import as_inexact
from .._input.checks import guard
from .convolution import Power, Sampled, convolve, convolve_growing, delayed, positions
from .samples import Samples, as_samples, per_component
from .weights import Step, binomial_weights, interval_weights, power_over_gamma

# One value for each component, with a unit axis for time.
Start = Inexact[Array, "*#batch 1"]


def fractional_integral(
    ys: Any, dt: ArrayLike, order: Any, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """I^α y(t) = ∫₀ᵗ (t − s)^(α−1) y(s) ds / Γ(α), with t = 0 at the first sample.

    This is the product trapezoid rule: the exact integral of the lines that join the
    samples. Its error for smooth y is O(dt²).

    Args:
        ys: Real or complex samples. One that is not finite makes the result NaN from
            there on.
        dt: Their spacing.
        order: α ≥ 0, or an array of orders that broadcasts to the shape of one sample.
        axis: The axis of `ys` along which time runs.

    Returns:
        The integral at each sample, in the shape of `ys`.
    """
    signal, step, order = as_samples(ys, dt, order, axis)
    order = guard(order, _is_integral_order, _bad_integral_order, order)
    return jnp.moveaxis(_integral(signal, step, order), -1, axis)


def caputo_derivative(
    ys: Any, dt: ArrayLike, order: Any, *, axis: int = 0, dy0: Any = None
) -> Inexact[Array, "*shape"]:
    """D^α y = I^(m−α) y⁽ᵐ⁾ with m = ⌈α⌉, for 0 < α ≤ 2.

    Each step is interpolated by the parabola through its ends and the sample before
    (the L1-2 scheme), so quadratics are exact and the error for smooth y is
    O(dt^(3−α)). The first step uses the first three samples.

    Above order 1 the derivative leaves out y′(0) t, and so jumps at order 1 unless
    y′(0) = 0. That slope is `dy0` if given, and else the first parabola's. The other
    arguments are those of `fractional_integral`.
    """
    samples = as_samples(ys, dt, order, axis)
    order = guard(samples.order, _is_caputo_order, _bad_caputo_order, samples.order)
    signal, step, order = _with_enough_samples(samples._replace(order=order))
    if dy0 is not None:
        dy0 = per_component("dy0", as_inexact("dy0", dy0), signal)
    return jnp.moveaxis(_caputo(signal, step, order, dy0), -1, axis)


def riemann_liouville_derivative(
    ys: Any, dt: ArrayLike, order: Any, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """(d/dt)ᵐ I^(m−α) y with m = ⌈α⌉, for 0 ≤ α ≤ 2.

    The scheme is that of `caputo_derivative`. At a fractional order the result starts
    at ±inf unless y(0) = 0 and, above order 1, y′(0) = 0. The arguments are those of
    `fractional_integral`.
    """
    samples = _with_enough_samples(_for_derivative(ys, dt, order, axis))
    return jnp.moveaxis(_riemann_liouville(*samples), -1, axis)


def grunwald_letnikov_derivative(
    ys: Any, dt: ArrayLike, order: Any, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """The fractional difference dt^(−α) Σₖ (−1)ᵏ C(α, k) y[n − k], for 0 ≤ α ≤ 2.

    It tends to the Riemann-Liouville derivative, with an error O(dt) at a fixed t > 0.
    Its first value is y[0] dt^(−α). The arguments are those of `fractional_integral`.
    """
    samples = _for_derivative(ys, dt, order, axis)
    return jnp.moveaxis(_grunwald_letnikov(*samples), -1, axis)


@jax.jit
def _integral(ys: Sampled, dt: Step, order: Power) -> Sampled:
    ys, spoilt = _without_gaps(ys)
    first, later = ys[..., :1], ys[..., 1:]
    box, rising = interval_weights(order, dt, later.shape[-1])
    falling = box - rising
    hats = rising + delayed(falling, 1)
    values = convolve_growing(hats, later, order - 1) + falling * first
    return _joined(jnp.where(order == 0, first, 0), values, spoilt)


@jax.jit
def _caputo(ys: Sampled, dt: Step, order: Power, dy0: Start | None) -> Sampled:
    ys, spoilt = _without_gaps(ys, ahead=2)
    slopes, slope, bend = _parabolas(ys, dt)
    dy0 = slope if dy0 is None else dy0
    left_out = jnp.where(order > 1, dy0, 0)
    values = _integral_of_slope(slopes - left_out, bend, dt, 1 - order)
    start = jnp.select([order == 1, order == 2], [slope, bend / dt], 0)
    return _joined(start, values, spoilt)


@jax.jit
def _riemann_liouville(ys: Sampled, dt: Step, order: Power) -> Sampled:
    ys, spoilt = _without_gaps(ys, ahead=2)
    first = ys[..., :1]
    slopes, slope, bend = _parabolas(ys, dt)
    ts = (positions(slopes.shape[-1], order) + 1) * dt
    # t^(−α) / Γ(1 − α), in a form that is smooth through its zeros at orders 1 and 2.
    of_one = (1 - order) * (2 - order) * power_over_gamma(ts, 1 - order) / ts
    values = _integral_of_slope(slopes, bend, dt, 1 - order) + first * of_one
    start = jnp.select(
        [order == 0, order == 1, order == 2],
        [first, slope, bend / dt],
        _singular_start(first, slope, bend, order),
    )
    return _joined(start, values, spoilt)


@jax.jit
def _grunwald_letnikov(ys: Sampled, dt: Step, order: Power) -> Sampled:
    ys, spoilt = _without_gaps(ys)
    # Taking one whole difference first keeps a large mean from cancelling in the sum.
    weights = binomial_weights(order - 1, ys.shape[-1]) * dt**-order
    return jnp.where(spoilt, jnp.nan, convolve(weights, ys - delayed(ys, 1)))


def _parabolas(ys: Sampled, dt: Step) -> tuple[Sampled, Start, Start]:
    """Each step's mean slope, the slope at t = 0, and its change in the first step."""
    slopes = jnp.diff(ys) / dt
    bend = slopes[..., :2][..., -1:] - slopes[..., :1]
    return slopes, slopes[..., :1] - bend / 2, bend


def _integral_of_slope(slopes: Sampled, bend: Start, dt: Step, order: Power) -> Sampled:
    """I^order of the interpolant's derivative, at every sample but the first."""
    box, rising = interval_weights(order, dt, slopes.shape[-1])
    # Within a step the derivative rises by the change in mean slope since the last.
    rise = rising - box / 2
    slope_before = slopes[..., :1] - bend
    return convolve(box + rise - delayed(rise, 1), slopes) - rise * slope_before


def _singular_start(first: Start, slope: Start, bend: Start, order: Power) -> Start:
    """The limit at t = 0 of y(0) t^(−α)/Γ(1 − α) + y′(0) t^(1−α)/Γ(2 − α)."""
    if jnp.iscomplexobj(first):
        real = _singular_start(first.real, slope.real, bend.real, order)
        imag = _singular_start(first.imag, slope.imag, bend.imag, order)
        return lax.complex(real, imag)
    # The samples cannot tell a slope from zero if it changes by more within one step.
    sloped = (order > 1) & (jnp.abs(slope) > jnp.abs(bend))
    sign = jnp.where(first != 0, jnp.sign(first) * (1 - order), slope * sloped)
    return jnp.select([sign > 0, sign < 0], [jnp.inf, -jnp.inf], jnp.zeros_like(sign))


def _without_gaps(
    ys: Sampled, ahead: int = 0
) -> tuple[Sampled, Bool[Array, "*batch n"]]:
    """Zero the samples that are not finite, and mark the outputs that depend on them.

    The outputs before a gap, and their derivatives, then stay as they would be without
    it. The first outputs read as far as sample `ahead`.
    """
    gaps = ~jnp.isfinite(ys)
    index = lax.broadcasted_iota(int, ys.shape, ys.ndim - 1)
    never = ys.shape[-1] + ahead
    first_gap = jnp.min(jnp.where(gaps, index, never), axis=-1, keepdims=True)
    return jnp.where(gaps, 0, ys), jnp.maximum(index, ahead) >= first_gap


def _joined(start: Start, later: Sampled, spoilt: Bool[Array, "*batch n"]) -> Sampled:
    return jnp.where(spoilt, jnp.nan, jnp.concatenate([start, later], axis=-1))


def _for_derivative(ys: Any, dt: Any, order: Any, axis: int) -> Samples:
    signal, step, order = as_samples(ys, dt, order, axis)
    order = guard(order, _is_derivative_order, _bad_derivative_order, order)
    return Samples(signal, step, order)


def _with_enough_samples(samples: Samples) -> Samples:
    if samples.ys.shape[-1] > 2:
        return samples
    order = guard(samples.order, _suits_two_samples, _too_few_samples, samples.order)
    return samples._replace(order=order)


def _is_integral_order(order: Any) -> Any:
    return (order >= 0) & (order < np.inf)


def _is_derivative_order(order: Any) -> Any:
    return (order >= 0) & (order <= 2)


def _is_caputo_order(order: Any) -> Any:
    return (order > 0) & (order <= 2)


def _suits_two_samples(order: Any) -> Any:
    return order <= 1


def _bad_integral_order(order: float) -> ValueError:
    return ValueError(
        f"order must be finite and not negative, but is {order}. For a negative order, "
        "use riemann_liouville_derivative with its opposite."
    )


def _bad_derivative_order(order: float, allowed: str = "[0, 2]") -> ValueError:
    return ValueError(
        f"order must lie in {allowed}, but is {order}. For a negative order use "
        "fractional_integral; for a higher one, take whole derivatives separately."
    )


def _bad_caputo_order(order: float) -> ValueError:
    return _bad_derivative_order(order, "(0, 2]")


def _too_few_samples(order: float) -> ValueError:
    return ValueError(
        f"A derivative of order {order} needs at least 3 samples, but ys has 2. Pass "
        "more samples, or set axis to the one along which time runs."
    )
