"""Where stability changes, against closed forms and simulations."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from stability_problems import LOBE, TUMOUR, WING, linear, scalar

import fracjax as fj
from fracjax import systems


def critical_value(system, point, name, bracket):
    """The boundary, once `stability` is seen to agree on either side of it."""
    critical = fj.stability_boundary(system, point, name, bracket, samples=3)
    assert type(critical) is float
    assert fj.stability(system.replace(**{name: 0.98 * critical}), point).stable
    assert not fj.stability(system.replace(**{name: 1.02 * critical}), point).stable
    return critical


def matignon(eigenvalues):
    """The common order above which a Jacobian with these eigenvalues is unstable."""
    return 2 / np.pi * abs(np.angle(eigenvalues)).min()


def grows(system, point):
    """Whether a small disturbance is larger in a run's last quarter than its second."""
    point = fj.stability(system, point).point
    run = fj.solve(system.replace(y0=point + 1e-6), 200, 0.01)
    quarters = np.array_split(abs(np.asarray(run.ys) - point).max(1), 4)
    return quarters[3].max() > quarters[1].max()


@pytest.mark.core
def test_lorenz_in_its_order():
    expected = matignon(np.roots([1, 41 / 3, 304 / 3, 1440]))
    assert expected == pytest.approx(0.9941328870, abs=1e-10)
    found = critical_value(systems.lorenz(), WING, "order", (0.5, 1))
    assert found == pytest.approx(expected, abs=1e-10)


def test_lorenz_along_a_moving_equilibrium():
    found = fj.stability_boundary(systems.lorenz(order=1), WING, "rho", (2, 40))
    assert found == pytest.approx(470 / 19, abs=1e-10)


@pytest.mark.slow
def test_brusselator_in_its_order():
    found = critical_value(systems.brusselator(), [1, 3], "order", (0.5, 1))
    assert found == pytest.approx(2 / 3, abs=1e-12)


@pytest.mark.parametrize("order", [0.4, 0.8, 1, 1.5])
def test_delayed_relaxation_in_its_delay(order):
    found = critical_value(linear(order, 0, [-1], [1]), [0], "delay[0]", (0, 5))
    assert found == pytest.approx(np.pi * (1 - order / 2), abs=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "delay"), [(0.5, 0.659975), (0.9, 0.939442), (1, 0.914286)]
)
def test_hopfield_runs_settle_only_below_the_critical_delay(order, delay):
    system = systems.hopfield(order=order, max_delay=1)
    found = critical_value(system, LOBE, "delay", (0.1, 0.98))
    assert found == pytest.approx(delay, abs=5e-7)
    assert not grows(system.replace(delay=0.98 * found), LOBE)
    assert grows(system.replace(delay=1.02 * found), LOBE)


@pytest.mark.slow
def test_cancer_model_in_its_order():
    # The Jacobian where all three kinds of cell are present.
    x = min(np.roots([0.2, -3.8, 0.5]))
    y, z = 1 - 2.5 * x, 0.6 * x
    immune = 4.5 * z / (1 + x) ** 2 - 0.2 * z
    jacobian = [[-x, -x, -2.5 * x], [-1.5 * y, -0.6 * y, 0], [immune, 0, 0]]
    expected = matignon(np.linalg.eigvals(jacobian))
    assert expected == pytest.approx(0.89192, abs=5e-6)
    found = critical_value(systems.cancer(), TUMOUR, "order", (0.5, 1))
    assert found == pytest.approx(expected, abs=1e-10)


@pytest.mark.slow
def test_hundreds_of_components():
    a = np.random.default_rng(2).normal(size=(200, 200)) / 12 - 1.5 * np.eye(200)
    edge = matignon(np.linalg.eigvals(a))
    found = fj.stability_boundary(linear(1, a), [0] * 200, "order", (1, 1.9), samples=3)
    assert found == pytest.approx(edge, abs=1e-10)


def test_multi_term_equation_in_its_coefficients():
    # By Routh and Hurwitz, s³ + as² + bs + c is stable while ab > c.
    cubic = fj.multi_term(
        lambda t, y, force: force, [3, 2, 1, 0], [1, 2, 3, 4], [0, 0, 0], 8
    )
    # The equilibrium, force / c, moves with c.
    found = fj.stability_boundary(cubic, 2, "coefficients[3]", (1, 9), samples=4)
    assert found == pytest.approx(6, abs=1e-10)
    found = fj.stability_boundary(cubic, 2, "coefficients[1]", (1, 9), samples=4)
    assert found == pytest.approx(4 / 3, abs=1e-10)


@pytest.mark.slow
def test_real_crossings():
    pitchfork = fj.stability_boundary(
        systems.lorenz(), [0, 0, 0], "rho", (0.2, 40), samples=3
    )
    assert pitchfork == pytest.approx(1, abs=1e-10)
    # The branch y = p³ − 2 passes through the other one, y = 1.
    crossing = scalar(lambda y, p: (y - 1) * (p**3 - 2 - y), p=2)
    found = fj.stability_boundary(crossing, 6, "p", (0, 3))
    assert found == pytest.approx(3 ** (1 / 3), abs=1e-9)
    threshold = fj.stability_boundary(
        systems.sir(), [0.8, 0, 0.2], "beta", (0.01, 1), samples=3
    )
    assert threshold == pytest.approx(0.1 / 0.8, abs=1e-10)


@pytest.mark.slow
def test_boundary_at_the_end_of_the_bracket():
    system = systems.lotka_volterra()
    assert fj.stability_boundary(system, [3, 2], "order", (0.5, 1), samples=3) == 1


@pytest.mark.parametrize("width", [0.2, 1e-3])
def test_window_between_ends_with_one_verdict(width):
    system = scalar(lambda y, p, w: (w**2 - (p - 0.43) ** 2) * y, p=0, w=width)
    found = fj.stability_boundary(system, 0, "p", (0, 1))
    assert found == pytest.approx(0.43 - width, abs=1e-10)


@pytest.mark.slow
def test_fold_is_not_jumped():
    system = scalar(lambda y, p: p + y - y**3, p=0)
    with pytest.raises(ValueError, match=rf"ends at p = -{2 / 27**0.5:.4f}.*fold"):
        fj.stability_boundary(system, 1, "p", (-5, 5), samples=5)


@pytest.mark.slow
def test_fold_on_a_sample_is_no_crossing():
    with pytest.raises(ValueError, match="fold"):
        fj.stability_boundary(
            scalar(lambda y, p: p - y**2, p=1), 1, "p", (-1, 1), samples=3
        )


@pytest.mark.slow
def test_float32():
    with jax.enable_x64(False):
        delay = fj.stability_boundary(
            systems.hopfield(), LOBE, "delay", (0.1, 1.5), samples=3
        )
        rho = fj.stability_boundary(systems.lorenz(order=1), WING, "rho", (2, 40))
    assert_allclose([delay, rho], [0.939442, 470 / 19], rtol=1e-5)


@pytest.mark.parametrize(
    ("point", "name", "bracket", "message"),
    [
        (WING, "order", (0.5, 0.9), "is stable for every order"),
        (WING, "order", (1, 0.5), "low below high"),
        (WING, "order", (0.5, 2.5), r"\(0, 2\)"),
        (WING, "r", (1, 2), "Unknown name"),
        ([1, 1, 1], "order", (0.5, 1), "no equilibrium"),
    ],
)
def test_refusals(point, name, bracket, message):
    with pytest.raises(ValueError, match=message):
        fj.stability_boundary(systems.lorenz(), point, name, bracket)
