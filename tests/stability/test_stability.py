"""Characteristic roots, against closed forms and other ways of counting them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import lambertw
from stability_problems import LOBE, TUMOUR, linear, scalar

import fracjax as fj
from fracjax import systems
from fracjax._stability.characteristic import spectrum


def assert_same_roots(found, expected, rtol=1e-9):
    assert len(found) == len(expected)
    if len(found):
        gaps = abs(found[:, None] / expected - 1)
        assert max(gaps.min(0).max(), gaps.min(1).max()) < rtol


def lambert_roots(a, b, delay, cutoff):
    """The roots of s = a + b e^(−s delay), for each b."""
    z = np.reshape(b, (-1, 1)) * delay * np.exp(-a * delay)
    roots = a + lambertw(z, np.arange(-400, 400), tol=1e-14).ravel() / delay
    return roots[roots.real >= cutoff]


def test_hopfield_root_repr_and_figure():
    result = fj.stability(systems.hopfield(), LOBE)
    pair = [0.060423 + 1.136673j, 0.060423 - 1.136673j]
    assert_allclose(result.roots[:2], pair, atol=1e-6)
    assert_allclose(result.point, [0.37613852, -2.35977608], atol=1e-8)
    assert repr(result).startswith("Stability(unstable, rightmost root 0.06042")
    crosses = result.plot(color="blue").lines[0]
    assert_allclose(crosses.get_xydata() @ [1, 1j], result.roots)
    fj.stability(systems.relaxation(), 0).plot()
    pyplot.close("all")
    for order in np.linspace(0.2, 1, 9):
        assert not fj.stability(systems.hopfield(order=order), LOBE).stable


def test_rational_orders_against_the_polynomial():
    rng = np.random.default_rng(0)
    for trial in range(48):
        tenths = (
            rng.integers(1, 20, 3) if trial % 4 else np.full(3, rng.integers(1, 20))
        )
        a = rng.normal(size=(3, 3)) * 10 ** rng.uniform(-1, 1) - trial % 3 * np.eye(3)
        # The companion matrix of det(diag(z^tenths) − A), where z = s^0.1.
        ends, companion = np.cumsum(tenths), np.eye(tenths.sum(), k=1)
        companion[ends - 1] = 0
        companion[np.ix_(ends - 1, ends - tenths)] = a
        z = np.linalg.eigvals(companion).astype(complex)
        expected = z[abs(np.angle(z) - 1e-9) < np.pi / 10] ** 10
        result = fj.stability(linear(tenths / 10, a), np.zeros(3))
        assert_same_roots(result.roots, expected, 1e-7)
        assert result.stable == (expected.real < 0).all()
        assert (np.diff(result.roots.real) <= 1e-9 * abs(result.roots[1:])).all()


def test_delays_at_order_one_against_lambert():
    rng = np.random.default_rng(1)
    for _ in range(16):
        a, b = rng.normal(size=2) * 10 ** rng.uniform(-2, 1, 2)
        delay = 10 ** rng.uniform(-2, 1.3)
        result = fj.stability(linear(1, a, [b], [delay]), [0])
        assert len(result.roots) >= 2
        assert_same_roots(result.roots, lambert_roots(a, b, delay, result.cutoff))


@pytest.mark.slow
def test_two_delays_that_mix_the_components():
    basis = np.array([[1, 2], [-1, 0.5]])
    b = [basis @ np.diag(d) @ np.linalg.inv(basis) for d in ([-3, 0], [0, 0.9])]
    result = fj.stability(linear(1, -np.eye(2), b, [2, 0.7]), [0, 0])
    parts = [lambert_roots(-1, *mode, result.cutoff) for mode in ((-3, 2), (0.9, 0.7))]
    assert_same_roots(result.roots, np.concatenate(parts))


def determinant(s, orders, a, b, delays):
    lagged = np.einsum("pk,kij->pij", np.exp(-np.outer(s, delays)), b)
    return np.linalg.det(s[:, None, None] ** orders[:, None] * np.eye(2) - a - lagged)


@pytest.mark.slow
def test_any_orders_and_two_delays_against_the_phase_on_the_axis():
    rng = np.random.default_rng(3)
    axis = 1j * np.append(0, np.geomspace(1e-6, 1e9, 20_000))
    for _ in range(10):
        orders, delays = rng.uniform(0.6, 1.9, 2), rng.uniform(0.1, 4, 2)
        parts = (
            orders,
            rng.normal(size=(2, 2)) - 2 * np.eye(2),
            rng.normal(size=(2, 2, 2)),
            delays,
        )
        # Mikhailov's criterion: each unstable root takes π from the phase's gain.
        phase = np.unwrap(np.angle(determinant(axis, *parts)))
        unstable = round(orders.sum() / 2 - (phase[-1] - phase[0]) / np.pi)
        roots = fj.stability(linear(*parts), [0, 0]).roots
        assert np.sum(roots.real > 0) == unstable
        nearby = determinant(roots * (1 + 1e-4), *parts)
        assert (abs(determinant(roots, *parts)) < 1e-6 * abs(nearby)).all()


def test_no_unstable_root_is_missed():
    # A pair crosses at |s| = b^(1/α) whenever the phase |s|τ gains another 2π.
    order, b = 0.4, 8
    pairs = np.ceil((b ** (1 / order) - np.pi * (1 - order / 2)) / (2 * np.pi))
    roots = fj.stability(linear(order, 0, [-b], [1]), [0]).roots
    assert len(np.unique(roots[roots.real > 0].round(6))) == 2 * pairs
    assert_allclose(roots**order, -b * np.exp(-roots), rtol=1e-9)


def test_too_many_unstable_roots_are_reported(monkeypatch):
    monkeypatch.setattr(spectrum, "_MOST_ROOTS", 50)
    with pytest.warns(UserWarning, match="too many roots"):
        assert fj.stability(linear(0.1, 0, [-10], [1]), [0]).verdict == "unstable"


@pytest.mark.slow
def test_hundreds_of_components():
    weights = np.random.default_rng(2).normal(size=(200, 200)) / 12
    gains, zero = np.linalg.eigvals(weights), np.zeros(200)
    result = fj.stability(linear(1, -np.eye(200), [weights], [1]), zero)
    assert_same_roots(result.roots, lambert_roots(-1, gains, 1, result.cutoff))


@pytest.mark.slow
def test_multiple_roots():
    for delay in np.linspace(0.3, 3, 4):
        double = fj.stability(linear(1, 0, [-1 / (np.e * delay)], [delay]), [0])
        assert_allclose(delay * double.roots[:2], [-1, -1], atol=1e-6)
        assert abs(delay * double.roots[2] + 1) > 1
    # Two like units, in a basis that hides them.
    a = np.kron([[0, 1], [-2, -1]], np.eye(2))
    basis = np.kron(np.diag([1, 0]), [[1, 2], [3, 4]]) + np.diag([0, 0, 1, 1])
    twins = linear([1, 1, 0.9, 0.9], basis @ a @ np.linalg.inv(basis))
    single = fj.stability(linear([1, 0.9], a[::2, ::2]), [0, 0]).roots
    assert_allclose(single**1.9 + single + 2, [0, 0], atol=1e-12)
    assert_allclose(fj.stability(twins, np.zeros(4)).roots, np.repeat(single, 2))


@pytest.mark.parametrize(
    ("system", "point", "root"),
    [
        (systems.lotka_volterra(order=1), [3, 2], 0.75**0.5 * 1j),
        (linear(0.8, 0, [-1], [0.6 * np.pi]), [0], 1j),
        (linear(0.7, -1, [1], [1]), [5], 0),
        (linear([0.7, 0.9], [[-0.1, 0.3], [0.1, -0.3]]), [3, 1], 0),
        (systems.sir(), [0.2, 0, 0.8], 0),
        (scalar(lambda y: y * y - 2 * y / 3 + 1 / 9), 0.333333, 0),
    ],
)
def test_marginal_cases(system, point, root):
    result = fj.stability(system, point)
    assert (result.verdict, result.stable) == ("marginal", False)
    assert result.roots[0] == pytest.approx(root, abs=1e-12)


def test_slow_rate_is_no_zero_root():
    result = fj.stability(linear(1, [[1e-9, 1e-9], [1e6, -1e6]]), [0, 0])
    assert result.verdict == "unstable"
    assert result.roots[0] == pytest.approx(2e-9, rel=1e-6, abs=0)


def test_stiff_system_that_is_stable_for_any_delay():
    assert fj.stability(linear(0.5, -1e6, [9.9e5], [1]), [0]).stable


def test_multi_term_has_the_roots_of_its_own_polynomial():
    z = np.roots([1, 0.5, 0, 0, 0.5])
    result = fj.stability(systems.bagley_torvik(force=1), 2)
    assert result.stable
    assert_same_roots(result.roots, z[z.real > 0] ** 2)
    turning = fj.multi_term(lambda t, y, _: -y, [1, 0.5], [1, -1 + 1j], [1j])
    z = np.roots([1, -1 + 1j, 1])
    assert_same_roots(fj.stability(turning, 0).roots, z[z.real > 0] ** 2)


@pytest.mark.slow
def test_complex_and_pytree_states():
    analytic = fj.System(lambda t, z, _: (1 + 2j) * z, 1j, 0.8)
    assert_allclose(fj.stability(analytic, 0).roots, [(1 + 2j) ** 1.25])

    def field(t, y, _):
        return {"x": 3 * (y["x"] - 1), "z": 2 * jnp.conj(y["z"])}

    mixed = fj.System(field, {"x": 0, "z": 1j}, {"x": 0.5, "z": 1})
    assert_allclose(fj.stability(mixed, {"x": 1, "z": 0}).roots, [9, 2, -2])


def test_state_dependent_delay_is_frozen():
    system = fj.System(lambda t, y, lag, _: 2 - lag, 1, 1, delay=lambda t, y, _: y**2)
    result = fj.stability(system, 2)
    assert_same_roots(result.roots, lambert_roots(0, -1, 4, result.cutoff))
    with pytest.raises(ValueError, match="delay depends on time"):
        fj.stability(system.replace(delay=lambda t: 2 + jnp.sin(t)), 2)


@pytest.mark.slow
def test_rounding_in_float32_does_not_tip_the_verdict():
    with jax.enable_x64(False):
        result = fj.stability(systems.lotka_volterra(order=1), [3, 2])
    assert result.verdict == "marginal"


PUMPED = fj.System(lambda t, y, _: y * jnp.cos(t), 1, 0.8)
KICK = fj.Reset(lambda t, y, _: y + 1, at=[1])


@pytest.mark.parametrize(
    ("system", "point", "message"),
    [
        (systems.lorenz(), [8.49, 8.49, 27], "no equilibrium"),
        (systems.lorenz(), [0, 0], "shape"),
        (systems.lorenz(), [0, 0, np.nan], "not finite"),
        (systems.duffing(), [0, 0], "depends on time"),
        (PUMPED, 0, "Jacobian at point depends on time"),
        (systems.cancer(uncertainty=0.01), TUMOUR, "VariableOrder"),
        (systems.relaxation(reset=KICK), 0, "timed reset"),
        (scalar(jnp.sqrt), 0, "no finite derivative"),
    ],
)
def test_refusals(system, point, message):
    with pytest.raises(ValueError, match=message):
        fj.stability(system, point)
