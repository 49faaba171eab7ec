"""Runs that fail are reported, and runs that merely look wild are not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from problems import any_of, delayed, relaxation
from scipy.special import gamma

import fracjax as fj


def result_of(system, t1, dt):
    return fj.solve(system, t1, dt, throw=False).result


def test_finite_instability_raises_with_time_and_remedy():
    system = relaxation(0.6, -10, 1.2)
    with pytest.raises(fj.SolveError, match=r"t = 0\.25.*unstable.*smaller step"):
        fj.solve(system, 5, 0.25)
    sol = fj.solve(system, 5, 0.25, throw=False)
    assert not sol.ok
    assert 1e21 < abs(sol.ys[-1]) < 1e22


@pytest.mark.slow
def test_stiff_system_fails():
    matrix = jnp.array([[-10000.6, 0, 1.2], [-0.15, -0.28, -0.2], [1, -0.5, -1.8]])
    with pytest.raises(fj.SolveError, match="smaller step"):
        fj.solve(fj.System(lambda t, y, _: matrix @ y, [1, 1, 1], 0.5), 1, 2**-7)


@pytest.mark.parametrize("order", [0.2, 0.5, 0.8, 1.0])
@pytest.mark.parametrize("steps", [3, 200])
def test_verdict_changes_at_the_edge_of_stability(order, steps):
    edge = -gamma(order + 2) / 0.1**order
    for factor in (0.3, 0.7, 0.95):
        system = relaxation(order, factor * edge)
        assert result_of(system, steps / 10, 0.1) == fj.RESULTS.successful
    for factor in (1.02, 1.3, 5):
        system = relaxation(order, factor * edge)
        assert result_of(system, steps / 10, 0.1) == fj.RESULTS.unstable


def cases(table):
    """Systems from entries (field, y0, order) of one shape, which share a program."""
    field = any_of([entry[0] for entry in table.values()])
    return {
        name: fj.System(field, y0, order, {"which": i})
        for i, (name, (_, y0, order)) in enumerate(table.items())
    }


def pair(first, second):
    return jnp.array([first, second])


SCALAR = cases(
    {
        "from zero": (lambda t, y: 1 - 21 * y, 0, 1),
        "about an offset": (lambda t, y: -16 * (y - 1e4), 1e4 + 1, 0.9),
        "stiff only late": (lambda t, y: 1 - jnp.where(t > 19.3, 90, 1) * y, 2, 0.8),
        "saturating": (lambda t, y: -50 * jnp.tanh(y), 1, 1),
        "saturating from zero": (lambda t, y: -30 * jnp.tanh(y - 1), 0, 0.9),
        "growing input": (lambda t, y: 10 * (jnp.exp(t) - y), 0, 1),
        "sliding": (lambda t, y: -jnp.sign(y), 3, 0.9),
        "switched on": (lambda t, y: (t > 7.15) - 5 * y, 0, 0.8),
        "rough input": (lambda t, y: jnp.sin(1e4 * t**2) - 2 * y, 0, 0.6),
        "at rest": (lambda t, y: 0.3 - 3 * y, 0.1, 0.8),
    }
)
PAIRS = cases(
    {
        "undamped oscillator": (lambda t, y: pair(y[1], -100 * y[0]), [1, 0], 1),
        "beside a large one": (lambda t, y: pair(-0.1, -16) * y, [1e9, 1e-3], 0.9),
        "resonance": (lambda t, y: pair(y[1], jnp.sin(2 * t) - 4 * y[0]), [0, 0], 1),
        "unequal units": (lambda t, y: pair(1e6 * y[1], -1e-6 * y[0]), [1, 0], 0.9),
    }
)


def lagged(t, y, lag, rate):
    return rate * lag


SYSTEMS = (
    SCALAR
    | PAIRS
    | {
        "damped rotation": relaxation(0.8, 9j),
        "growing spiral": relaxation(0.7, 1 + 1j),
        "growth": relaxation(0.8, 2),
        "fast growth": relaxation(1, 8),
        "growth at a small order": relaxation(0.3, 1.2),
        "through a short delay": fj.System(lagged, 1, 0.8, -30, 0, max_delay=4),
        "growth through the delay": fj.System(lagged, 1, 0.9, -1, 3, max_delay=4),
        "spreading front": fj.System(
            lambda t, y, _: 2 * jnp.diff(jnp.pad(y, 1), 2), np.eye(40)[0], 0.9
        ),
    }
)
UNSTABLE = [
    "undamped oscillator",
    "damped rotation",
    "from zero",
    "beside a large one",
    "about an offset",
    "stiff only late",
    "saturating",
    "saturating from zero",
    "through a short delay",
]


@pytest.mark.slow
@pytest.mark.parametrize("name", UNSTABLE)
def test_instability_is_noticed(name):
    assert result_of(SYSTEMS[name], 20, 0.1) == fj.RESULTS.unstable


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SYSTEMS if name not in UNSTABLE])
def test_no_false_alarm(name):
    assert result_of(SYSTEMS[name], 20, 0.1) == fj.RESULTS.successful


@pytest.mark.slow
@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (0, 1e-9), (1e4, 1), (-1, 1e6)])
@pytest.mark.parametrize("order", [0.4, 1.0])
def test_linear_verdict_ignores_units_and_offsets(origin, unit, order):
    def field(t, y, args):
        return args["rate"] * (y - args["rest"])

    for factor, expected in [(0.9, "successful"), (1.25, "unstable")]:
        args = {"rate": -factor * gamma(order + 2) / 0.1**order, "rest": origin + unit}
        assert result_of(fj.System(field, origin, order, args), 1, 0.1).name == expected


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.0, 1.0, 20.0])
@pytest.mark.parametrize(("order", "dt"), [(0.5, 1e-3), (0.8, 0.01), (1.0, 0.01)])
def test_chatter_at_a_discontinuity_is_no_failure(level, order, dt):
    def field(t, y, args):
        level, forced = args
        switch = jnp.where(y < level, 1, -1)
        return jnp.where(forced, jnp.sin(t) / 2 - jnp.sign(y - level), switch)

    for forced in 0, 1:
        assert fj.solve(fj.System(field, level, order, (level, forced)), 20, dt).ok


@pytest.mark.slow
def test_slow_growth_of_a_damped_oscillation_is_noticed():
    system = fj.System(lambda t, y, _: [y[1], -y[0] - 0.02 * y[1]], [1, 0], 1)
    assert result_of(system, 3000, 0.5) == fj.RESULTS.unstable


@pytest.mark.slow
def test_a_sound_run_makes_no_nan():
    with jax.debug_nans(True):
        assert fj.solve(delayed(), 1.01, 0.01).ok


@pytest.mark.slow
def test_non_finite_state_gives_its_time():
    system = fj.System(lambda t, y, _: jnp.sqrt(1.005 - t), 0, 0.5)
    with pytest.raises(fj.SolveError, match=r"t = 1\.01\. .*NaN.*smaller step"):
        fj.solve(system, 2, 0.01, ts=[0.5])


@pytest.mark.parametrize(("y0", "time"), [(1.0, 0.7), (0.1, 0.0)])
def test_leaving_the_region_gives_its_time(y0, time):
    system = relaxation(1, y0=y0).replace(region=lambda t, y, _: y > 0.5)
    sol = fj.solve(system, 2, 0.01, throw=False)
    assert sol.result == fj.RESULTS.left_region
    assert sol.failure_time == pytest.approx(time)


def end(rate, **options):
    return fj.solve(relaxation(rate=rate), 5, 0.25, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform",
    [
        jax.jit,
        jax.grad,
        lambda f: jax.jit(jax.grad(f)),
        lambda f: lambda rate: jax.vmap(f)(jnp.array([-1, rate])),
    ],
)
def test_failure_raises_under_transformations(transform):
    with pytest.raises(Exception, match=r"t = 0\.25.*unstable"):
        jax.block_until_ready(transform(lambda rate: end(rate).ys[-1])(-10.0))


@pytest.mark.slow
def test_batched_failures_are_reported_one_by_one():
    sols = jax.vmap(lambda rate: end(rate, throw=False))(jnp.array([-1.0, -10.0]))
    assert sols.ok.tolist() == [True, False]
    np.testing.assert_array_equal(sols.failure_time, [np.inf, 0.25])
