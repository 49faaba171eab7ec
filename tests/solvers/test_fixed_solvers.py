"""Trapezoid, GrunwaldLetnikov and L1, and every fixed-step method above order 1."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import (
    any_of,
    cubic_field,
    delayed,
    delayed_solution,
    diethelm_field,
    measured_order,
    mittag_leffler,
    relaxation,
    textbook_pece,
)
from scipy import special

import fracjax as fj

pytestmark = pytest.mark.slow

PECE, TRAPEZOID, GL, L1 = fj.PECE(), fj.Trapezoid(), fj.GrunwaldLetnikov(), fj.L1()
every_solver = pytest.mark.parametrize("solver", [PECE, TRAPEZOID, GL, L1], ids=repr)

STIFF = np.array([[-10000.6, 0, 1.2], [-0.15, -0.28, -0.2], [1, -0.5, -1.8]])
POWERS = np.array([0.5, 1, 1.5, 2, 2.5])
AMOUNTS = np.array([[0.5, 0.8, 0, 0, 0], [0, 0, 1, 0, 1], [0, 0, 0, 1, 1]])


def stiff_solution(t):
    return 1 + AMOUNTS @ t**POWERS


def stiff_field(t, y, args):
    factors = special.gamma(POWERS + 1) / special.gamma(POWERS + 0.5)
    return STIFF @ (y - stiff_solution(t)) + AMOUNTS @ (factors * t ** (POWERS - 0.5))


@pytest.mark.parametrize(
    ("dt", "linear", "stiff"),
    [
        (2**-5, 0.0318715216252, 0.00111546755612),
        (2**-7, 0.00565080489031, 0.000141576001652),
    ],
)
def test_trapezoid_errors_match_garrappa(dt, linear, stiff):
    sol = fj.solve(relaxation(0.8, -10), 5, dt, solver=TRAPEZOID)
    exact = fj.mittag_leffler(-10 * sol.ts**0.8, 0.8)
    assert_allclose(np.linalg.norm(sol.ys - exact), linear, rtol=1e-9)
    system = fj.System(stiff_field, np.ones(3), 0.5)
    sol = fj.solve(system, 1, dt, solver=TRAPEZOID)
    errors = sol.ys - jax.vmap(stiff_solution)(sol.ts)
    assert_allclose(np.linalg.norm(errors, 2), stiff, rtol=1e-6)
    assert not fj.solve(system, 1, dt, throw=False).ok


@pytest.mark.parametrize(
    ("steps", "error"), [(10, -5.53e-3), (20, -1.59e-3), (40, -4.33e-4)]
)
def test_pece_errors_above_order_one_match_diethelm(steps, error):
    sol = fj.solve(fj.System(diethelm_field, 0, 1.25, 1.25), 1, 1 / steps)
    assert f"{0.25 - sol.ys[-1]:.2e}" == f"{error:.2e}"


def test_pece_on_both_sides_of_one_matches_the_textbook_sums():
    order, dy0 = np.array([0.4, 1, 1 + 1e-9, 1.3, 1.95]), np.arange(5.0) - 1

    def field(xp):
        return lambda t, y, _: xp.roll(xp.tanh(y), 1) / 4 - y + xp.cos(t)

    sol = fj.solve(fj.System(field(jnp), np.ones(5), order, dy0=dy0), 10.03, 0.01)
    expected = textbook_pece(field(np), np.ones(5), order, 10.03, 1003, dy0=dy0)
    assert_allclose(sol.ys, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("order", [0.3, 0.97, 1, 1.6])
def test_grunwald_letnikov_matches_its_direct_sums(order):
    h, ys = 0.01, np.zeros(301)
    weights = np.cumprod(1 - (order + 1) / np.arange(1, 301))
    for n in range(1, 301):
        ys[n] = -(h**order) * (2 + ys[n - 1]) - weights[:n] @ ys[n - 1 :: -1]
    sol = fj.solve(relaxation(order, y0=2), 3, h, solver=GL)
    assert_allclose(sol.ys, 2 + ys, rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    ("solver", "rates"),
    [
        (PECE, {1.2: 2, 1.9: 2}),
        (TRAPEZOID, {0.3: 2, 0.8: 2, 1: 2, 1.3: 2}),
        (GL, {0.3: 1, 0.8: 1, 1: 1, 1.5: 1}),
        (L1, {0.3: 1.7, 0.8: 1.2, 1: 1, 1.5: 1}),
    ],
    ids=repr,
)
def test_order_of_convergence(solver, rates):
    for order, rate in rates.items():
        system = fj.System(cubic_field, 0.0, order, order)
        assert measured_order(system, 1, solver) == pytest.approx(rate, abs=0.1)


@every_solver
def test_derivatives_in_the_order_pass_through_one(solver):
    def end(order):
        return fj.solve(relaxation(order), 1, 1e-4, solver=solver).ys[-1]

    orders = [0.6, 1.0, 1 + 1e-9, 1.4]
    exact = [
        (mittag_leffler(-1, a + 1e-5) - mittag_leffler(-1, a - 1e-5)).real / 2e-5
        for a in orders
    ]
    reverse = [jax.grad(end)(order) for order in orders]
    assert_allclose(reverse, exact, atol=1e-3 if solver in (GL, L1) else 1e-6)
    assert_allclose(jax.jacfwd(end)(1.4), reverse[-1], rtol=1e-9)


@pytest.mark.parametrize(
    ("solver", "error"), [(TRAPEZOID, 1e-6), (GL, 1e-3), (L1, 1e-3)]
)
def test_delays(solver, error):
    sol = fj.solve(delayed(), 4, 5e-4, solver=solver)
    assert abs(sol.ys[-1] - delayed_solution(4, 0.8, 1)) < error


def test_implicit_derivatives_of_a_stiff_nonlinear_run_are_exact_to_second_order():
    def end(k):
        system = fj.System(lambda t, y, k: jnp.cos(t) - k * 1e3 * y**3, 1.0, 0.6, k)
        return fj.solve(system, 1, 0.05, solver=TRAPEZOID).ys[-1]

    low, middle, high = (end(1 + 1e-3 * i) for i in (-1, 0, 1))
    assert_allclose(jax.grad(end)(1.0), (high - low) / 2e-3, rtol=1e-5)
    assert_allclose(jax.hessian(end)(1.0), (high - 2 * middle + low) / 1e-6, rtol=1e-3)


AWKWARD = any_of(
    [
        lambda t, y: 1 - jnp.sqrt(y),
        lambda t, y: -300 * jnp.tanh(y),
        lambda t, y: 1e-15 - y,
    ]
)


@pytest.mark.parametrize(
    ("field", "y0", "which"),
    [
        (lambda t, y, _: 1j * abs(y) ** 2 * y - y.conj(), 1.0, 0),
        (AWKWARD, 0.0, 0),
        (AWKWARD, 3.0, 1),
        (AWKWARD, 0.0, 2),
        (lambda t, y, _: [-1e3 * y[1], 1e3 * y[0], 0 * y[2]], [1, 0, 0], 0),
    ],
    ids=["not analytic", "infinite slope", "needs damping", "tiny", "needs pivots"],
)
def test_newton_solves_awkward_fields(field, y0, which):
    system = fj.System(field, y0, 0.7, {"which": which})
    expected = fj.solve(system, 1).ys[-1]
    actual = fj.solve(system, 1, 0.02, solver=L1).ys[-1]
    assert_allclose(actual, expected, rtol=0, atol=0.03 * abs(expected).max())


def test_diffusion_with_500_components():
    system = fj.systems.diffusion(points=500)
    rate = (2 * 501 * np.sin(np.pi / 1002)) ** 2
    exact = system.y0 * fj.mittag_leffler(-rate, 0.8)
    assert_allclose(
        fj.solve(system, 1, 1e-3, solver=TRAPEZOID).ys[-1], exact, atol=2e-7
    )


def test_non_convergence_is_reported():
    solver = TRAPEZOID  # L1 takes the same step.
    system = fj.System(lambda t, y, k: k * y**2, 1.0, 1, 1.0)
    with pytest.raises(fj.SolveError, match=r"t = 0\.9.*Newton.*smaller step"):
        fj.solve(system, 2, 0.01, solver=solver)
    with pytest.warns(fj.SweepWarning, match="1 of 2"):
        grid = fj.sweep(system, {"args": [-1, 1]}, 2, 0.01, solver=solver)
    assert list(grid.result) == [fj.RESULTS.successful, fj.RESULTS.not_converged]
    assert_allclose(grid.values[0], 1 / 3, atol=3e-3)


@pytest.mark.parametrize(
    ("solver", "order", "stable", "unstable"),
    [
        (GL, 0.6, 0.6, 1.1),
        (GL, 1.5, 0.5, 1.5),
        (TRAPEZOID, 1.7, 1, 30),
        (PECE, 1.5, 0.3, 3),
    ],
)
def test_steps_beyond_the_edge_of_stability_are_reported(
    solver, order, stable, unstable
):
    def run(share):
        system = relaxation(order, -share * 20**order)
        return fj.solve(system, 10, 0.1, solver=solver, throw=False)

    assert run(stable).ok
    assert run(unstable).result == fj.RESULTS.unstable


@pytest.mark.parametrize(("order", "dt"), [(1, 0.01), (1, 0.02), (0.99, 0.05)])
def test_ringing_that_dies_away_is_no_failure(order, dt):
    def heated(t, y, _):
        return jnp.diff(jnp.concatenate([jnp.ones(1), y, jnp.zeros(1)]), 2) * 51**2

    sol = fj.solve(
        fj.System(heated, np.zeros(50), order), 5000 * dt, dt, solver=TRAPEZOID
    )
    assert_allclose(sol.ys[-1], np.linspace(1, 0, 52)[1:-1], atol=1e-3)


def test_white_noise_at_a_small_order_is_no_failure():
    noise = fj.Signal(
        np.arange(20_001) / 100, np.random.default_rng(0).normal(size=20_001)
    )
    assert fj.solve(
        fj.System(lambda t, y, u: u(t) - y, 0, 0.2, noise), 200, 0.01, solver=GL
    ).ok


def test_l1_in_float32_does_not_lose_small_increments():
    with jax.enable_x64(False):
        end = float(fj.solve(relaxation(0.5), 5, 5e-6, solver=L1, ts=[5]).ys[0])
    assert_allclose(end, special.erfcx(5**0.5), atol=1e-5)


@every_solver
def test_float32_above_order_one(solver):
    def run():
        system = relaxation([0.4, 1.1, 1.9], y0=[1, 1, 1])
        return np.asarray(fj.solve(system, 20, 1e-3, solver=solver).ys)

    with jax.enable_x64(False):
        single = run()
    assert single.dtype == np.float32
    assert_allclose(single, run(), rtol=0, atol=5e-5)
