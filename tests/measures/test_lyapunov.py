"""Lyapunov exponents."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import delayed, relaxation
from scipy import special

import fracjax as fj
from fracjax import systems
from fracjax.measures import Lyapunov

ORDERS = np.array([0.5, 1, 1.5])


def linear(order=0.8, rate=2, y0=1, t1=40, **options):
    return fj.lyapunov(relaxation(order, rate, y0), t1, t1 / 100_000, **options)


@pytest.mark.slow
def test_lorenz_spectrum():
    result = fj.lyapunov(systems.lorenz(order=1), 4000, 0.002, k=3)
    assert_allclose(result.exponents, [0.9056, 0, -14.5723], atol=0.015)
    assert (abs(result.exponents - [0.9056, 0, -14.5723]) < 4 * result.error).all()
    assert_allclose(result.exponents.sum(), -(10 + 1 + 8 / 3), atol=3e-3)
    assert result.running.shape == (100, 3)
    assert_allclose(result.running[-1], result.exponents)
    assert_allclose(result.ts[[0, -1]], [2020, 4000], atol=0.02)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("system", "t1", "dt", "exponent", "within"),
    [
        (systems.mackey_glass(order=1), 100_000, 0.1, 0.0051, 5e-4),
        (systems.chua(), 2000, 0.005, 0.12, 0.04),
        (systems.cancer(order=1), 30_000, 0.01, 0.020, 0.003),
    ],
    ids=["mackey_glass", "chua", "cancer"],
)
def test_largest_exponents(system, t1, dt, exponent, within):
    assert_allclose(fj.lyapunov(system, t1, dt).exponents, [exponent], atol=within)


@pytest.mark.slow
def test_the_interval_changes_nothing():
    found = [linear(interval=interval).exponents for interval in (None, 0.001)]
    assert_allclose(found, 2 ** (1 / 0.8), atol=2e-5)


def assert_linear_rates(growing, decaying):
    assert_allclose(growing, 2 ** (1 / ORDERS), rtol=0.01)
    # Away from order 1 decay is a power law, whose exponent tends to zero.
    assert_allclose(decaying, [0, -3, 0], atol=0.04)


def test_linear_rates_at_orders_below_at_and_above_one():
    found = [[linear(q, k, 0, 100).exponents[0] for q in ORDERS] for k in (2, -3)]
    assert_linear_rates(*found)


@pytest.mark.slow
@pytest.mark.parametrize(
    "solver", [fj.Trapezoid(), fj.GrunwaldLetnikov(), fj.L1()], ids=repr
)
def test_linear_rates_in_a_sweep_with_the_other_solvers(solver):
    over = {"args": [2.0, -3.0], "order": ORDERS}
    grid = fj.sweep(
        relaxation(y0=0), over, 100, 1e-3, solver=solver, measure=Lyapunov()
    )
    assert_linear_rates(*grid.values.exponents[..., 0])


@pytest.mark.slow
def test_incommensurate_orders_and_a_complex_state():
    system = relaxation([0.9, 0.6], np.array([1 + 0.5j, 0.5]), [0, 0])
    first, second = ((1 + 0.5j) ** (1 / 0.9)).real, 0.5 ** (1 / 0.6)
    result = fj.lyapunov(system, 200, 0.005, k=4)
    assert_allclose(result.exponents, [first, first, second, second], atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("delay", [1.0, lambda t, y, _: 1 + y**2])
def test_spectrum_of_a_delay_equation_is_that_of_lambert(delay):
    system = delayed(1, delay, max_delay=2).replace(y0=0)
    roots = special.lambertw(-1, np.array([0, -1, 1])).real
    assert_allclose(fj.lyapunov(system, 600, 0.01, k=3).exponents, roots, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["derivative", "integral"])
def test_variable_order(form):
    order = fj.VariableOrder(lambda t: 0.8 + 0.1 * jnp.exp(-t), form)
    result = fj.lyapunov(relaxation(order, 2, 0), 30, 1e-3)
    assert_allclose(result.exponents, 2 ** (1 / 0.8), rtol=2e-3)


@pytest.mark.slow
def test_resets_stretch_tangents():
    double = fj.Reset(lambda t, y, _: 2 * y, at=np.arange(0.503, 100))
    result = fj.lyapunov(relaxation(1, y0=0).replace(reset=double), 100, 0.01)
    assert_allclose(result.exponents, np.log(2) - 1, atol=1e-3)
    spiking = fj.lyapunov(systems.izhikevich(order=1), 5000, 0.01)
    assert_allclose(spiking.exponents, 0, atol=2e-3)


@pytest.mark.slow
def test_float32_even_with_a_long_interval():
    with jax.enable_x64(False):
        result = fj.lyapunov(systems.lorenz(order=1), 2000, 0.005, k=3, interval=20)
    assert_allclose(result.exponents, [0.9056, 0, -14.5723], atol=0.04)


def test_figure():
    result = linear()
    assert repr(result).startswith("Exponents(exponents=[2.378")
    ax = result.plot()
    assert ax.get_legend().get_texts()[0].get_text() == "λ1 = 2.378 ± 0.05"


@pytest.mark.parametrize(
    ("system", "asked", "message"),
    [
        (relaxation(), {"transient": 99.9}, "leaves nothing to measure"),
        (relaxation(), {"k": 2}, "1 directions"),
        (relaxation(), {"k": 0}, "k must be"),
        (relaxation(), {"interval": 0}, "above zero"),
        (relaxation(), {"dt": None}, "dt is missing"),
        (delayed(delay=jnp.cos), {}, "need a max_delay"),
    ],
)
def test_bad_request(system, asked, message):
    with pytest.raises(ValueError, match=message):
        fj.lyapunov(system, **({"t1": 100, "dt": 0.01} | asked))


def test_a_run_that_diverges_has_no_exponent():
    with pytest.raises(fj.SolveError, match="failed at t"):
        linear(t1=1000)
