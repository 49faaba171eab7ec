"""Fields that jump with the state are refused where autodiff would miss the jump."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax._memory.grid import fresh_grid
from fracjax._simulate.crossings import field_may_jump
from fracjax._simulate.problem import Problem
from fracjax.measures import Final, Lyapunov

CHUA = fj.systems.chua(disturbances=False)


def scalar(f, y0=1.0):
    return fj.System(lambda t, y, _: f(t, y), y0, 1)


def jerk(t, y):
    return [y[1], y[2], -0.5 * y[2] - y[1] - y[0] + jnp.sign(y[0])]


def kinked(t, y):
    return [jnp.sin(t) - y[0], jnp.where(y[0] > 0, y[0], 0) - 2 * y[1], -3 * y[2]]


def compared_diode(t, y):
    args = CHUA.args
    inner = jnp.where(abs(y[0]) < 1, y[0], jnp.sign(y[0]))
    diode = args["m1"] * y[0] + (args["m0"] - args["m1"]) * inner
    last = -args["a2"] * y[1] - args["a3"] * y[2]
    return [args["a1"] * (y[1] - y[0] - diode), y[0] - y[1] + y[2], last]


def first(f):
    """A field of the first component, beside two that stay at zero."""
    return lambda t, y: [f(t, y[0]), -2 * y[1], -3 * y[2]]


# Each field with its start.
JUMPING = {
    "crossed": (jerk, [0, 1, 0]),
    "sliding": (first(lambda t, y: -jnp.sign(y)), [0.503, 0, 0]),
    "resting on it": (first(lambda t, y: jnp.sign(y) - y), [0, 0, 0]),
    "moving": (first(lambda t, y: 1e-4 * (jnp.sin(t) > y)), [0.3, 0, 0]),
    "wrapped": (first(lambda t, y: 1.5 - y % 1), [0, 0, 0]),
    # The amplitude of this orbit, and of the one that passes below, is √2.
    "small": (first(lambda t, y: 2 * jnp.sin(t) - y + 0.05 * (y > 0.5)), [0, 0, 0]),
}
# Each has the largest exponent −1.
FOLLOWED = {
    "kink": (kinked, [1, 1, 0]),
    "jump in time": (
        first(lambda t, y: jnp.sign(jnp.sin(3 * t)) - y + (y > 9)),
        [1, 0, 0],
    ),
    "met only early": (first(lambda t, y: 2 * jnp.sign(y) - y + 5), [-1, 0, 0]),
    "passed below": (
        first(lambda t, y: 2 * jnp.sin(t) - y + 0.05 * (y > 1.6)),
        [0, 0, 0],
    ),
}
DIODES = {
    "compared": (compared_diode, CHUA.y0),
    "clipped": (lambda t, y: list(CHUA.f(t, y, CHUA.args)), CHUA.y0),
}
CASES = JUMPING | FOLLOWED | DIODES
RELAY = fj.System(lambda t, y, lag, _: -y - jnp.sign(lag), 0.1, 0.9, delay=1)


def any_field(t, y, which):
    """All the cases in one field, so that they share a program."""
    fields = jnp.array([f(t, y) for f, _ in CASES.values()])
    return fields[which.astype(int)]


def exponents(name):
    system = fj.System(any_field, CASES[name][1], 1, list(CASES).index(name))
    return fj.lyapunov(system, 100, 0.01).exponents


@pytest.mark.parametrize("name", [*JUMPING, *FOLLOWED, "compared"])
def test_a_field_with_a_switch_on_the_state_is_watched(name):
    f, y0 = CASES[name]
    system = fj.System(lambda t, y, _: f(t, y), y0, 1)
    assert field_may_jump(Problem(system), fresh_grid(0, 1, 0.1, None))


@pytest.mark.slow
@pytest.mark.parametrize("name", JUMPING)
def test_an_exponent_across_a_jump_is_refused(name):
    with pytest.raises(fj.SolveError, match="jump of f.*tanh"):
        exponents(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLLOWED)
def test_other_switches_keep_their_exponent(name):
    assert_allclose(exponents(name), [-1], atol=1e-3)


@pytest.mark.slow
def test_chuas_diode_may_be_written_with_comparisons():
    assert_allclose(exponents("compared"), exponents("clipped"), atol=1e-6)


def stepped_or_diode(t, y, which):
    names = "small", "passed below", *DIODES
    return jnp.array([CASES[name][0](t, y) for name in names])[which.astype(int)]


@pytest.mark.slow
def test_a_sweep_in_float32_refuses_just_the_members_that_meet_the_jump():
    def sweep(y0, order, fields, t1):
        system, measure = (
            fj.System(stepped_or_diode, y0, order, 0),
            [Lyapunov(), Final()],
        )
        return fj.sweep(system, {"args": fields}, t1, t1 / 40_000, measure=measure)

    with jax.enable_x64(False):
        with pytest.warns(fj.SweepWarning, match="1 of 2.*jump of f"):
            rate, end = sweep([0, 0, 0], [1, 1, 1], [0, 1], 400).values
        diodes, _ = sweep(CHUA.y0, CHUA.order, [2, 3], 400).values
    assert_allclose(rate.exponents[:, 0], [np.nan, -1], atol=1e-3)
    assert np.isfinite(end).all()
    assert_allclose(*diodes.exponents, atol=5 * diodes.error[1, 0], equal_nan=False)


def jerk_or_relay(t, y, lag, is_relay):
    relay = first(lambda t, y: -y - jnp.sign(lag[0]))
    return jnp.where(is_relay > 0, jnp.stack(relay(t, y)), jnp.stack(jerk(t, y)))


def classify(y0, is_relay):
    return fj.classify(fj.System(jerk_or_relay, y0, 1, is_relay, delay=1), 200, 0.005)


@pytest.mark.slow
def test_chaos_is_not_judged_across_a_jump():
    with pytest.raises(fj.SolveError, match="jump of f"):
        classify([0, 1, 0], 0)


@pytest.mark.slow
def test_a_cycle_across_a_delayed_jump_is_told_without_an_exponent():
    # It rises to 1 − 1/e and falls to the opposite, over and over.
    found = classify([0.1, 0, 0], 1)
    assert (found.kind, found.period) == ("periodic", 1)
    assert np.isnan(found.exponent)


@pytest.mark.parametrize(
    "system",
    [
        fj.systems.chua(),
        fj.systems.hopfield(),
        scalar(lambda t, y: jnp.where(t > 1, jnp.clip(y, 0, 1), abs(y))),
    ],
)
def test_a_field_with_no_switch_on_the_state_is_not_watched(system):
    grid = fresh_grid(0, 1, 0.1, system.max_delay)
    assert not field_may_jump(Problem(system), grid)


@pytest.mark.slow
def test_stability_is_refused_at_the_jump_alone():
    system = scalar(lambda t, y: jnp.sign(y) - y)
    assert_allclose(fj.stability(system, 1).roots, [-1])
    for jumping in (system, RELAY):
        with pytest.raises(ValueError, match="jumps at point"):
            fj.stability(jumping, 0)
    assert fj.stability(scalar(lambda t, y: jnp.where(y > 0, -y, -2 * y)), 0).stable
