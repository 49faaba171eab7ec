"""The operators on samples against closed forms and their defining sums."""

import jax
import jax.numpy as jnp
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import binom, digamma, gamma, gammaln, rgamma

import fracjax as fj

pytestmark = pytest.mark.slow

integral, caputo = fj.fractional_integral, fj.caputo_derivative
riemann_liouville = fj.riemann_liouville_derivative
grunwald_letnikov = fj.grunwald_letnikov_derivative
OPERATORS = [integral, caputo, riemann_liouville, grunwald_letnikov]

# Long enough for two sizes of FFT. One length lets the tests share compilations.
T, DT = np.linspace(0, 2, 201, retstep=True)


def of_power(p, order, t=T[1:]):
    """The Riemann-Liouville derivative of t^p; a negative order is an integral."""
    return gamma(p + 1) * rgamma(p + 1 - order) * t ** (p - order)


def trapezoid_sum(ys, dt, order, n):
    """The textbook product trapezoid rule at sample n, with digits to spare."""
    with mp.workdps(50):
        p = mp.mpf(order) + 1
        powers = [mp.mpf(k) ** p for k in range(n + 1)]
        total = ys[n] + ys[0] * (powers[n - 1] - powers[n] + p * powers[n] / n)
        for k in range(1, n):
            total += ys[n - k] * (powers[k + 1] - 2 * powers[k] + powers[k - 1])
        return float(total * mp.mpf(dt) ** order / mp.gamma(p + 1))


def test_reference_value():
    ts = np.linspace(0, 0.6, len(T))
    assert_allclose(caputo(ts, ts[1], 0.9)[-1], 0.99879061078454, rtol=1e-12)


@pytest.mark.parametrize("order", [1e-9, 0.3, 1, 1.7, 6, 16, 17, 60])
def test_integral_is_exact_for_lines(order):
    values = integral(2 + 3 * T, DT, order)
    expected = 2 * of_power(0, -order) + 3 * of_power(1, -order)
    assert_allclose(values, np.append(0, expected), rtol=1e-12)


@pytest.mark.parametrize("order", [0.01, 0.5, 1, 1 + 1e-9, 1.5, 2])
def test_derivatives_are_exact_for_parabolas(order):
    ys = 2 + 3 * T + T**2
    constant, line, square = (of_power(p, order) for p in range(3))
    expected = square + 3 * line * (order <= 1)
    assert_allclose(caputo(ys, DT, order)[1:], expected, atol=1e-10)
    expected = square + 3 * line + 2 * constant
    assert_allclose(riemann_liouville(ys, DT, order)[1:], expected, atol=1e-10)


@pytest.mark.parametrize(
    ("operator", "order", "rate"),
    [
        (integral, 0.5, 2),
        (integral, 2.5, 2),
        (caputo, 0.5, 2.5),
        (caputo, 1, 2),
        (caputo, 1.5, 1.5),
        (riemann_liouville, 0.7, 2.3),
        (riemann_liouville, 1.8, 1.2),
        (grunwald_letnikov, 0.5, 1),
        (grunwald_letnikov, 1.5, 1),
    ],
)
def test_order_of_convergence(operator, order, rate):
    values = operator(T**4, DT, order), operator((T / 2) ** 4, DT / 2, order)
    expected = of_power(4, -order if operator is integral else order, 1.0)
    coarse, fine = values[0][100] - expected, values[1][200] - expected
    assert np.log2(coarse / fine) == pytest.approx(rate, abs=0.05)


@pytest.mark.parametrize("order", [0, 0.4, 1, 1.6, 2])
def test_grunwald_letnikov_is_its_defining_sum(order):
    ys, lags = np.random.default_rng(0).normal(size=len(T)), np.arange(len(T))
    expected = np.convolve((-1) ** lags * binom(order, lags), ys)[: len(T)]
    assert_allclose(grunwald_letnikov(ys, 1, order), expected, atol=1e-13)


@pytest.mark.parametrize("order", [0.5, 9.5])
@pytest.mark.parametrize("growth", [-100, 0, 100])
def test_integral_keeps_small_outputs_beside_large_samples(order, growth):
    ys = np.exp(growth * T) * np.random.default_rng(0).uniform(1, 2, len(T))
    at = [1, 2, 63, 64, 65, 66, 127, 129, 130, 200]
    expected = [trapezoid_sum(ys, DT, order, n) for n in at]
    assert_allclose(np.asarray(integral(ys, DT, order))[at], expected, rtol=1e-12)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("sample", [np.nan, np.inf, 1e200])
def test_a_sample_does_not_reach_earlier_outputs(operator, sample):
    ys = np.cos(T)
    values = operator(np.where(np.arange(len(T)) == 150, sample, ys), DT, 0.6)
    assert_array_equal(values[:150], operator(ys, DT, 0.6)[:150])
    assert (np.isnan(values[150:]) != np.isfinite(sample)).all()


def test_first_outputs_depend_on_the_third_sample():
    assert np.isnan(caputo(np.insert(T[1:], 2, np.nan), DT, 0.5)).all()


@pytest.mark.parametrize(
    ("operator", "ys", "order", "expected"),
    [
        (integral, 1 + T, 0, 1),
        (caputo, 1 + 3 * T, 0.5, 0),
        (caputo, 3 * T + T**2, 1, 3),
        (caputo, 3 * T + T**2, 2, 2),
        (riemann_liouville, 1 + T, 0, 1),
        (riemann_liouville, 1 + 3 * T, 1, 3),
        (riemann_liouville, 1 + T, 0.5, np.inf),
        (riemann_liouville, 1 + T, 1.5, -np.inf),
        (riemann_liouville, T, 0.5, 0),
        (riemann_liouville, -T, 1.5, -np.inf),
        (riemann_liouville, T**3, 1.5, 0),
    ],
)
def test_first_value_is_the_limit(operator, ys, order, expected):
    assert_allclose(operator(ys, DT, order)[0], expected, rtol=1e-10)


def test_a_known_initial_slope_replaces_the_estimate():
    values = caputo(T + T**1.5, DT, 1.5, dy0=1)
    assert_allclose(values[100:], gamma(2.5), rtol=1e-3)


@pytest.mark.parametrize("operator", OPERATORS)
def test_complex_samples_along_any_axis_with_an_order_per_component(operator):
    signal, scales, orders = np.exp(1j * T) - 1, [1, 2j], [0.4, 1, 1.3]
    ys = np.einsum("i,t,j->itj", scales, signal, np.ones(3))
    values = operator(ys, DT, orders, axis=-2)
    assert values.shape == ys.shape
    for j, order in enumerate(orders):
        real, imag = (operator(x, DT, order)[1:] for x in (signal.real, signal.imag))
        expected = np.outer(scales, real + 1j * imag)
        assert_allclose(values[:, 1:, j], expected, atol=1e-12)
    assert not np.isnan(values).any()


def test_lists_integers_masks_and_pandas():
    assert_allclose(integral(np.ma.masked_equal([0, 2], 2), 1, 1), [0, np.nan])
    assert_allclose(integral([0, 2], 1, 1), [0, 1])
    assert_allclose(caputo(np.array([0, 2]), 1, 1), [2, 2])
    pandas = pytest.importorskip("pandas")
    assert_allclose(integral(pandas.Series([0, 2], index=[7, 3]), 1, 1), [0, 1])


@pytest.mark.parametrize(
    ("operator", "p", "sign"),
    [(integral, 1, -1), (caputo, 2, 1), (riemann_liouville, 0, 1)],
)
def test_gradients_on_both_sides_of_order_one(operator, p, sign):
    # The samples after the one that is read are missing, which must not matter.
    ys, at, orders = np.where(T < 1.8, T**p, np.nan), 150, np.array([0.6, 1, 1.4])
    gradient = jax.grad(lambda *args: operator(*args)[at], (0, 1, 2))
    by_ys, by_dt, by_order = jax.jit(jax.vmap(gradient, (None, None, 0)))(
        ys, DT, orders
    )

    def exact(order):
        return of_power(p, sign * order, T[at])

    slopes = [(exact(q + 1e-5) - exact(q - 1e-5)) / 2e-5 for q in orders]
    assert_allclose(by_order, slopes, rtol=1e-8)
    assert_allclose(by_dt, -sign * orders * exact(orders) / DT, atol=1e-8)
    assert_allclose(by_ys @ np.nan_to_num(ys), exact(orders), atol=1e-10)


def test_forward_mode_at_order_one():
    slopes = jax.jacfwd(lambda order: caputo(T, DT, order))(1.0)
    assert_allclose(slopes[1:], digamma(1) - np.log(T[1:]), atol=1e-11)
    # The k-th weight is −α Γ(k − α) / (Γ(1 − α) k!), of slope 1/(k(k − 1)) at α = 1.
    slopes = jax.jacfwd(lambda order: grunwald_letnikov(T == 0, 1, order))(1.0)
    lags = np.arange(2, len(T))
    assert_allclose(slopes, [0, -1, *(1 / (lags * (lags - 1)))], atol=1e-14)


def test_float32_at_long_lags():
    lags = np.arange(10_000)
    with jax.enable_x64(False):
        summed = integral(lags == 1, 1, 0.7)
        slopes = caputo(lags, 1, 0.7)
        differences = grunwald_letnikov(np.ones(len(lags)), 1, 0.7)
    assert summed.dtype == slopes.dtype == differences.dtype == np.float32
    # A narrow hat far in the past acts as an impulse.
    assert_allclose(summed[1001:], lags[1000:-1] ** -0.3 / gamma(0.7), rtol=5e-6)
    assert_allclose(slopes, lags**0.3 / gamma(1.3), rtol=5e-6)
    expected = np.exp(gammaln(lags + 0.3) - gammaln(lags + 1)) / gamma(0.3)
    assert_allclose(differences, expected, rtol=5e-6)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"order": -0.5}, "order must.*-0.5.*negative order"),
        ({"order": np.nan}, "order must.*nan"),
        ({"order": 0.5j}, "order must be real"),
        ({"order": [0.5, 0.6]}, r"order has shape \(2,\).*one for each component"),
        ({"ys": np.ones((5, 3)), "order": np.ones(5)}, r"sample has shape \(3,\)"),
        ({"dt": 0}, "dt must be positive"),
        ({"dt": np.inf}, "dt must be positive and finite"),
        ({"dt": T}, r"dt must be one number.*ts\[1\] - ts\[0\]"),
        ({"dt": np.timedelta64(1, "ms")}, "duration"),
        ({"ys": 1.0}, "single number"),
        ({"ys": [[1, 2, 3]]}, "at least 2 samples along axis 0"),
        ({"ys": np.sin}, "ys must be a number or an array"),
        ({"axis": 1}, "axis is 1.*from -1 to 0"),
        ({"axis": None}, "axis must be a Python integer"),
    ],
)
def test_bad_input(operator, changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        operator(**{"ys": T, "dt": DT, "order": 0.5} | changes)


@pytest.mark.parametrize(
    ("operator", "ys", "order", "message"),
    [
        (caputo, T, 0, r"order must lie in \(0, 2\]"),
        (caputo, T, 2.1, r"order must lie in \(0, 2\]"),
        (grunwald_letnikov, T, 2.1, r"order must lie in \[0, 2\]"),
        (caputo, [0, 1], 1.5, "at least 3 samples"),
        (riemann_liouville, [0, 1], 1.5, "at least 3 samples"),
    ],
)
def test_bad_order_of_a_derivative(operator, ys, order, message):
    with pytest.raises(ValueError, match=message):
        operator(ys, DT, order)


def test_a_traced_order_is_checked_at_run_time():
    with pytest.raises(Exception, match="order must lie"):
        jax.jit(caputo)(T[:3], DT, jnp.array(2.5)).block_until_ready()
