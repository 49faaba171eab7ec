"""Jumps of the state."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import slope_and_difference
from scipy import integrate, optimize, special

import fracjax as fj

FIXED = [fj.PECE(), fj.Trapezoid(), fj.GrunwaldLetnikov(), fj.L1()]


def leak(t, y, args):
    return args["drive"] - y


def dosed(times, order=0.5):
    reset = fj.Reset(add_dose, at=times)
    return fj.System(leak, 0.0, order, {"drive": 0, "dose": 2}, reset=reset)


def add_dose(t, y, args):
    return y + args["dose"]


def neuron(order=0.5, drive=2.0, y0=0.0):
    reset = fj.Reset(to_rest, when=over_one)
    return fj.System(leak, y0, order, {"drive": drive}, reset=reset)


def to_rest(t, y, args):
    return 0 * y


def over_one(t, y, args):
    return y - 1


def relaxed(t):
    """What is left of a unit jump at order 1/2."""
    return np.where(t >= 0, special.erfcx(np.sqrt(abs(t))), 0)


def neuron_solution(t1, drive):
    spikes = []

    def voltage(t):
        return drive * (1 - relaxed(t)) - relaxed(t - np.array(spikes)).sum()

    while voltage(t1) >= 1:
        spikes.append(optimize.brentq(lambda t: voltage(t) - 1, max([0, *spikes]), t1))
    return voltage(t1), spikes


@pytest.mark.parametrize(
    "solver",
    [FIXED[0], *(pytest.param(s, marks=pytest.mark.slow) for s in FIXED[1:])],
    ids=repr,
)
def test_doses_superpose(solver):
    times = np.array([2.00037, 0, 0.3, 9])
    ts = np.array([0, 0.2, 1, 3])
    sol = fj.solve(dosed(times), 3, 1e-3, solver=solver, ts=ts)
    exact = 2 * relaxed(ts[:, None] - times).sum(1)
    assert_allclose(sol.ys, exact, atol=5e-5 if solver in FIXED[:2] else 4e-3)


@pytest.mark.slow
def test_a_dose_shows_at_its_own_time_and_is_given_once():
    system = dosed([0.3, 0.6], order=1)
    first = fj.solve(system, 0.3, 0.01, horizon=0.6)
    assert first.ys[-2:].tolist() == [0, 2]
    second = fj.solve(system, 0.6, resume=first)
    assert_allclose(second.ys[-1], 2 + 2 * np.exp(-0.3), rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("time", [0.7, 0.70003])
def test_derivative_in_the_time_of_a_dose(time):
    slope = jax.grad(lambda t: fj.solve(dosed(t), 2, 1e-4).ys[-1])(time)
    assert_allclose(slope, (relaxed(1.29996) - relaxed(1.29998)) / 1e-5, rtol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    "when",
    [lambda t, v, _: v, lambda t, v, _: v.max(), lambda t, v, _: jnp.expm1(9 * v)],
)
def test_a_jump_may_test_the_threshold_itself(when):
    reset = fj.Reset(lambda t, v, _: jnp.where(v >= 0, -1, v), when=when)
    system = neuron(0.8, 9, [-1, -0.5]).replace(reset=reset)
    assert fj.solve(system, 10, 0.001).ys.max() < 0.05


@pytest.mark.slow
def test_a_jump_need_be_defined_only_where_it_fires():
    reset = fj.Reset(lambda t, v, a: jnp.sqrt(a["drive"] * (v - 0.9)), when=over_one)

    def end(drive):
        return fj.solve(neuron(drive=drive).replace(reset=reset), 2, 0.01).ys[-1]

    assert_allclose(*slope_and_difference(end, 2.0, 1e-7), rtol=1e-4)


def test_threshold_keeps_the_memory():
    exact, spikes = neuron_solution(6, 2)
    sol = fj.solve(neuron(), 6, 1e-4)
    assert len(spikes) > 1
    assert_allclose(sol.ts[1:][np.diff(sol.ys) < -0.5], spikes, atol=1.5e-4)
    assert_allclose(sol.ys[-1], exact, atol=1e-5)
    assert sol.ys.max() < 1


@pytest.mark.slow
@pytest.mark.parametrize("mode", [jax.grad, jax.jacfwd])
def test_derivatives_feel_the_moment_of_each_spike(mode):
    slope = mode(lambda drive: fj.solve(neuron(drive=drive), 6, 1e-4).ys[-1])(2.0)
    exact = (neuron_solution(6, 2.00001)[0] - neuron_solution(6, 1.99999)[0]) / 2e-5
    assert_allclose(slope, exact, rtol=0.02)


@pytest.mark.slow
def test_each_neuron_of_a_network_or_a_sweep_fires_by_itself():
    drives = np.array([0.5, 2, 3])
    exact = [neuron_solution(3, drive)[0] for drive in drives]
    network = neuron(drive=drives, y0=np.zeros(3))
    assert_allclose(fj.solve(network, 3, 1e-4).ys[-1], exact, atol=1e-4)
    assert_allclose(
        fj.sweep(neuron(), {"drive": drives}, 3, 1e-4).values, exact, atol=1e-4
    )


@pytest.mark.slow
def test_a_bouncing_ball_stays_on_its_threshold_without_firing_twice():
    bounce = fj.Reset(lambda t, y, _: [y[0], -0.5 * y[1]], when=lambda t, y, _: -y[0])
    ball = fj.System(lambda t, y, _: [y[1], -2], [1, 0], 1, reset=bounce)
    assert_allclose(fj.solve(ball, 1.5, 7e-4).ys[-1], [0.25, 0], atol=1e-5)


@pytest.mark.slow
def test_two_resets_and_a_delay():
    resets = [fj.Reset(add_dose, at=0), fj.Reset(to_rest, when=lambda t, y, _: y - 2.5)]
    system = fj.System(lambda t, y, lag, _: lag, 0, 1, {"dose": 2}, 1, reset=resets)
    # y is 2 until t = 1, then rises at the rate 2, and drops by 2.5 at t = 1.25.
    assert_allclose(fj.solve(system, 2, 1e-3).ys[-1], 1.5, atol=2e-3)


@pytest.mark.slow
def test_izhikevich_at_order_one_agrees_with_scipy():
    def field(t, y):
        v, u = y
        return [0.04 * v**2 + 5 * v + 150 - u, 0.02 * (0.2 * v - u)]

    def peak(t, y):
        return y[0] - 30

    peak.terminal, t, y = True, 0, [-65, -13]
    while t < 100:
        run = integrate.solve_ivp(
            field, (t, 100), y, events=peak, rtol=1e-10, atol=1e-10
        )
        t, y = run.t[-1], [-65, run.y[1, -1] + 8]
    sol = fj.solve(fj.systems.izhikevich(order=1), 100, 1e-3)
    assert_allclose(sol.ys[-1], run.y[:, -1], atol=1e-3)


@pytest.mark.slow
def test_izhikevich_spikes_come_ever_further_apart():
    sol = fj.solve(fj.systems.izhikevich(), 1000, 0.01)
    intervals = np.diff(sol.ts[1:][np.diff(sol.ys[:, 0]) < -50])
    assert len(intervals) > 8
    assert (np.diff(intervals) > 0).all()


@pytest.mark.parametrize(
    ("reset", "message"),
    [
        (lambda: to_rest, r"Reset\(jump, when="),
        (lambda: fj.Reset(to_rest), "needs one of"),
        (lambda: fj.Reset(lambda y: y, at=1), r"jump\(t, y, args\)"),
        (lambda: fj.Reset(to_rest, when=lambda t, y, _: y > 1), "return y - 1"),
        (lambda: fj.Reset(to_rest, when=lambda t, y, _: [y, y]), "does not broadcast"),
        (lambda: fj.Reset(lambda t, y, _: [y, y], at=1), "output of jump has shape"),
        (lambda: fj.Reset(to_rest, at=[0.5, 0.501]), "smaller dt"),
        (lambda: fj.Reset(to_rest, at=np.nan), "finite times"),
    ],
)
def test_bad_reset(reset, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.solve(neuron().replace(reset=reset()), 1, 0.01)


@pytest.mark.slow
@pytest.mark.parametrize("dose", [1.0, 1.004])
def test_a_time_beside_a_dose_is_read_on_its_own_side(dose):
    ts = np.array([0.999, 1.0, 1.003, 1.004, 1.005])

    def run(time):
        return fj.solve(dosed(jnp.array([0, time]), 1), 2, 0.01, ts=ts).ys

    def exact(time):
        return 2 * np.exp(-ts) + 2 * (ts >= time) * np.exp(time - ts)

    assert_allclose(run(dose), exact(dose), atol=0.02)
    doses = np.array([dose, 1.0045] * 8)
    assert_allclose(jax.vmap(run)(doses), list(map(exact, doses)), atol=0.02)
