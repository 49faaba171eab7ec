"""The papers' systems against independently computed values."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj


def states(system, ts, dt, steps):
    """A run that may go on past `ts`, since runs of as many steps share a program."""
    return np.asarray(fj.solve(system, steps * dt, dt, ts=ts).ys)


def converged(system, ts, dt, order):
    """Richardson's extrapolation from two steps."""
    steps = round(2 * ts[-1] / dt)
    coarse, fine = (states(system, ts, h, steps) for h in (dt, dt / 2))
    return fine + (fine - coarse) / (2 ** (1 + order) - 1)


def assert_digits(actual, expected, decimals):
    assert_allclose(actual, expected, rtol=0, atol=10.0**-decimals)


def test_chua():
    sol = fj.solve(fj.systems.chua(), t1=60, dt=0.005)
    assert_digits(sol.ys[1000], [1.06482023, -0.43287703, -1.73980307], 8)
    assert abs(sol.ys[:, 0]).max() <= 3.51
    assert sol.ys[:, 0].var() == pytest.approx(4.885, abs=1e-3)


@pytest.mark.slow
def test_chua_converges():
    early, late = converged(fj.systems.chua(), [1, 5], 2e-5, 0.96)
    assert_digits(early, [2.890545068, 0.361456892, -2.602932818], 9)
    assert_digits(late, [1.0652802, -0.4328390, -1.7406218], 6)
    # That last value was computed with this step, which is 5e-7 short of converged.
    late = states(fj.systems.chua(), [1, 5], 1e-4, 500_000)[1]
    assert_digits(late, [1.0652802, -0.4328390, -1.7406218], 7)


@pytest.mark.parametrize(("u", "value"), [(0.5, 0.5), (jnp.sin, np.sin(2.0))])
def test_chua_input_enters_the_third_equation(u, value):
    plain, driven = fj.systems.chua(), fj.systems.chua(u=u)
    change = driven.f(2.0, driven.y0, driven.args) - plain.f(2.0, plain.y0, plain.args)
    assert_allclose(change, [0, 0, value], atol=1e-15)


def test_hopfield():
    system = fj.systems.hopfield()
    assert_digits(fj.solve(system, 5, 0.05).ys[-1], [-0.203302998, 1.524487513], 9)


@pytest.mark.slow
def test_hopfield_converges():
    system = fj.systems.hopfield()
    expected = [[-0.20270935, 1.52179756], [-0.11349219, 1.62092718]]
    assert_digits(converged(system, [5, 10], 1e-4, 0.9), expected, 8)


@pytest.mark.parametrize("changes", [{}, {"b22": 3, "c22": -2.5}])
def test_hopfield_equilibrium_is_shared_by_both_networks(changes):
    system = fj.systems.hopfield(**changes)
    point = jnp.array([0.37613852, -2.35977608])
    assert_allclose(system.f(0, point, point, system.args), 0, atol=1e-7)
    assert system.args["B"][1, 1] == changes.get("b22", 2)


@pytest.mark.parametrize("neurons", [1, 3, 20])
def test_hopfield_of_any_size(neurons):
    rng = np.random.default_rng(neurons)
    B, C = rng.normal(size=(2, neurons, neurons)) / neurons
    a, inputs, x, lag = rng.uniform(0.5, 1, (4, neurons))
    system = fj.systems.hopfield(B=B, C=C, a=a, I=inputs)
    expected = -a * x + B @ np.tanh(x) + C @ np.tanh(lag) + inputs
    assert_allclose(system.f(0, x, lag, system.args), expected, atol=1e-14)
    assert system.y0.shape == (neurons,)


def test_hopfield_refuses_weights_of_different_sizes():
    with pytest.raises(ValueError, match="one row per neuron"):
        fj.systems.hopfield(B=np.eye(3))


@pytest.mark.slow
def test_cancer():
    expected = [
        [0.048950205, 0.618036419, 0.183458240],
        [0.031376806, 0.837579025, 0.071437556],
    ]
    assert_digits(converged(fj.systems.cancer(), [10, 50], 1e-4, 0.96), expected, 9)


@pytest.mark.slow
def test_cancer_cycle_has_period_43_5():
    sol = fj.solve(fj.systems.cancer(), t1=3000, dt=0.01)
    x = np.asarray(sol.ys[:, 0])
    peaks = sol.ts[1:-1][(x[1:-1] > x[:-2]) & (x[1:-1] > x[2:])]
    assert np.diff(peaks[-20:]).mean() == pytest.approx(43.5, abs=0.05)


@pytest.mark.slow
def test_cancer_run_that_turns_negative_is_reported():
    system = fj.systems.cancer(order=[1, 1, 1])
    with pytest.raises(fj.SolveError, match=r"t = 17[34]\..*region.*smaller step"):
        fj.solve(system, t1=15_000, dt=0.05)
