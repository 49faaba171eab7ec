"""The modes against the closed-form weights, in 40-digit arithmetic."""

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

from fracjax._memory.basis import exponential_basis, kernel_weights
from fracjax._memory.rules import RectangleRule, TrapezoidRule


def rectangle(k, a):
    return (k**a - (k - 1) ** a) / mpmath.gamma(a + 1)


def trapezoid(k, a):
    p = a + 1
    return ((k + 1) ** p - 2 * k**p + (k - 1) ** p) / mpmath.gamma(a + 2)


def first_sample(k, a):
    whole = ((k - 1) ** (a + 1) - (k - 1 - a) * k**a) / mpmath.gamma(a + 2)
    return whole - trapezoid(k, a)


@pytest.mark.parametrize("horizon", [3, 100, 12_000, 10**6])
@pytest.mark.parametrize("order", [0.02, 0.3, 0.7, 0.98, 1 - 1e-9, 1.0])
@pytest.mark.parametrize(
    ("profile", "exact", "first_lag"),
    [
        (RectangleRule().profile, rectangle, 2),
        (TrapezoidRule().profile, trapezoid, 2),
        (TrapezoidRule().first_sample, first_sample, 1),
    ],
)
def test_modes_give_the_weight_of_every_lag(horizon, order, profile, exact, first_lag):
    basis = exponential_basis(horizon, 1e-10)
    fine = kernel_weights(basis, jnp.array(order)) * profile(basis.fine_rates)
    lags = np.unique(np.geomspace(first_lag, horizon, 37).round())
    weights = np.exp(-np.outer(lags - first_lag, basis.rates)) @ basis.transfer @ fine
    with mpmath.workdps(40):
        expected = [float(exact(mpmath.mpf(k), mpmath.mpf(order))) for k in lags]
    np.testing.assert_allclose(weights, expected, rtol=2e-10)


def test_modes_grow_with_the_logarithm_of_the_horizon():
    few, many = (len(exponential_basis(n, 1e-10).rates) for n in (10**3, 10**6))
    assert few < many < 2 * few
