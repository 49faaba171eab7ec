"""Orders that change with time, in both forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.special import gamma
from numpy.testing import assert_allclose
from problems import (
    cubic_field,
    linear,
    measured_order,
    relaxation,
    slope_and_difference,
)

import fracjax as fj

# Each memory, with an implicit and an explicit step.
SOLVERS = [("derivative", fj.L1()), ("integral", fj.PECE())]
each_solver = pytest.mark.parametrize(("form", "solver"), SOLVERS, ids=repr)


def wave(t, args):
    return args["mean"] + args["swing"] * jnp.sin(3 * t)


def waving(field, form, mean, swing, y0=0.0, **fields):
    args = {"mean": mean, "swing": swing}
    return fj.System(field, y0, fj.VariableOrder(wave, form), args, **fields)


def decay(t, y, args):
    return -y


def test_derivative_form_of_a_square():
    def field(t, y, args):
        a = wave(t, args)
        return 2 * t ** (2 - a) / gamma(3 - a)

    for mean, swing, error in [(0.5, 0.4, 1e-4), (1.5, 0.4, 2e-3), (1, 0.5, 2e-3)]:
        sol = fj.solve(waving(field, "derivative", mean, swing), 2, 1e-4)
        assert_allclose(sol.ys, sol.ts**2, rtol=0, atol=error)


@pytest.mark.slow
def test_order_of_convergence_of_l1_is_set_by_the_highest_order():
    def q(t):
        return 0.5 + 0.02 * t

    system = fj.System(cubic_field, 0.0, fj.VariableOrder(q), q)
    assert measured_order(system, 1) == pytest.approx(2 - 0.52, abs=0.03)


@pytest.mark.parametrize(
    "solver", [None, pytest.param(fj.Trapezoid(), marks=pytest.mark.slow)], ids=repr
)
def test_integral_form_is_exact_for_a_linear_field(solver):
    system = waving(lambda t, y, _: 1 + t, "integral", 1, 0.9, dy0=2)
    sol = fj.solve(system, 3, 0.01, solver=solver)
    t, a = sol.ts, wave(sol.ts, system.args)
    exact = t**a / gamma(1 + a) + t ** (1 + a) / gamma(2 + a) + 2 * t * (a > 1)
    assert_allclose(sol.ys, exact, rtol=1e-9)


@pytest.mark.slow
def test_a_steady_variable_order_is_the_constant_one():
    means = np.array([0.4, 1, 1.6])
    varying = waving(decay, "integral", means, 0, np.ones(3), dy0=1)
    actual, expected = (
        fj.solve(system, 2.03, 0.01).ys
        for system in (varying, varying.replace(order=means))
    )
    assert_allclose(actual, expected, rtol=0, atol=1e-10)


@pytest.mark.slow
def test_components_may_mix_constant_and_variable_orders():
    varying = fj.VariableOrder(lambda t: 0.7 + 0.2 * jnp.sin(t))
    system = fj.System(linear, [1, 1], [0.9, varying], -1.0).replace(
        **{"order[0]": 0.5}
    )
    alone = [
        fj.solve(relaxation(q), 1, 0.01, solver=fj.L1()).ys for q in (0.5, varying)
    ]
    assert_allclose(fj.solve(system, 1, 0.01).ys.T, alone, rtol=1e-9)


@pytest.mark.slow
@each_solver
def test_derivatives_sweeps_and_resuming(form, solver):
    system = waving(decay, form, 0.9, 0.3, 1.0)

    def end(swing):
        return fj.solve(system.replace(swing=swing), 2.06, 0.01, solver=solver).ys[-1]

    swept = fj.sweep(system, {"swing": [0.29999, 0.30001]}, 2.06, 0.01, solver=solver)
    value, slope = jax.value_and_grad(end)(0.3)
    assert_allclose(swept.values.mean(), value, rtol=1e-8)
    assert_allclose(slope, np.diff(swept.values) / 2e-5, rtol=1e-4)
    first = fj.solve(system, 1.03, 0.01, solver=solver, horizon=2.06)
    assert_allclose(fj.solve(system, 2.06, resume=first).ys[-1], value, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["derivative", "integral"])
def test_second_derivative_in_the_order(form):
    def end(mean):
        return fj.solve(waving(decay, form, mean, 0.3, 1.0), 1, 0.02).ys[-1]

    values = np.array([end(0.9 + step) for step in (-1e-4, 0, 1e-4)])
    assert_allclose(jax.hessian(end)(0.9), np.diff(values, 2) / 1e-8, rtol=1e-4)


@pytest.mark.slow
def test_the_gradient_in_the_order_of_a_complex_state():
    def end(order):
        system = fj.System(lambda t, y, _: 1j * y, 1 + 0j, order)
        return fj.solve(system, 1, 0.02, solver=fj.L1()).ys[-1].real

    assert_allclose(*slope_and_difference(end, 0.7, 1e-5), rtol=1e-6)


@pytest.mark.slow
def test_cancer_with_uncertain_orders():
    system = fj.systems.cancer(uncertainty=0.008)
    coarse, fine = (fj.solve(system, 10, dt, ts=[10]).ys[0] for dt in (4e-5, 2e-5))
    expected = [0.049024, 0.617581, 0.183642]
    assert_allclose(2 * fine - coarse, expected, rtol=0, atol=2e-6)
    nominal = fj.systems.cancer(uncertainty=0, order=0.9)
    assert_allclose(nominal.order.q(1.0, nominal.args), 0.9)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["derivative", "integral"])
def test_an_order_that_leaves_its_range_is_reported(form):
    system = relaxation(fj.VariableOrder(lambda t: 0.505 - t, form), -0.1)
    with pytest.raises(
        fj.SolveError, match=r"t = 0\.51\. .* variable order q\(t\) must"
    ):
        fj.solve(system, 1, 0.01)


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (lambda: jnp.cos, "Wrap it as VariableOrder"),
        (lambda: fj.VariableOrder(0.5), r"q\(t\) or q\(t, args\)"),
        (lambda: fj.VariableOrder(jnp.cos, "caputo"), "form must be"),
        (lambda: fj.VariableOrder(lambda t: jnp.ones(3)), "order has 3 entries"),
        (lambda: fj.VariableOrder(lambda t: np.cos(t)), "Use jax.numpy"),
        (lambda: [2.5, fj.VariableOrder(jnp.cos)], "order must lie"),
        (
            lambda: [fj.VariableOrder(jnp.cos), fj.VariableOrder(jnp.cos, "integral")],
            "the same form",
        ),
    ],
)
def test_bad_variable_order(order, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.System(decay, [1, 2], order())
