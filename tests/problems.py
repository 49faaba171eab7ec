"""Equations with known solutions, and a textbook solver to compare with."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
from jax.scipy.special import gamma
from scipy import special

import fracjax as fj


def linear(t, y, rate):
    return rate * y


def lagged_decay(t, y, y_lag, args):
    return -y_lag


def relaxation(order=0.6, rate=-1.0, y0=1.0):
    return fj.System(linear, y0, order, rate)


def delayed(order=0.8, delay=1.0, **fields):
    return fj.System(lagged_decay, 1.0, order, delay=delay, **fields)


def diethelm_field(t, y, a):
    return (
        40320 * t ** (8 - a) / gamma(9 - a)
        - 3 * gamma(5 + a / 2) / gamma(5 - a / 2) * t ** (4 - a / 2)
        + 9 / 4 * gamma(a + 1)
        + (1.5 * t ** (a / 2) - t**4) ** 3
        - jnp.abs(y) ** 1.5
    )


def diethelm_solution(t, a):
    return t**8 - 3 * t ** (4 + a / 2) + 9 / 4 * t**a


def brusselator_field(t, state, args):
    x, y = state
    return [1 - 4 * x + x * x * y, 3 * x - x * x * y]


def cubic_field(t, y, a):
    """Its solution is t³ at the order `a`, which may be a function of time."""
    a = a(t) if callable(a) else a
    return 6 * t ** (3 - a) / gamma(4 - a) + t**3 - y


def measured_order(system, exact, solver=None, t1=1, dt=1e-3):
    """The order of convergence at `t1`, from `dt` and half of it."""
    ends = (fj.solve(system, t1, h, solver=solver).ys[-1] for h in (dt, dt / 2))
    coarse, fine = (abs(end - exact).max() for end in ends)
    return float(np.log2(coarse / fine))


def slope_and_difference(function, x, step):
    """The gradient at `x` and a central difference, from one compiled program."""
    both = jax.jit(jax.value_and_grad(function))
    return both(x)[1], (both(x + step)[0] - both(x - step)[0]) / (2 * step)


def any_of(fields):
    """One field that is `fields[args["which"]]`, so that cases share a program."""

    def field(t, y, args):
        branches = [lambda t, y, f=f: f(t, y) + 0 * y for f in fields]
        return jax.lax.switch(args["which"].astype(int), branches, t, y)

    return field


def mittag_leffler(z, alpha):
    """E_alpha(z) by its series, with the digits that its cancellation needs."""
    growth = abs(z) ** (1 / alpha)
    with mpmath.workdps(30 + int(growth / 2)):
        z, alpha = mpmath.mpmathify(z), mpmath.mpf(alpha)
        terms = range(int((60 + 4 * growth) / alpha))
        return complex(sum(z**k * mpmath.rgamma(alpha * k + 1) for k in terms))


def delayed_solution(t, order, delay):
    """The solution of `delayed`, by the method of steps."""
    k = np.arange(1, int(t / delay) + 2)
    spans = np.maximum(t - (k - 1) * delay, 0)
    return 1 + np.sum((-1.0) ** k * spans ** (k * order) / special.gamma(k * order + 1))


def textbook_pece(f, y0, order, t1, steps, delays=None, history=None, dy0=0):
    """The predictor-corrector by its O(N²) sums. `f(t, y, lags)` is NumPy code."""
    y0, h = np.asarray(y0), t1 / steps
    order = np.broadcast_to(order, y0.shape)
    k, q = np.arange(steps + 2.0)[:, None].astype(np.longdouble), order[None]
    rectangle = np.diff(k**q, axis=0).astype(float)
    trapezoid = np.diff(k ** (q + 1), 2, axis=0).astype(float)
    first = (k ** (q + 1) - (k - q) * (k + 1) ** q).astype(float)
    ys = np.zeros((steps + 1, len(y0)), y0.dtype)
    fs = np.zeros_like(ys)

    def lag(n, delay):
        if n * h < delay:
            return y0 if history is None else history(n * h - delay)
        nodes = np.arange(n + 1)
        return [np.interp(n - delay / h, nodes, column) for column in ys[: n + 1].T]

    def field(n, y):
        ys[n] = y
        lags = None if delays is None else np.array([lag(n, d) for d in delays])
        return f(n * h, ys[n], lags)

    fs[0] = field(0, y0)
    for n in range(steps):
        past = (rectangle[: n + 1][::-1] * fs[: n + 1]).sum(0)
        line = y0 + (order > 1) * dy0 * (n + 1) * h
        predicted = field(n + 1, line + h**order / special.gamma(order + 1) * past)
        past = first[n] * fs[0] + (trapezoid[:n][::-1] * fs[1 : n + 1]).sum(0)
        scale = h**order / special.gamma(order + 2)
        fs[n + 1] = field(n + 1, line + scale * (past + predicted))
    return ys
