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

pytestmark = pytest.mark.slow


def scalar(f, y0=1.0):
    return fj.System(lambda t, y, _: f(t, y), y0, 1)


def jerk(t, y, _):
    return [y[1], y[2], -0.5 * y[2] - y[1] - y[0] + jnp.sign(y[0])]


def stepped(t, y, edge):
    return 2 * jnp.sin(t) - y + 0.05 * (y > edge)


def relay(t, y, lag, _):
    return -y - jnp.sign(lag)


JUMPING = {
    "crossed": fj.System(jerk, [0, 1, 0], 1),
    "sliding": scalar(lambda t, y: -jnp.sign(y), 0.503),
    "resting on it": scalar(lambda t, y: jnp.sign(y) - y, 0),
    "moving": scalar(lambda t, y: 1e-4 * (jnp.sin(t) > y), 0.3),
    "wrapped": scalar(lambda t, y: 1.5 - y % 1, 0),
    "delayed": fj.System(relay, 0.1, 0.9, delay=1),
}
# Each has the largest exponent −1.
FOLLOWED = {
    "kink": fj.System(
        lambda t, y, _: [jnp.sin(t) - y[0], jnp.where(y[0] > 0, y[0], 0) - 2 * y[1]],
        [1, 1],
        1,
    ),
    "jump in time": scalar(lambda t, y: jnp.sign(jnp.sin(3 * t)) - y + (y > 9)),
    "met only early": scalar(lambda t, y: 2 * jnp.sign(y) - y + 5, -1),
}


@pytest.mark.parametrize("name", JUMPING)
def test_an_exponent_across_a_jump_is_refused(name):
    with pytest.raises(fj.SolveError, match="jump of f.*tanh"):
        fj.lyapunov(JUMPING[name], 100, 0.01)


@pytest.mark.parametrize("name", FOLLOWED)
def test_other_switches_keep_their_exponent(name):
    assert_allclose(fj.lyapunov(FOLLOWED[name], 100, 0.01).exponents, [-1], atol=1e-3)


@pytest.mark.parametrize("x64", [True, False])
def test_a_sweep_refuses_just_the_members_that_meet_the_jump(x64):
    with jax.enable_x64(x64), pytest.warns(fj.SweepWarning, match="1 of 2.*jump of f"):
        grid = fj.sweep(
            fj.System(stepped, 0, 1, 0),
            {"args": [0.5, 1.6]},  # The orbit's amplitude is √2.
            100,
            0.01,
            measure=[Lyapunov(), Final()],
        )
    assert_allclose(grid.values[0].exponents[:, 0], [np.nan, -1], atol=1e-3)
    assert np.isfinite(grid.values[1]).all()


def test_chaos_is_not_judged_across_a_jump():
    with pytest.raises(fj.SolveError, match="jump of f"):
        fj.classify(JUMPING["crossed"], 500, 0.01)


def test_a_cycle_across_a_jump_is_told_without_an_exponent():
    # It rises to 1 − 1/e and falls to the opposite, over and over.
    found = fj.classify(JUMPING["delayed"].replace(order=1), 200, 0.005)
    assert (found.kind, found.period) == ("periodic", 1)
    assert np.isnan(found.exponent)


@pytest.mark.parametrize("x64", [True, False])
def test_chuas_diode_may_be_written_with_comparisons(x64):
    def circuit(t, y, args):
        inner = jnp.where(abs(y[0]) < 1, y[0], jnp.sign(y[0]))
        diode = args["m1"] * y[0] + (args["m0"] - args["m1"]) * inner
        last = -args["a2"] * y[1] - args["a3"] * y[2]
        return [args["a1"] * (y[1] - y[0] - diode), y[0] - y[1] + y[2], last]

    with jax.enable_x64(x64):
        clipped = fj.systems.chua(disturbances=False)
        expected, found = (
            fj.lyapunov(system, 2000, 0.01)
            for system in (clipped, clipped.replace(f=circuit))
        )
    assert_allclose(found.exponents, expected.exponents, atol=5 * expected.error[0])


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


def test_stability_is_refused_at_the_jump_alone():
    system = scalar(lambda t, y: jnp.sign(y) - y)
    assert_allclose(fj.stability(system, 1).roots, [-1])
    for jumping in (system, JUMPING["delayed"]):
        with pytest.raises(ValueError, match="jumps at point"):
            fj.stability(jumping, 0)
    assert fj.stability(scalar(lambda t, y: jnp.where(y > 0, -y, -2 * y)), 0).stable
