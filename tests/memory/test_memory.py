"""The modes against the closed-form weights, in 40-digit arithmetic."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special

from fracjax._memory import legendre
from fracjax._memory.basis import exponential_basis, kernel_weights
from fracjax._memory.gamma import inverse_factorial
from fracjax._memory.rules import BinomialRule, RectangleRule, TrapezoidRule
from fracjax._memory.weighing import kernel_of, weighed

FRACTIONS = [0.02, 0.3, 0.7, 0.98, 1 - 1e-9, 1.0]


def rectangle(k, a):
    return (k**a - (k - 1) ** a) / mpmath.gamma(a + 1)


def trapezoid(k, a):
    p = a + 1
    return ((k + 1) ** p - 2 * k**p + (k - 1) ** p) / mpmath.gamma(a + 2)


def binomial(k, a):
    return mpmath.binomial(k + a - 2, k - 1)


def opening(k, a):
    return ((k - 1) ** (a + 1) - (k - 1 - a) * k**a) / mpmath.gamma(a + 2)


def assert_weights(horizon, fraction, profile, first_lag, exact):
    basis = exponential_basis(1, horizon + 1, 1e-10)
    weights = kernel_weights(basis, jnp.array(fraction)) * profile(basis.rates)
    lags = np.unique(np.geomspace(first_lag + 1, horizon, 37).round())
    actual = np.exp(-np.outer(lags - first_lag, basis.rates)) @ weights
    with mpmath.workdps(40):
        expected = [float(exact(mpmath.mpf(k), mpmath.mpf(fraction))) for k in lags]
    assert_allclose(actual, expected, rtol=2e-10)


@pytest.mark.parametrize("horizon", [3, 100, 12_000, 10**6])
@pytest.mark.parametrize(
    ("rule", "exact"),
    [
        (RectangleRule(), rectangle),
        (TrapezoidRule(), trapezoid),
        (BinomialRule(), binomial),
    ],
)
def test_modes_give_the_weight_of_every_lag(horizon, rule, exact):
    def differences(k, b):
        return exact(k, b + 1) - exact(k - 1, b + 1)

    for b in FRACTIONS:
        for side, expected in enumerate([exact, differences]):

            def profile(rates, b=b, side=side):
                return rule.profiles(rates, jnp.array(b))[side]

            assert_weights(horizon, b, profile, 2, expected)


@pytest.mark.parametrize("horizon", [3, 100, 12_000, 10**6])
@pytest.mark.parametrize("fraction", FRACTIONS)
def test_modes_correct_the_weight_of_the_first_sample(horizon, fraction):
    def below(k, b):
        return opening(k, b) - trapezoid(k, b)

    def above(k, b):
        return opening(k, b + 1) - trapezoid(k, b + 1) / 2

    profiles = TrapezoidRule().opening_profiles
    assert_weights(horizon, fraction, lambda s: profiles(s)[0], 1, below)
    assert_weights(horizon, fraction, lambda s: profiles(s)[1], 1, above)


def test_modes_grow_with_the_logarithm_of_the_horizon():
    few, many = (len(exponential_basis(1, n, 1e-10).rates) for n in (10**3, 10**6))
    assert few < many < 2 * few


@pytest.mark.parametrize("tolerance", [1e-7, 1e-11, 1e-13])
def test_kernel_over_twenty_decades(tolerance):
    basis = exponential_basis(1e-20, 1, tolerance)
    t, b = np.geomspace(1e-20, 1, 301)[:, None], np.array([FRACTIONS])
    exact = t ** (b - 1) * special.rgamma(b)
    decays = np.exp(-t * basis.rates[None])

    @jax.jit
    def both_ways(b, decays):
        summed = weighed(basis, kernel_of(basis, b, b.shape), decays[:, None])
        return decays @ kernel_weights(basis, b[0]).T, summed

    assert_allclose(both_ways(b, decays), [exact, exact], rtol=tolerance)


def test_inverse_factorial():
    x = np.linspace(0, 2, 101)
    assert_allclose(inverse_factorial(x), special.rgamma(1 + x), rtol=1e-14)


@pytest.mark.parametrize("order", [0.0, 0.1, 1.0, 1.9])
def test_collocation_integrates_powers_exactly(order):
    matrix = np.asarray(legendre.integration_matrix(jnp.array([order]))[..., 0])
    u, k = legendre.NODES[:, None], np.arange(legendre.STAGES)
    exact = u ** (k + order) * special.gamma(k + 1) * special.rgamma(k + 1 + order)
    assert_allclose(matrix @ u**k, exact, atol=1e-14)


@pytest.mark.parametrize("z", [0, 1e-9, 0.5, 7.99, 8, 30, 1e4])
def test_modes_take_in_legendre_polynomials(z):
    def integrand(v):
        return np.exp(-z * v) * special.eval_legendre(np.arange(9), 1 - 2 * v)

    expected, _ = integrate.quad_vec(integrand, 0, min(1, 50 / (z + 1)), epsabs=1e-16)
    actual = legendre.decayed_integrals(jnp.array([z], float))[:, 0]
    assert_allclose(actual, expected, rtol=0, atol=1e-13 / (1 + z))
