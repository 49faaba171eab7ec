"""Delays that depend on time or state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gamma
from numpy.testing import assert_allclose
from problems import any_of, delayed, lagged_decay, measured_order
from scipy import special

import fracjax as fj


def parabola(t):
    return t**2 - t


def manufactured(delay, order=0.7):
    """Its solution is `parabola`, whatever the delay."""

    def field(t, y, y_lag, args):
        own = 2 * t ** (2 - order) / gamma(3 - order) - t ** (1 - order) / gamma(
            2 - order
        )
        return own + y_lag - parabola(t - delay(t, parabola(t), args)) + parabola(t) - y

    return fj.System(field, 0.0, order, {"which": 0}, delay, parabola)


DELAYS = {
    "steady": lambda t, y: 0.3,
    "vanishing": lambda t, y: jnp.sin(3 * t) ** 2,
    "state": lambda t, y: 0.2 + y**2 / 4,
    "beyond the run": lambda t, y: 5 + t,
}
MANUFACTURED = manufactured(any_of(DELAYS.values()))


@pytest.mark.slow
@pytest.mark.parametrize("solver", [fj.PECE(), fj.Trapezoid()], ids=repr)
@pytest.mark.parametrize("which", range(len(DELAYS)), ids=list(DELAYS))
def test_manufactured_solution(which, solver):
    system = MANUFACTURED.replace(which=which)
    assert measured_order(system, 2, solver, t1=2) > 1.2
    sol = fj.solve(system, 2, 1e-3, solver=solver)
    assert_allclose(sol.ys, parabola(sol.ts), atol=3e-4)


def test_pantograph():
    k = np.arange(30)
    terms = (-1.0) ** k * 0.5 ** (0.4 * k * (k - 1)) * 3 ** (0.8 * k)
    sol = fj.solve(delayed(delay=lambda t: t / 2), 3, 1e-3)
    assert_allclose(sol.ys[-1], terms @ special.rgamma(0.8 * k + 1), atol=1e-5)


@pytest.mark.slow
def test_a_steady_function_is_the_constant_delay_in_a_list_and_on_resuming():
    def field(t, y, lags, _):
        return jnp.sin(lags[0]) - lags[1]

    constant = fj.System(field, 1.0, 0.8, delay=[0.333, 0.004], history=jnp.cos)
    varying = constant.replace(delay=[lambda t: 0.333, 0.004], max_delay=0.4)
    first = fj.solve(varying, 1.03, 0.01, horizon=2.06)
    rest = fj.solve(varying, 2.06, resume=first)
    expected = fj.solve(constant, 2.06, 0.01).ys
    assert_allclose(np.r_[first.ys, rest.ys[1:]], expected, rtol=0, atol=1e-12)


@pytest.mark.slow
def test_derivatives_and_sweeps_reach_into_the_delay():
    system = fj.System(
        lagged_decay, 1.0, 0.8, {"k": 0.3}, lambda t, y, args: 1 + args["k"] * y**2
    )

    def end(k):
        return fj.solve(system.replace(k=k), 4, 0.01).ys[-1]

    grid = fj.sweep(system, {"k": [0.3 - 1e-7, 0.3 + 1e-7]}, 4, 0.01)
    value, slope = jax.value_and_grad(end)(0.3)
    assert_allclose(grid.values, value, atol=1e-6)
    assert_allclose(slope, np.diff(grid.values) / 2e-7, rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("line", [(0.505, -1), (0.495, 1)])
def test_a_delay_that_leaves_its_range_is_reported(line):
    system = delayed(delay=lambda t, y, a: a[0] + a[1] * t, args=line, max_delay=1)
    with pytest.raises(fj.SolveError, match=r"t = 0\.51\. A varying delay.*max_delay"):
        fj.solve(system, 1, 0.01)


def test_bad_signature():
    with pytest.raises(TypeError, match=r"delay\(t\) or delay\(t, y, args\)"):
        delayed(delay=lambda t, y: 1)
