"""The adaptive solver."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import brusselator_field, diethelm_solution, relaxation
from problems import mittag_leffler as series
from scipy import special

import fracjax as fj
from fracjax import mittag_leffler

ORDERS = [0.1, 0.3, 0.5, 0.8, 1, 1.01, 1.3, 1.6, 1.9]
TS = np.r_[0, np.geomspace(1e-12, 1e-3, 30), np.linspace(2e-3, 1, 200)]


def mixed_field(t, y, args):
    """Uncoupled equations, each hard in a way of its own. See `mixed_solution`."""
    a, (k, q) = args["a"], args["terms"]
    made = 1 + t**a - t**2.5
    return [
        -10 * y[0],
        -1e4 * y[1],
        2 * y[2] * (a > 0.2),
        (k[:3] * t ** q[:3]).sum()
        + (1.5 * t ** (a / 2) - t**4) ** 3
        - abs(y[3]) ** 1.5,
        (k[3:] * t ** q[3:]).sum()
        + 5 * jnp.sin(made - y[4])
        + 3 * (made**3 - y[4] ** 3),
        jnp.where(t < 0.7, 1, -2) - y[5],
    ]


def mixed_system(a):
    p = np.array([8, 4 + a / 2, a, a, 2.5])
    k = [1, -3, 9 / 4, 1, -1] * special.gamma(p + 1) / special.gamma(p + 1 - a)
    args = {"a": a, "terms": (k, p - a)}
    return fj.System(mixed_field, [1, 1, 1, 0, 1, 0], a, args, dy0=[2, 0, 0, 0, 0, 0])


def mixed_solution(t, a):
    def E(z, beta=1.0):
        return np.asarray(mittag_leffler(z, a, beta))

    return np.transpose(
        [
            E(-10 * t**a) + (a > 1) * 2 * t * E(-10 * t**a, 2.0),
            E(-1e4 * t**a),
            E(2 * t**a * (a > 0.2)),
            diethelm_solution(t, a),
            1 + t**a - t**2.5,
            3 * E(-(np.maximum(t - 0.7, 0) ** a)) - E(-(t**a)) - 2,
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize("declared", [0.7, 2.0], ids=["known jump", "unknown jump"])
@pytest.mark.parametrize("order", ORDERS)
def test_error_is_within_ten_tolerances_at_all_times(order, declared):
    exact = mixed_solution(TS, order)
    for tolerance in (1e-4, 1e-6, 1e-8, 1e-10):
        solver = fj.Collocation(tolerance, tolerance, jump_ts=[declared])
        sol = fj.solve(mixed_system(order), 1, solver=solver, ts=TS)
        assert_allclose(sol.ys, exact, rtol=10 * tolerance, atol=10 * tolerance)


def test_it_is_the_default_without_dt():
    sol = fj.solve(relaxation(0.6), 1)
    assert_allclose(sol.ts, np.linspace(0, 1, 1001), rtol=0, atol=0)
    assert sol.ys[0] == 1
    assert_allclose(sol.ys[-1], 0.4133273409431063, rtol=1e-10)
    assert_allclose(fj.solve(relaxation(0.8, -10), 5).ys[-1], 0.00622492298674536, 1e-9)
    assert isinstance(fj.Collocation(), diffrax.AbstractAdaptiveSolver)


@pytest.mark.parametrize("size", [1e-15, 1, 1e15])
@pytest.mark.parametrize(("t0", "span"), [(0, 1e-9), (1840.89, 22), (-5, 1e9)])
def test_defaults_do_not_depend_on_units(size, t0, span):
    sol = fj.solve(relaxation(0.5, -(span**-0.5), size), t0 + span, t0=t0)
    assert_allclose(
        sol.ys / size, special.erfcx(np.sqrt(np.linspace(0, 1, 1001))), 1e-8
    )


@pytest.mark.slow
def test_new_values_do_not_compile_again(compilations):
    fj.solve(relaxation(0.6), 1, solver=fj.Collocation(1e-7, 1e-9))
    compilations.clear()
    fj.solve(relaxation(1.4, -3), 7, solver=fj.Collocation(1e-8, 1e-8))
    assert not compilations


@pytest.mark.slow
def test_brusselator():
    system = fj.System(brusselator_field, [1.2, 2.8], [0.8, 0.7])
    sol = fj.solve(system, 100)
    assert_allclose(sol.ys[-1], [1.7065021722, 1.9404140580], rtol=0, atol=2e-10)
    sol = fj.solve(system.replace(order=[0.7, 0.7]), 5)
    assert_allclose(sol.ys[-1], [0.8904632063, 3.3266035327], rtol=0, atol=2e-10)


@pytest.mark.slow
def test_stiff_pair():
    system = fj.System(lambda t, y, _: [-50 * y[0], -49 * y[0] - y[1]], [2, 3], 0.5)
    ts = [20, 0, 1e-6, 3, 3]
    first = 2 * special.erfcx(50 * np.sqrt(ts))
    exact = np.stack([first, first + special.erfcx(np.sqrt(ts))], 1)
    assert_allclose(fj.solve(system, 20, ts=ts).ys, exact, rtol=1e-9)


@pytest.mark.slow
def test_order_of_convergence_with_a_fixed_longest_step():
    """For a smooth field, the error within a step falls as its 8 + α power."""
    ts = np.linspace(0, 1, 2001)
    system = fj.System(lambda t, y, _: jnp.cos(40 * t), 0.0, 0.5)
    exact = ts**0.5 * mittag_leffler(-((40 * ts) ** 2), 2, 1.5)

    def error(dtmax):
        solver = fj.Collocation(1e-12, 1, dtmax=dtmax)
        return abs(fj.solve(system, 1, solver=solver, ts=ts).ys - exact)[1000:].max()

    assert np.log2(error(1 / 32) / error(1 / 64)) == pytest.approx(8.5, abs=0.4)


@pytest.mark.slow
def test_papers_systems():
    sol = fj.solve(fj.systems.cancer(), 50, ts=[10, 50])
    expected = [
        [0.048950205, 0.618036419, 0.183458240],
        [0.031376806, 0.837579025, 0.071437556],
    ]
    assert_allclose(sol.ys, expected, rtol=0, atol=1e-9)


@pytest.mark.slow
def test_complex_pytree_state_with_an_order_for_each_part():
    system = fj.System(
        lambda t, y, _: {"a": (1j - 0.3) * y["a"], "b": -y["b"]},
        {"a": 1.0, "b": 2.0},
        {"a": 0.9, "b": 1.5},
    )
    sol = fj.solve(system, 3)
    assert_allclose(
        sol.ys["a"], mittag_leffler((1j - 0.3) * sol.ts**0.9, 0.9), atol=1e-9
    )
    assert_allclose(sol.ys["b"], 2 * mittag_leffler(-(sol.ts**1.5), 1.5), atol=1e-9)


@pytest.mark.slow
def test_field_that_is_infinite_at_the_start():
    sol = fj.solve(fj.System(lambda t, y, _: t**-0.5, 0.0, 0.8), 1)
    exact = special.gamma(0.5) / special.gamma(1.3) * sol.ts**0.3
    assert_allclose(sol.ys, exact, rtol=1e-8)


@pytest.mark.slow
def test_many_stiff_components_with_different_orders():
    rng = np.random.default_rng(0)
    mixing = np.eye(24) + 0.05 * rng.normal(size=(24, 24))
    rates, order = np.geomspace(0.1, 1e6, 24), np.linspace(0.2, 1.7, 24)
    factors = 2 / special.gamma(3 - order)

    def field(t, y, k):
        return (
            factors * t ** (2 - order)
            - rates * (mixing @ (y - t**2))
            + k * rates * t**2
        )

    def end(k):
        return fj.solve(fj.System(field, np.zeros(24), order, k), 1, ts=[1]).ys[0]

    assert_allclose(end(0.0), 1, rtol=1e-8)
    slope = (end(1e-2) - end(-1e-2)).sum() / 2e-2
    assert_allclose(jax.grad(lambda k: end(k).sum())(0.0), slope, rtol=1e-6)


@pytest.mark.slow
def test_gradient_in_the_order_under_jit_and_vmap():
    def end(order):
        return fj.solve(relaxation(order), 1).ys[-1]

    above = (series(-1, 1.4 + 1e-5) - series(-1, 1.4 - 1e-5)).real / 2e-5
    slopes = jax.jit(jax.vmap(jax.grad(end)))(jnp.array([0.6, 1, 1.4]))
    assert_allclose(slopes, [-0.14053398279353, -0.06505432440651, above], atol=1e-10)


def pulse_response(x, adjoint=None):
    width, rate, y0, order = x
    system = fj.System(lambda t, y, _: (t < width) - rate * y, y0, order)
    return fj.solve(
        system, 2, solver=fj.Collocation(jump_ts=width, adjoint=adjoint)
    ).ys[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "adjoint"),
    [(jax.grad, None), (jax.jacfwd, diffrax.ForwardMode())],
)
def test_derivatives_in_a_jump_time_and_in_closed_over_values(mode, adjoint):
    def exact(x):
        width, rate, y0, order = x
        late, whole = mittag_leffler(-rate * jnp.array([2 - width, 2]) ** order, order)
        return y0 * whole + (late - whole) / rate

    x = jnp.array([0.7, 1.3, 0.0, 0.6])
    assert_allclose(mode(pulse_response)(x, adjoint), jax.jacfwd(exact)(x), atol=1e-8)


@pytest.mark.slow
def test_derivatives_of_a_state_at_rest():
    def end(x):
        def field(t, y, _):
            return [y[1], -y[0], x[1] * jnp.sin(5 * t) - y[2]]

        return fj.solve(fj.System(field, [x[0], 0, 0], 1), 500, ts=[500]).ys[0]

    forced = (np.sin(2500) - 5 * np.cos(2500)) / 26
    exact = [[np.cos(500), 0], [-np.sin(500), 0], [0, forced]]
    assert_allclose(jax.jacfwd(end)(jnp.zeros(2)), exact, atol=1e-6)


@pytest.mark.slow
def test_jumps_in_float32_at_small_orders():
    ts = np.linspace(0, 10, 1001)
    for order in (0.1, 0.2, 0.3, 0.5):
        on, off = (
            mittag_leffler(-(np.maximum(ts - t, 0) ** order), order)
            for t in (6.505, 8.005)
        )
        with jax.enable_x64(False):
            pulse = fj.Signal([0, 6.505, 8.005], [0, 1, 0], "hold")
            single = np.asarray(fj.solve(fj.System(pulsed, 0.0, order, pulse), 10).ys)
        assert_allclose(single, off - on, atol=1e-4)


@pytest.mark.slow
def test_short_pulses_are_seen_without_being_declared():
    def field(t, y, _):
        return [100.0 * (t % 1 < 0.01) - y[0], -50 * y[1] * ((t > 30.2) & (t < 30.202))]

    def rise(t):
        return 1 - mittag_leffler(-(t**0.8), 0.8)

    since = 47.5 - np.arange(48)
    exact = 100 * np.sum(rise(since) - rise(since - 0.01)), np.exp(-0.1)
    found = fj.solve(fj.System(field, [0, 1], [0.8, 1]), 47.5).ys[-1]
    assert_allclose(found, exact, rtol=1e-6)


@pytest.mark.slow
def test_a_pulse_is_seen_where_it_has_no_effect_yet():
    def total(height):
        def field(t, y, _):
            return [1, height * ((t > 5) & (t < 5.00001)) * jnp.maximum(y[0] - 2, 0)]

        return fj.solve(fj.System(field, [0, 0], 1), 10).ys[-1, 1]

    assert_allclose(jax.jacfwd(total)(0.0), 3.000005e-5, rtol=1e-7)


@pytest.mark.slow
def test_more_pulses_than_are_listed():
    system = fj.System(lambda t, y, _: 100.0 * (t % 1 < 0.01), 0, 1)
    assert_allclose(fj.solve(system, 600).ys[-1], 600, rtol=1e-5)


@pytest.mark.slow
def test_other_ways_to_write_a_pulse():
    def field(t, y, _):
        triangle = 100 * jnp.maximum(0, 1 - abs(t - 5.1) / 0.01)
        in_a_branch = jax.lax.cond(
            y[1] > -1, lambda: 50.0 * (abs(t - 2.3) < 0.01), lambda: y[1]
        )
        return [triangle, in_a_branch]

    assert_allclose(fj.solve(fj.System(field, [0, 0], 1), 10).ys[-1], 1, rtol=1e-8)


@pytest.mark.slow
def test_derivatives_in_switches_that_are_not_declared():
    def field(t, y, x):
        period, width, lag, speed = x
        return [t * ((t - lag) % period < width), 1.0 * (jnp.sin(speed * t) > 0)]

    def exact(x):
        period, width, lag, speed = x
        doses = width * (10 * period + 5 * lag + 2.5 * width)
        return jnp.array([doses, 2 * np.pi / speed])

    x = jnp.array([2, 0.3, 0.73, 1.1])
    found = jax.jacrev(lambda x: fj.solve(fj.System(field, [0, 0], 1, x), 9.5).ys[-1])
    assert_allclose(found(x), jax.jacfwd(exact)(x), atol=1e-8)


@pytest.mark.slow
def test_derivatives_in_switches_at_the_samples_of_a_signal():
    squares = fj.Signal(np.arange(11), np.arange(11) ** 2, "hold")

    def end(lag):
        def field(t, y, squares):
            return [squares(t - lag), (1 + 0 * squares(t)) * (t > 4 * lag)]

        return fj.solve(fj.System(field, [0, 0], 1, squares), 9.5).ys[-1]

    # Each step of the squares comes later, and they add up to the last one reached.
    assert_allclose(jax.jacfwd(end)(0.25), [-81, -4], rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"dt": 0.001, "solver": fj.Trapezoid()}])
def test_an_infinite_slope_in_time_spoils_no_other_derivative(options):
    def end(height):
        system = fj.System(lambda t, y, _: height * jnp.maximum(t - 2, 0) ** 0.5, 0, 1)
        return fj.solve(system, 3, **options).ys[-1]

    assert_allclose(jax.jacfwd(end)(1.0), 2 / 3, rtol=1e-4)


def pulsed(t, y, pulse):
    return pulse(t) - y


@pytest.mark.slow
def test_progress_meter(capsys):
    solver = fj.Collocation(progress_meter=diffrax.TextProgressMeter())
    fj.solve(relaxation(), 1, solver=solver)
    jax.effects_barrier()
    assert "100.00%" in capsys.readouterr().out


@pytest.mark.slow
def test_blow_up_is_reported_and_the_run_up_to_it_is_kept():
    system = fj.System(lambda t, y, _: y**2, 1.0, 1)
    with pytest.raises(fj.SolveError, match=r"t = 1\. .*blows up"):
        fj.solve(system, 2)
    sol = fj.solve(system, 2, throw=False)
    assert_allclose(sol.ys[:490], 1 / (1 - sol.ts[:490]), rtol=1e-7)
    assert jnp.isnan(sol.ys[501:]).all()


@pytest.mark.slow
def test_newton_failure_shrinks_the_step():
    """The state falls to the edge of the field's domain, which long steps cross."""
    system = fj.System(
        lambda t, y, _: -y * (1 + 0 * jnp.log(y)) ** 2 - y * jnp.sqrt(y), 1.0, 1
    )
    solver = fj.Collocation(1e-3, 1e-6, dtmax=100)
    sol = fj.solve(system, 12, solver=solver)
    assert_allclose(sol.ys, (2 * np.exp(sol.ts / 2) - 1) ** -2, rtol=1e-2, atol=1e-5)


@pytest.mark.slow
def test_running_out_of_steps():
    with pytest.raises(fj.SolveError, match="ran out of steps.*max_steps"):
        fj.solve(relaxation(), 1, solver=fj.Collocation(max_steps=5))


@pytest.mark.slow
def test_leaving_the_region():
    system = relaxation(1).replace(region=lambda t, y, _: y > 0.5)
    sol = fj.solve(system, 1, throw=False)
    assert sol.result == fj.RESULTS.left_region
    assert 0 <= sol.failure_time - np.log(2) < 0.01


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rtol": 1e-17, "atol": 1e-17}, "below the precision of float64"),
        ({"rtol": 0}, "below the precision"),
        ({"atol": -1}, "above zero"),
        ({"dtmax": 0}, "dtmax is 0"),
        ({"max_steps": 0}, "max_steps is 0"),
        ({"rtol": "tight"}, "rtol must be one finite"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        fj.solve(relaxation(), 1, solver=fj.Collocation(**settings))


@pytest.mark.slow
def test_float32():
    ts = np.linspace(0, 10, 1001)
    exact = [mittag_leffler(-(ts**order), order) for order in ORDERS]
    with jax.enable_x64(False):
        single = [np.asarray(fj.solve(relaxation(order), 10).ys) for order in ORDERS]
        with pytest.raises(ValueError, match="precision of float32.*jax_enable_x64"):
            fj.solve(relaxation(), 1, solver=fj.Collocation(1e-10, 1e-10))
    assert single[0].dtype == np.float32
    assert_allclose(single, exact, rtol=0, atol=1e-5)


def relaxed(x, solve=True):
    order, rate = x
    if not solve:
        return mittag_leffler(-rate, order) ** 2
    return fj.solve(fj.systems.relaxation(order=order, rate=rate), 1).ys[-1] ** 2


@pytest.mark.slow
def test_the_hessian_in_an_order_a_rate_and_the_time_of_a_switch():
    def field(t, y, x):
        return [-x[1] * y[0], 1.0 * (jnp.sin(x[2] * t) > 0)]

    def end(x):
        y = fj.solve(fj.System(field, [1, 0], [x[0], 1], x), 1).ys[-1]
        return y[0] ** 2 + y[1]

    def exact(x):
        return series(-x[1], x[0]).real ** 2 + np.pi / x[2]

    def mixed(a, b):
        return exact(x + a + b) - exact(x + a - b) - exact(x - a + b) + exact(x - a - b)

    x, h = np.array([0.7, 1.3, 5.0]), 1e-4
    expected = [
        [mixed(a, b) / (4 * h**2) for a in h * np.eye(3)] for b in h * np.eye(3)
    ]
    assert_allclose(jax.hessian(end)(x), expected, atol=1e-7)


@pytest.mark.slow
def test_a_batch_has_the_gradients_of_its_members():
    xs = jnp.array([[0.4, 0.5], [0.7, 1.3], [1.0, 20.0]])
    exact = jax.vmap(lambda x: jax.grad(relaxed)(x, False))(xs)
    together = jax.grad(lambda xs: jax.vmap(relaxed)(xs).sum())
    assert_allclose(together(xs), exact, atol=1e-7)
