"""Equations with several derivatives."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from jax.scipy.special import gamma
from numpy.testing import assert_allclose

import fracjax as fj


def forcing(t, y, args):
    return 6 * jnp.cos(t)


def six_terms():
    return fj.multi_term(
        forcing, [3, 2.5, 2, 1, 0.5, 0], [1, 1, 1, 4, 1, 4], [1, 1, -1]
    )


@pytest.mark.parametrize(
    ("dt", "solver", "error"),
    [
        pytest.param(None, None, 1e-9, marks=pytest.mark.slow),
        pytest.param(1e-3, fj.Trapezoid(), 1e-5, marks=pytest.mark.slow),
        (1e-3, fj.PECE(), 1e-3),
    ],
)
def test_six_terms(dt, solver, error):
    sol = fj.solve(six_terms(), 20, dt, solver=solver)
    assert_allclose(sol.ys[:, 0], 2**0.5 * np.sin(sol.ts + np.pi / 4), atol=error)
    assert_allclose(sol.ys[:, 1], 2**0.5 * np.cos(sol.ts + np.pi / 4), atol=error)


@pytest.mark.slow
def test_bagley_torvik():
    sol = fj.solve(fj.systems.bagley_torvik(), 20, ts=[1, 5, 10, 20])
    expected = [2.952583880039, 2.943935663751, -2.848380869390, -1.484329463992]
    assert_allclose(sol.ys[:, 0], expected, rtol=0, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "orders", [[0.3, 0.8], [0, 1.5, 0.4, 0.45], [4.2, 1, 2.7, 4], [0.6]], ids=str
)
def test_nonlinear_right_hand_side_with_a_manufactured_solution(orders):
    a, c = np.array(orders, float), np.linspace(1, 2, len(orders))

    def exact(t):
        return 1 + t**5

    def f(t, y, _):
        terms = 120 * t ** (5 - a) / gamma(6 - a) + (a == 0)
        return c @ terms + jnp.sin(exact(t)) - jnp.sin(y)

    initial = [1] + [0] * (int(np.ceil(a.max())) - 1)
    sol = fj.solve(fj.multi_term(f, orders, c, initial), 1)
    assert_allclose(sol.ys[:, 0], exact(sol.ts), rtol=1e-8)


def test_a_replaced_right_side_keeps_the_left_side():
    system = fj.multi_term(lambda t, y, _: -y, [0.9, 0.4], [1, 1], [1.0])
    changed = system.replace(f=lambda t, y, _: -2 * y)

    def transform(s):
        return (s**-0.1 + s**-0.6) / (s**0.9 + s**0.4 + 2)

    exact = float(mpmath.invertlaplace(transform, 1))
    assert_allclose(fj.solve(changed, 1, 1e-3).ys[-1, 0], exact, rtol=1e-3)


@pytest.mark.slow
def test_array_valued_unknown():
    system = fj.multi_term(lambda t, y, _: -y, [1.5], [2], [[1, 2], [0, 0]])
    sol = fj.solve(system, 1, 1e-3)
    assert_allclose(sol.ys[-1, 0], fj.mittag_leffler(-0.5, 1.5) * np.r_[1, 2], 1e-6)


def damped(order=1.5, damping=0.5, speed=0.0):
    return fj.multi_term(forcing, [0, order, 2], [1, damping, 1], [1, speed])


def end(system):
    return fj.solve(system, 2, 1e-3, solver=fj.Trapezoid()).ys[-1, 0]


@pytest.mark.slow
def test_terms_are_named_swept_and_differentiated_in_their_places():
    changes = {"order[1]": 1.2, "coefficients[1]": 0.7, "y0[1]": 0.3}
    expected = end(damped(1.2, 0.7, 0.3))
    assert end(damped().replace(**changes)) == expected
    over = {name: [value] for name, value in changes.items()}
    grid = fj.sweep(damped(), over, 2, 1e-3, solver=fj.Trapezoid())
    assert_allclose(grid.values[0, 0, 0, 0], expected, rtol=1e-9)
    slope = (end(damped(1.5001)) - end(damped(1.4999))) / 2e-4
    assert_allclose(jax.jit(jax.grad(end))(damped()).order[1], slope, rtol=1e-6)


@pytest.mark.slow
def test_derivative_in_a_whole_lower_order_is_that_from_below():
    slope = (end(damped(1)) - end(damped(0.9999))) / 1e-4
    assert_allclose(jax.grad(lambda a: end(damped(a)))(1.0), slope, rtol=1e-2)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"order[1]": 1.9, "order[0]": 2}, r"order\[0\] is 2.*in \(2, 3\]"),
        ({"order[3]": 0.9}, r"order\[3\] is 0.9.*at 1\. Call multi_term"),
        ({"orders[0]": 2.4}, "exceeds that of the highest"),
        ({"order": 0.5}, "6 terms"),
        ({"coefficients[0]": 0}, "must not be zero"),
        ({"y0": [1, 1, -1]}, "Name one initial value"),
        ({"delay": 1}, "cannot take a delay"),
        ({"order": fj.VariableOrder(jnp.cos)}, "cannot take a VariableOrder"),
        ({"y0[3]": 1}, "start from zero"),
    ],
)
def test_changes_beyond_the_structure_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        six_terms().replace(**changes)


@pytest.mark.parametrize(
    ("orders", "coefficients", "initial", "message"),
    [
        ([2, 0.5], [1, 1], [0], "needs 2"),
        ([2, 0.5], [1], [0, 0], "coefficients has shape"),
        ([2, 2], [1, 1], [0, 0], "Merge them"),
        ([1, -0.5], [1, 1], 0, "orders from 0"),
        ([0], [1], [], "at least one is above 0"),
    ],
)
def test_bad_equation(orders, coefficients, initial, message):
    with pytest.raises(ValueError, match=message):
        fj.multi_term(forcing, orders, coefficients, initial)


def test_traced_orders_are_refused_with_the_way_round():
    with pytest.raises(TypeError, match=r"replace\(order="):
        jax.jit(damped)(1.5)
    assert jax.jit(lambda c: damped(damping=c))(0.7).left_side.coefficients[1] == 0.7
