"""Characteristic roots and boundaries, against closed forms and simulations."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import lambertw

import fracjax as fj
from fracjax import systems

pytestmark = pytest.mark.slow

WING = [8.485281, 8.485281, 27]
LOBE = [0.376139, -2.359776]
TUMOUR = [0.132503, 0.668742, 0.079502]


def _linear(t, y, a):
    return a @ y


def _lagging(t, y, lag, args):
    return args["A"] @ y + jnp.einsum("kij,kj->i", args["B"], lag)


def linear(order, a, b=None, delays=None):
    a = np.atleast_2d(a) * 1.0
    if b is None:
        return fj.System(_linear, np.ones(len(a)), order, a)
    args = {"A": a, "B": np.reshape(b, (len(delays), *a.shape)) * 1.0}
    return fj.System(_lagging, np.ones(len(a)), order, args, delays)


def scalar(field, **args):
    return fj.System(lambda t, y, args: field(y, **args), 1, 0.8, args)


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


def grows(system, point, t1, dt):
    """Whether a small disturbance is larger in a run's last quarter than its second."""
    start = system.replace(y0=point + 1e-6)
    distance = abs(
        fj.solve(start, t1=t1, dt=dt, solver=fj.Trapezoid()).ys - point[None]
    )
    quarters = np.array_split(np.asarray(distance).max(1), 4)
    return quarters[3].max() > quarters[1].max()


# The system, point, name, bracket, critical value, its tolerance, and t1 and dt.
BOUNDARIES = {
    "lorenz": (
        systems.lorenz(),
        WING,
        "order",
        (0.5, 1),
        0.9941328870,
        1e-10,
        20,
        2e-3,
    ),
    "rho": (systems.lorenz(order=1), WING, "rho", (2, 40), 470 / 19, 1e-10, 20, 2e-3),
    "brusselator": (
        systems.brusselator(),
        [1, 3],
        "order",
        (0.5, 1),
        2 / 3,
        1e-12,
        200,
        0.02,
    ),
    "cancer": (systems.cancer(), TUMOUR, "order", (0.5, 1), 0.89192, 5e-6, 1000, 0.1),
    **{
        f"hopfield {order}": (
            systems.hopfield(order=order),
            LOBE,
            "delay",
            (0.1, 1.5),
            delay,
            5e-7,
            200,
            0.01,
        )
        for order, delay in [(0.5, 0.659975), (0.9, 0.939442), (1, 0.914286)]
    },
    **{
        f"lag {order}": (
            linear(order, 0, [-1], [1]),
            [0],
            "delay[0]",
            (0, 5),
            np.pi * (1 - order / 2),
            1e-12,
            400,
            0.02,
        )
        for order in (0.4, 0.8, 1, 1.5)
    },
}


@pytest.mark.parametrize("case", BOUNDARIES)
def test_boundary_and_simulations_on_either_side(case):
    system, point, name, bracket, expected, tolerance, t1, dt = BOUNDARIES[case]
    critical = fj.stability_boundary(system, point, name, bracket)
    assert type(critical) is float
    assert critical == pytest.approx(expected, abs=tolerance)
    for factor in (0.98, 1.02):
        value = factor * critical
        if name == "rho":
            point = [*2 * [np.sqrt(8 / 3 * (value - 1))], value - 1]
        result = fj.stability(system.replace(**{name: value}), point)
        assert result.stable == (factor < 1)
        assert grows(system.replace(**{name: value}), result.point, t1, dt) == (
            factor > 1
        )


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
    for trial in range(120):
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
    for _ in range(40):
        a, b = rng.normal(size=2) * 10 ** rng.uniform(-2, 1, 2)
        delay = 10 ** rng.uniform(-2, 1.3)
        result = fj.stability(linear(1, a, [b], [delay]), [0])
        assert len(result.roots) >= 2
        assert_same_roots(result.roots, lambert_roots(a, b, delay, result.cutoff))


def test_two_delays_that_mix_the_components():
    basis = np.array([[1, 2], [-1, 0.5]])
    b = [basis @ np.diag(d) @ np.linalg.inv(basis) for d in ([-3, 0], [0, 0.9])]
    result = fj.stability(linear(1, -np.eye(2), b, [2, 0.7]), [0, 0])
    parts = [lambert_roots(-1, *mode, result.cutoff) for mode in ((-3, 2), (0.9, 0.7))]
    assert_same_roots(result.roots, np.concatenate(parts))


def determinant(s, orders, a, b, delays):
    lagged = np.einsum("pk,kij->pij", np.exp(-np.outer(s, delays)), b)
    return np.linalg.det(s[:, None, None] ** orders[:, None] * np.eye(2) - a - lagged)


def test_any_orders_and_two_delays_against_the_phase_on_the_axis():
    rng = np.random.default_rng(3)
    axis = 1j * np.append(0, np.geomspace(1e-6, 1e9, 20_000))
    for _ in range(25):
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
    with pytest.warns(UserWarning, match="too many roots"):
        assert fj.stability(linear(0.1, 0, [-10], [1]), [0]).verdict == "unstable"


def test_hundreds_of_components():
    weights = np.random.default_rng(2).normal(size=(200, 200)) / 12
    gains, zero = np.linalg.eigvals(weights), np.zeros(200)
    result = fj.stability(linear(1, -np.eye(200), [weights], [1]), zero)
    assert_same_roots(result.roots, lambert_roots(-1, gains, 1, result.cutoff))
    edge = 2 / np.pi * abs(np.angle(gains - 1.5)).min()
    undelayed = linear(1, weights - 1.5 * np.eye(200))
    found = fj.stability_boundary(undelayed, zero, "order", (1, 1.9), samples=3)
    assert found == pytest.approx(edge, abs=1e-10)


def test_multiple_roots():
    for delay in np.linspace(0.3, 3, 10):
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
    cubic = fj.multi_term(lambda t, y, k: -k * y, [3, 2, 1], [1, 2, 3], [0, 0, 0], 1)
    assert fj.stability_boundary(cubic, 0, "args", (1, 9)) == pytest.approx(
        6, abs=1e-10
    )
    turning = fj.multi_term(lambda t, y, _: -y, [1, 0.5], [1, -1 + 1j], [1j])
    z = np.roots([1, -1 + 1j, 1])
    assert_same_roots(fj.stability(turning, 0).roots, z[z.real > 0] ** 2)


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


def test_real_crossings():
    pitchfork = fj.stability_boundary(systems.lorenz(), [0, 0, 0], "rho", (0.2, 40))
    assert pitchfork == pytest.approx(1, abs=1e-10)
    # The branch y = p³ − 2 passes through the other one, y = 1.
    crossing = scalar(lambda y, p: (y - 1) * (p**3 - 2 - y), p=2)
    found = fj.stability_boundary(crossing, 6, "p", (0, 3))
    assert found == pytest.approx(3 ** (1 / 3), abs=1e-9)
    threshold = fj.stability_boundary(systems.sir(), [0.8, 0, 0.2], "beta", (0.01, 1))
    assert threshold == pytest.approx(0.1 / 0.8, abs=1e-10)


def test_boundary_at_the_end_of_the_bracket():
    assert (
        fj.stability_boundary(systems.lotka_volterra(), [3, 2], "order", (0.5, 1)) == 1
    )


@pytest.mark.parametrize("width", [0.2, 1e-3])
def test_window_between_ends_with_one_verdict(width):
    system = scalar(lambda y, p: (width**2 - (p - 0.43) ** 2) * y, p=0)
    found = fj.stability_boundary(system, 0, "p", (0, 1))
    assert found == pytest.approx(0.43 - width, abs=1e-10)


def test_fold_is_not_jumped():
    system = scalar(lambda y, p: p + y - y**3, p=0)
    with pytest.raises(ValueError, match=rf"ends at p = -{2 / 27**0.5:.4f}.*fold"):
        fj.stability_boundary(system, 1, "p", (-5, 5))


def test_fold_on_a_sample_is_no_crossing():
    with pytest.raises(ValueError, match="fold"):
        fj.stability_boundary(scalar(lambda y, p: p - y**2, p=1), 1, "p", (-1, 1))


def test_float32():
    with jax.enable_x64(False):
        delay = fj.stability_boundary(systems.hopfield(), LOBE, "delay", (0.1, 1.5))
        rho = fj.stability_boundary(systems.lorenz(order=1), WING, "rho", (2, 40))
        assert (
            fj.stability(systems.lotka_volterra(order=1), [3, 2]).verdict == "marginal"
        )
    assert_allclose([delay, rho], [0.939442, 470 / 19], rtol=1e-5)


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
def test_boundary_refusals(point, name, bracket, message):
    with pytest.raises(ValueError, match=message):
        fj.stability_boundary(systems.lorenz(), point, name, bracket)
