"""Fractional derivatives and integrals of evenly spaced samples, and their checks."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact
from numpy.typing import ArrayLike

from .._input.arrays import as_inexact, as_real
from .._input.checks import check_fits, guard
from . import schemes
from .convolution import Order, Sampled
from .schemes import Start, Step


def fractional_integral(
    ys: ArrayLike, dt: ArrayLike, order: ArrayLike, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """Compute the Riemann-Liouville integral of evenly spaced samples.

        I^α y(t) = ∫₀ᵗ (t − s)^(α−1) y(s) ds / Γ(α)

    The scheme is the product trapezoid rule: the exact integral of the lines that join
    the samples. Its error for smooth y is O(dt²).

    Args:
        ys: The samples of y, real or complex. One that is not finite makes the result
            NaN from there on.
        dt: The spacing of the samples. The first is at t = 0.
        order: The order α ≥ 0, or an array of orders that broadcasts to the shape
            of one sample.
        axis: The axis of `ys` along which time runs.

    Returns:
        The integral at each sample, in the shape of `ys`.

    Example:
        The integral of t is t²/2 at order 1, and t^1.5 / Γ(2.5) at order 1/2.

        ```pycon
        >>> ts, dt = np.linspace(0, 4, 5, retstep=True)
        >>> print(fj.fractional_integral(ts, dt, 1).round(3))
        [0.  0.5 2.  4.5 8. ]
        >>> print(fj.fractional_integral(ts, dt, 0.5).round(3))
        [0.    0.752 2.128 3.909 6.018]
        ```
    """
    signal, step, orders = _read_samples(ys, dt, order, axis)
    orders = guard(orders, _is_integral_order, _bad_integral_order, orders)
    return jnp.moveaxis(schemes.integral(signal, step, orders), -1, axis)


def caputo_derivative(
    ys: ArrayLike,
    dt: ArrayLike,
    order: ArrayLike,
    *,
    axis: int = 0,
    dy0: ArrayLike | None = None,
) -> Inexact[Array, "*shape"]:
    """Compute the Caputo derivative of evenly spaced samples.

        D^α y = I^(m−α) y⁽ᵐ⁾,   m = ⌈α⌉

    Each step is interpolated by the parabola through its ends and the sample before
    (the L1-2 scheme), so quadratics are exact and the error for smooth y is
    O(dt^(3−α)). The first step uses the first three samples.

    Above order 1 the derivative leaves out y′(0) t, and so jumps at order 1 unless
    y′(0) = 0.

    Args:
        ys: The samples of y, real or complex. One that is not finite makes the result
            NaN from there on.
        dt: The spacing of the samples. The first is at t = 0.
        order: The order 0 < α ≤ 2, or an array of orders that broadcasts to the shape
            of one sample.
        axis: The axis of `ys` along which time runs.
        dy0: The slope y′(0), which only orders above 1 use. By default it is that of
            the parabola through the first three samples.

    Returns:
        The derivative at each sample, in the shape of `ys`.

    Example:
        The half derivative of 1 + t is 2√(t/π), to which the constant adds nothing.

        ```pycon
        >>> ts, dt = np.linspace(0, 4, 5, retstep=True)
        >>> print(fj.caputo_derivative(1 + ts, dt, 0.5).round(3))
        [0.    1.128 1.596 1.954 2.257]
        >>> print((2 * np.sqrt(ts / np.pi)).round(3))
        [0.    1.128 1.596 1.954 2.257]
        ```
    """
    samples = _read_samples(ys, dt, order, axis)
    order = guard(samples.order, _is_caputo_order, _bad_caputo_order, samples.order)
    signal, step, order = _with_enough_samples(samples._replace(order=order))
    if dy0 is not None:
        dy0 = _per_component("dy0", as_inexact("dy0", dy0), signal)
    return jnp.moveaxis(schemes.caputo(signal, step, order, dy0), -1, axis)


def riemann_liouville_derivative(
    ys: ArrayLike, dt: ArrayLike, order: ArrayLike, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """Compute the Riemann-Liouville derivative of evenly spaced samples.

        D^α y = (d/dt)ᵐ I^(m−α) y,   m = ⌈α⌉

    Each step is interpolated by a parabola, as in `caputo_derivative`, so quadratics
    are exact and the error for smooth y is O(dt^(3−α)). At a fractional order the
    result starts at ±inf, unless y(0) = 0 and, above order 1, y′(0) = 0.

    Args:
        ys: The samples of y, real or complex. One that is not finite makes the result
            NaN from there on.
        dt: The spacing of the samples. The first is at t = 0.
        order: The order 0 ≤ α ≤ 2, or an array of orders that broadcasts to the shape
            of one sample.
        axis: The axis of `ys` along which time runs.

    Returns:
        The derivative at each sample, in the shape of `ys`.

    Example:
        The half derivative of the constant 1 is 1/√(πt), here at t = 0, 1, …, 4.

        ```pycon
        >>> print(fj.riemann_liouville_derivative(np.ones(5), 1.0, 0.5).round(3))
        [  inf 0.564 0.399 0.326 0.282]
        ```
    """
    samples = _with_enough_samples(_read_for_derivative(ys, dt, order, axis))
    return jnp.moveaxis(schemes.riemann_liouville(*samples), -1, axis)


def grunwald_letnikov_derivative(
    ys: ArrayLike, dt: ArrayLike, order: ArrayLike, *, axis: int = 0
) -> Inexact[Array, "*shape"]:
    """Compute the Grünwald-Letnikov difference of evenly spaced samples.

        D^α y[n] = dt^(−α) Σₖ (−1)ᵏ C(α, k) y[n − k]

    It tends to the Riemann-Liouville derivative, with an error O(dt) at a fixed t > 0.
    Its first value is y[0] dt^(−α).

    Args:
        ys: The samples of y, real or complex. One that is not finite makes the result
            NaN from there on.
        dt: The spacing of the samples. The first is at t = 0.
        order: The order 0 ≤ α ≤ 2, or an array of orders that broadcasts to the shape
            of one sample.
        axis: The axis of `ys` along which time runs.

    Returns:
        The difference at each sample, in the shape of `ys`.

    Example:
        Two half differences make one whole difference.

        ```pycon
        >>> squares = np.array([1.0, 4.0, 9.0, 16.0, 25.0])
        >>> half = fj.grunwald_letnikov_derivative(squares, 1.0, 0.5)
        >>> print(fj.grunwald_letnikov_derivative(half, 1.0, 0.5).round(3))
        [1. 3. 5. 7. 9.]
        ```
    """
    samples = _read_for_derivative(ys, dt, order, axis)
    return jnp.moveaxis(schemes.grunwald_letnikov(*samples), -1, axis)


class _Samples(NamedTuple):
    """The checked arguments of an operator, with time as the last axis."""

    ys: Sampled
    dt: Step
    order: Order


def _read_samples(
    ys: ArrayLike, dt: ArrayLike, order: ArrayLike, axis: int
) -> _Samples:
    """Check everything but the range of the order, which depends on the operator."""
    signal = _time_last(as_inexact("ys", ys), axis)
    check_fits(
        "The samples and their transforms",
        4 * signal.size * signal.dtype.itemsize,
        "Pass fewer components at a time.",
    )
    orders = _per_component("order", as_real("order", order), signal)
    return _Samples(signal, _read_step(dt), orders)


def _read_for_derivative(
    ys: ArrayLike, dt: ArrayLike, order: ArrayLike, axis: int
) -> _Samples:
    signal, step, orders = _read_samples(ys, dt, order, axis)
    orders = guard(orders, _is_derivative_order, _bad_derivative_order, orders)
    return _Samples(signal, step, orders)


def _with_enough_samples(samples: _Samples) -> _Samples:
    """Refuse an order above 1 if there are too few samples to fit a parabola."""
    if samples.ys.shape[-1] > 2:
        return samples
    order = guard(samples.order, _suits_two_samples, _too_few_samples, samples.order)
    return samples._replace(order=order)


def _per_component(name: str, value: Inexact[Array, "..."], signal: Sampled) -> Start:
    """Give `value` the rank of the signal, with a unit axis for time."""
    components = signal.shape[:-1]
    shape = (1,) * (len(components) - value.ndim) + value.shape
    if len(shape) > len(components) or any(
        size not in (1, wanted) for size, wanted in zip(shape, components, strict=True)
    ):
        raise ValueError(
            f"{name} has shape {value.shape}, but each sample has shape {components}. "
            f"Pass one {name} or one for each component, or use jax.vmap for several."
        )
    return value.reshape(*shape, 1)


def _time_last(ys: Inexact[Array, "..."], axis: int) -> Sampled:
    """Check that `axis` holds at least two samples, and move it to the end."""
    if ys.ndim == 0:
        raise ValueError("ys is a single number. Pass an array of at least 2 samples.")
    if not isinstance(axis, int | np.integer):
        raise TypeError(
            f"axis must be a Python integer, but is {axis!r}. Under jax.jit, make it "
            "static."
        )
    if not -ys.ndim <= axis < ys.ndim:
        raise ValueError(
            f"axis is {axis}, but ys has shape {ys.shape}. Pass the axis along which "
            f"time runs, from {-ys.ndim} to {ys.ndim - 1}."
        )
    if ys.shape[axis] < 2:
        raise ValueError(
            f"ys needs at least 2 samples along axis {axis}, but has shape {ys.shape}. "
            "Pass more samples, or set axis to the one along which time runs."
        )
    return jnp.moveaxis(ys, int(axis), -1)


def _read_step(dt: ArrayLike) -> Step:
    step = as_real("dt", dt)
    if step.ndim:
        raise ValueError(
            f"dt must be one number, the spacing of the samples, but has shape "
            f"{step.shape}. For even times ts pass ts[1] - ts[0]; interpolate uneven "
            "samples to an even grid first."
        )
    return guard(step, _is_step, _bad_step, step)


def _is_step(dt: Array | np.ndarray) -> Array | np.ndarray:
    return (dt > 0) & (dt < np.inf)


def _bad_step(dt: float) -> ValueError:
    return ValueError(
        f"dt must be positive and finite, but is {dt}. Pass the spacing of the "
        "samples, in order of increasing time."
    )


def _is_integral_order(order: Array | np.ndarray) -> Array | np.ndarray:
    return (order >= 0) & (order < np.inf)


def _bad_integral_order(order: float) -> ValueError:
    return ValueError(
        f"order must be finite and not negative, but is {order}. For a negative order, "
        "use riemann_liouville_derivative with its opposite."
    )


def _is_derivative_order(order: Array | np.ndarray) -> Array | np.ndarray:
    return (order >= 0) & (order <= 2)


def _bad_derivative_order(order: float, allowed: str = "[0, 2]") -> ValueError:
    return ValueError(
        f"order must lie in {allowed}, but is {order}. For a negative order use "
        "fractional_integral; for a higher one, take whole derivatives separately."
    )


def _is_caputo_order(order: Array | np.ndarray) -> Array | np.ndarray:
    return (order > 0) & (order <= 2)


def _bad_caputo_order(order: float) -> ValueError:
    return _bad_derivative_order(order, "(0, 2]")


def _suits_two_samples(order: Array | np.ndarray) -> Array | np.ndarray:
    return order <= 1


def _too_few_samples(order: float) -> ValueError:
    return ValueError(
        f"A derivative of order {order} needs at least 3 samples, but ys has 2. Pass "
        "more samples, or set axis to the one along which time runs."
    )
