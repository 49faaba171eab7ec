import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import delayed, delayed_solution, slope_and_difference, textbook_pece
from scipy.special import gamma

import fracjax as fj


def coupled(xp):
    def field(t, y, lags, args=None):
        return -0.3 * y - xp.tanh(lags[0][::-1]) + 0.5 * lags[-1] * xp.cos(t)

    return field


def wave(xp):
    return lambda t: xp.array([xp.cos(t), 0.5 + t])


@pytest.mark.parametrize(
    "delays",
    [
        [1.0, 0.25],
        [0.731, 0.1234],
        [0.0, 0.004],
        [0.01, 0.016],
        [0.075, 0.08],
        [0.09, 0.095],
        [1.9, 50.0],
    ],
)
@pytest.mark.parametrize("history", [None, wave])
def test_delays_match_the_textbook_sums(delays, history):
    y0, order = [1.0, 0.5], [0.7, 0.95]
    system = fj.System(
        coupled(jnp), y0, order, None, delays, history and history(jnp), max_delay=64
    )
    past = history and history(np)
    expected = textbook_pece(coupled(np), y0, order, 3.03, 303, delays, past)
    assert_allclose(fj.solve(system, 3.03, 0.01).ys, expected, rtol=0, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("delay", "most"), [(0.01, 0.01), (0.0137, 0.0137), (0.3, 0.3), (0.296, 0.3)]
)
def test_a_full_delay_line_wraps_round(delay, most):
    sol = fj.solve(delayed(delay=delay, max_delay=most), 3, 0.01)
    expected = textbook_pece(lambda t, y, lag: -lag[0], [1.0], 0.8, 3, 300, [delay])
    assert_allclose(sol.ys, expected[:, 0], rtol=0, atol=1e-10)


@pytest.mark.slow
def test_zero_delay_is_no_delay():
    expected = textbook_pece(lambda t, y, _: -y, [1.0], 0.8, 2, 200)[:, 0]
    sol = fj.solve(delayed(delay=0, history=5.0), 2, 0.01)
    assert_allclose(sol.ys, expected, rtol=0, atol=1e-10)


def test_exact_value():
    assert_allclose(fj.solve(delayed(), 10, 1e-4).ys[-1], 0.033537694724482, atol=1e-7)


@pytest.mark.slow
def test_history_function_with_a_late_start():
    a, tau, t0 = 0.7, 0.377, 3.0

    def field(t, y, lag, _):
        t = t - t0
        caputo = 2 * t ** (2 - a) / gamma(3 - a) - t ** (1 - a) / gamma(2 - a)
        return caputo + 2 * tau * t - tau**2 - tau - y + lag

    system = fj.System(field, 0, a, None, tau, lambda t: (t - t0) ** 2 - (t - t0))
    sol = fj.solve(system, t0 + 2, 1e-4, t0=t0)
    assert_allclose(sol.ys, (sol.ts - t0) ** 2 - (sol.ts - t0), atol=5e-5)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [1.0, 1.0037])
@pytest.mark.parametrize("history", [0, lambda t: jnp.where(t < 0, 0, 1)])
def test_history_that_jumps_to_y0(delay, history):
    # With history 0, y is 1 until τ and then repeats the solution with history 1.
    def end(delay):
        return fj.solve(delayed(delay=delay, history=history), 4.5, 0.01).ys[-1]

    def exact(delay):
        return delayed_solution(4.5 - delay, 0.8, delay)

    value, slope = jax.value_and_grad(end)(delay)
    assert value == pytest.approx(exact(delay), abs=3e-4)
    assert slope == pytest.approx((exact(delay + 1e-6) - exact(delay)) / 1e-6, abs=0.03)


@pytest.mark.slow
def test_history_is_read_only_where_it_is_needed():
    system = delayed(history=lambda t: jnp.sqrt(1 + t) + 0 * jnp.sqrt(-t), max_delay=8)
    assert_allclose(fj.solve(system.replace(order=1), 1, 1e-3).ys[-1], 1 / 3, atol=1e-5)


@pytest.mark.slow
def test_derivative_with_a_history_that_is_vertical_at_t0():
    def end(delay):
        system = delayed(delay=delay, max_delay=1, history=lambda t: 1 + jnp.sqrt(-t))
        return fj.solve(system, 1.5, 0.01).ys[-1]

    assert_allclose(*slope_and_difference(end, 0.503, 1e-6), rtol=1e-6)


@pytest.mark.slow
def test_lag_has_one_leading_axis_for_a_sequence():
    def field(t, y, lag, shape):
        assert lag["u"].shape == shape(y["u"].shape)
        return {"u": -lag["u"].reshape(-1, 2, 3).mean(0)}

    expected = textbook_pece(lambda t, y, lag: -lag[0], [1.0], 0.8, 3, 300, [1])[:, 0]
    for delay, shape in [(1, lambda s: s), ([1], lambda s: (1, *s))]:
        system = fj.System(field, {"u": np.ones((2, 3))}, 0.8, shape, delay)
        ys = fj.solve(system, 3, 0.01).ys["u"]
        assert_allclose(ys[:, 1, 2], expected, rtol=0, atol=1e-10)


def test_a_derived_bound_grows_and_a_given_one_does_not():
    longer = delayed().replace(delay=7)
    assert longer.max_delay >= 7
    assert longer.replace(delay=0.1).max_delay == longer.max_delay
    with pytest.raises(ValueError, match="exceeds max_delay = 2"):
        delayed(max_delay=2).replace(delay=7)
