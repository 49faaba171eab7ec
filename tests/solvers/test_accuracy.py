"""PECE against other programs, exact solutions and its theoretical order."""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import (
    brusselator_field,
    cubic_field,
    diethelm_field,
    diethelm_solution,
    measured_order,
    mittag_leffler,
    relaxation,
    textbook_pece,
)
from scipy import special

import fracjax as fj


def test_chua_matches_fdesolver_jl():
    sol = fj.solve(fj.systems.chua(disturbances=False), t1=5.0, dt=0.005)
    expected = [1.030863201198579, -0.40686971427877705, -1.5591605809058322]
    assert_allclose(sol.ys[-1], expected, rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    ("dt", "published"), [(2**-5, 0.0343127651520), (2**-7, 0.00699569527506)]
)
def test_nonlinear_error_matches_garrappa(dt, published):
    sol = fj.solve(fj.System(diethelm_field, 0, 0.5, 0.5), t1=1, dt=dt)
    error = np.linalg.norm(sol.ys - diethelm_solution(sol.ts, 0.5))
    assert_allclose(error, published, rtol=2e-11)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dt", "published"), [(2**-5, 0.0690289514070), (2**-7, 0.00620261979966)]
)
def test_linear_error_matches_garrappa(dt, published):
    sol = fj.solve(relaxation(0.8, -10), t1=5, dt=dt)
    exact = [mittag_leffler(-10 * t**0.8, 0.8).real for t in sol.ts.tolist()]
    assert_allclose(np.linalg.norm(sol.ys - np.array(exact)), published, rtol=2e-11)


@pytest.mark.slow
def test_converged_values():
    sol = fj.solve(relaxation(0.6), t1=1, dt=1e-5, ts=[1.0])
    assert_allclose(sol.ys, 0.4133273409431063, atol=3e-9)
    system = fj.System(brusselator_field, [1.2, 2.8], 0.7)
    sol = fj.solve(system, t1=5, dt=1e-5, ts=[5.0])
    assert_allclose(sol.ys[0], [0.8904632063, 3.3266035327], atol=3e-8, rtol=0)
    sol = fj.solve(system.replace(order=[0.8, 0.7]), t1=100, dt=1e-4, ts=[100.0])
    assert_allclose(sol.ys[0], [1.7065021722, 1.9404140580], atol=1e-5, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("size", "steps"), [(1, 1), (3, 7), (2, 8), (1, 9), (4, 3001), (20, 500)]
)
def test_random_systems_match_the_textbook_sums(size, steps):
    rng = np.random.default_rng(steps)
    matrix = rng.normal(size=(size, size)) / np.sqrt(size)
    y0, order = rng.normal(size=size), rng.uniform(0.3, 1, size)
    order[0] = 1.0 if size > 1 else 0.5

    def field(xp):
        return lambda t, y, _: matrix @ xp.tanh(y) - 0.5 * y + xp.sin(3 * t)

    t1 = 0.01 * steps
    sol = fj.solve(fj.System(field(jnp), y0, order), t1, 0.01)
    expected = textbook_pece(field(np), y0, order, t1, steps)
    assert_allclose(sol.ys, expected, rtol=0, atol=1e-10)


@pytest.mark.slow
def test_segmented_run_matches_an_exact_solution():
    rates = np.linspace(0.1, 2, 50)
    system = relaxation(0.5, -rates, np.ones(50))
    sol = fj.solve(system, t1=2.0001, dt=1e-4)
    exact = special.erfcx(np.outer(np.sqrt(sol.ts), rates))
    assert_allclose(sol.ys[100:], exact[100:], atol=2e-5, rtol=0)


@pytest.mark.parametrize("order", [0.3, 0.5, 0.8, 1.0])
def test_order_of_convergence_is_one_plus_alpha(order):
    system = fj.System(cubic_field, 0.0, order, order)
    assert measured_order(system, 1, dt=2e-4) == pytest.approx(1 + order, abs=0.04)


@pytest.mark.slow
def test_order_one_matches_diffrax():
    system = fj.systems.chua(order=1)
    ts = jnp.linspace(0, 5, 11)
    expected = diffrax.diffeqsolve(
        diffrax.ODETerm(system.f),
        diffrax.Tsit5(),
        0,
        5,
        None,
        system.y0,
        system.args,
        saveat=diffrax.SaveAt(ts=ts),
        stepsize_controller=diffrax.PIDController(1e-11, 1e-11),
    ).ys
    assert_allclose(fj.solve(system, 5, 2e-5, ts=ts).ys, expected, rtol=0, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("dt", [1e-5, 1e-3, 1e-2])
def test_float32_stays_near_float64_for_100_000_steps(dt):
    def run():
        system = fj.System(
            lambda t, y, _: jnp.roll(jnp.tanh(y), 1) / 2 - y + 1,
            [1.0, -1.0, 0.5, 3.0],
            [0.3, 0.7, 0.98, 1.0],
        )
        return np.asarray(fj.solve(system, t1=100_000 * dt, dt=dt).ys)

    with jax.enable_x64(False):
        single = run()
    assert single.dtype == np.float32
    assert_allclose(single, run(), rtol=0, atol=2e-5)
