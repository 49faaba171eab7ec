"""Sampled inputs."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import fracjax as fj


def driven(t, y, args):
    return args["u"](t)


def test_lines_agree_with_numpy_in_any_order_of_samples():
    rng = np.random.default_rng(0)
    ts, values, at = (
        rng.uniform(size=9),
        rng.normal(size=(9, 2)),
        np.linspace(-1, 2, 50),
    )
    rank = np.argsort(ts)
    expected = [np.interp(at, ts[rank], column) for column in values[rank].T]
    assert_allclose(fj.Signal(ts, values)(at).T, expected, atol=1e-14)
    assert_allclose(jax.jit(fj.Signal)(ts, values)(at).T, expected, atol=1e-14)


def test_holds_jumps_and_slopes():
    held = fj.Signal([0, 1, 2], [5, 6, 7], method="hold")
    assert held([-1, 0, 0.99, 1, 9]).tolist() == [5, 5, 5, 6, 7]
    saw = fj.Signal([0, 1, 1, 2], [0, 3, 0, 1])
    assert saw([0.5, 1, 1.5]).tolist() == [1.5, 0, 0.5]
    assert jax.grad(saw)(0.5) == 3
    assert fj.Signal([1], [4])(0) == 4


@pytest.mark.parametrize("t0", [0, 100.1])
def test_collocation_does_not_step_over_a_brief_pulse(t0):
    edges = t0 + np.array([-1, 5.3, 5.3001])
    pulse = fj.Signal(edges, [0, 1e4, 0], method="hold")
    sol = fj.solve(fj.System(driven, 0.0, 0.4, {"u": pulse}), t0 + 10, t0=t0)
    since = np.maximum(sol.ts[:, None] - edges[None, 1:], 0) ** 0.4
    exact = 1e4 * (since[:, 0] - since[:, 1]) / special.gamma(1.4)
    assert_allclose(sol.ys[531:], exact[531:], rtol=1e-7)


def test_derivative_in_the_samples():
    def end(values):
        system = fj.System(driven, 0.0, 1, {"u": fj.Signal([0, 1, 3], values)})
        return fj.solve(system, 3, 0.01).ys[-1]

    assert_allclose(jax.grad(end)(np.zeros(3)), [0.5, 1.5, 1], rtol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 1], [1, 2, 3]), "one row of values for each"),
        (([0, 1], [1, np.nan]), "Leave those samples out"),
        (([0, 1], np.ma.masked_equal([1, 2], 2)), "Leave those samples out"),
        ((np.array([0, 1], "m8[ms]"), [1, 2]), "duration"),
        (([0, 1], [1, 2], "spline"), "'linear' or 'hold'"),
    ],
)
def test_bad_signal(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.Signal(*arguments)


def test_the_gradient_in_the_samples_over_a_run_of_several_segments():
    """y(T) = ∫ u(t − 1), so each sample counts with the area of its hat."""
    ts = np.linspace(-1, 9, 11)

    def total(values):
        args = {"u": fj.Signal(ts, values)}
        system = fj.System(lambda t, y, args: args["u"](t - 1) + 0 * y, 0, 1, args)
        return fj.solve(system, 10, 10 / 600_000).ys[-1]

    expected = [0.5, *np.ones(9), 0.5]
    np.testing.assert_allclose(jax.grad(total)(np.sin(ts)), expected, rtol=1e-9)
