"""Kinds of motion."""

import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax import systems
from fracjax.measures import Lyapunov, Maxima, Period, Range

FORCING = 1.0
LORENZ = systems.lorenz()
SECOND = {"b22": 3, "c22": -2.5}


def forced(t, y, args):
    second = args["second"] * jnp.exp(-args["fading"] * t) * jnp.sin(args["omega"] * t)
    first = FORCING * args["first"] * jnp.sin(t)
    return args["level"] + args["rate"] * y + first + second


def spiral(t, y, args):
    """Two copies of z′ = (rate + i omega) z."""
    return args["rate"] * y + args["omega"] * jnp.stack([-y[1], y[0], -y[3], y[2]])


def lorenz(t, y, args):
    """The last component is a copy of z."""
    copy = LORENZ.f(t, jnp.stack([y[0], y[1], y[3]]), LORENZ.args)[2]
    return jnp.stack([*LORENZ.f(t, y[:3], LORENZ.args), copy])


def twins(t, y, args):
    """Two van der Pol oscillators, which drift apart unless they start as one."""
    x, u = y[:2], y[2:]
    return jnp.concatenate([u, (1 - x**2) * u - x - 0.3 * (u[::-1] - u)])


FIELDS = [forced, spiral, lorenz, twins]


def any_field(t, y, args):
    return jnp.stack([f(t, y, args) for f in FIELDS])[args["field"].astype(int)]


def classify(field, y0, order, t1=1000, **args):
    """The kind and period. All fields share a state of four, and so a program."""
    usual = {"level": 0, "rate": -1, "first": 1, "second": 0, "fading": 0}
    args = {"field": FIELDS.index(field), "omega": 0.5**0.5, **usual, **args}
    system = fj.System(any_field, np.resize(y0, 4), order, args)
    found = fj.classify(system, t1, t1 / 50_000)
    return found.kind, found.period


@pytest.mark.parametrize(
    ("order", "args", "kind", "period"),
    [
        (0.8, {}, "periodic", 1),
        (1, {}, "periodic", 1),
        (0.8, {"second": 0.3, "omega": 1 / 3}, "periodic", 3),
        (0.8, {"second": 0.5}, "quasiperiodic", -1),
        (1, {"second": 0.5}, "quasiperiodic", -1),
        (0.8, {"second": 0.5, "fading": 1e-3}, "undecided", -1),
        (0.8, {"second": 0.5, "omega": 0.5, "fading": 1e-3}, "undecided", -1),
        (1, {"rate": 0.1}, "undecided", -1),
    ],
)
def test_forced_linear_system(order, args, kind, period):
    assert classify(forced, 0, order, **args) == (kind, period)


@pytest.mark.parametrize(
    ("order", "rate", "kind"),
    [
        (0.3, -1, "rest"),
        (0.9, -1, "rest"),
        (1, -1, "rest"),
        (1.5, -1, "rest"),
        (1, 0, "rest"),
        (1, -0.02 + 1j, "rest"),
        (1, -1e-3 + 1j, "undecided"),
        (1, 1e-2 + 1j, "undecided"),
        (1, -1e-4, "undecided"),
        (0.5, 1e-3, "undecided"),
    ],
)
def test_linear_systems_rest_only_if_they_are_seen_to(order, rate, kind):
    found = classify(spiral, [1, 0], order, rate=rate.real, omega=rate.imag)
    assert found == (kind, 0 if kind == "rest" else -1)


@pytest.mark.parametrize(
    ("order", "t1", "kind"),
    [(0.995, 200, "chaotic"), (0.95, 200, "rest"), (0.995, 5, "undecided")],
)
def test_the_lorenz_system_on_either_side_and_in_too_short_a_run(order, t1, kind):
    y0 = np.asarray(LORENZ.y0)[[0, 1, 2, 2]]
    assert classify(lorenz, y0, order, t1)[0] == kind


def test_a_cycle_along_which_tangents_grow_is_not_chaos():
    assert classify(twins, [2, 2, 0, 0], 0.9, 400)[0] == "undecided"


@pytest.mark.parametrize("t1", [100, 400, 1000])
def test_a_small_steady_ripple_on_a_drift_is_not_rest(t1):
    kind, _ = classify(forced, 0, 0.8, t1, level=37, first=0.01)
    assert kind in ("periodic", "undecided")


@pytest.mark.slow
def test_classify_follows_a_global(monkeypatch):
    assert classify(forced, 1, 1) == ("periodic", 1)
    monkeypatch.setitem(globals(), "FORCING", 0.0)
    assert classify(forced, 1, 1) == ("rest", 0)


def test_bad_tolerance():
    with pytest.raises(ValueError, match="tolerance is 2"):
        fj.classify(LORENZ, 100, 0.1, tolerance=2)


def hopfield(orders, delay=1.0, t1=1000, **network):
    """At most eight orders, so that all sweeps of one length share a program."""
    system = systems.hopfield(max_delay=2, **network)
    measure = [Period(), Range(), Maxima("x1"), Lyapunov()]
    over = {"order": orders, "delay": [delay]}
    return fj.sweep(system, over, t1, 0.05, measure=measure)


def labels(orders, **network):
    """P and the period; or SS or DS, as x2 keeps to one lobe or visits both."""
    found, extent, *_ = hopfield(orders, **network).values
    scroll = np.where(np.minimum(-extent.min, extent.max)[..., 1] > 2.36, "DS", "SS")
    named = np.where(found.kind == "chaotic", scroll, found.kind)
    pairs = zip(found.period.flat, named.flat, strict=True)
    return [f"P{k}" if k > 0 else str(other) for k, other in pairs]


@pytest.mark.slow
def test_hopfield_tables():
    orders = [0.82, 0.84, 0.85, 0.90, 0.93, 0.945, 0.97, 0.99]
    assert labels(orders) == "P1 P1 P1 P1 P2 P4 SS DS".split()
    orders = [0.78, 0.79, 0.80, 0.83, 0.93, 0.97]
    assert labels(orders, **SECOND) == "DS DS SS SS SS DS".split()


@pytest.mark.slow
def test_the_maxima_of_hopfield_double():
    expected = {
        0.9: [0.0361],
        0.93: [0.0018, 0.0407],
        0.945: [-0.0387, -0.0095, 0.0364, 0.0433],
    }
    # Mirrored starts put one of each pair on the lobe x2 > 0.
    starts = [0.4, 0.6], [-0.4, -0.6]
    found = [hopfield(list(expected), y0=y0).values[2].maxima for y0 in starts]
    for *pair, levels in zip(*found, expected.values(), strict=True):
        maxima = min((row[~np.isnan(row)] for row in pair), key=np.mean)
        assert_allclose(np.sort(maxima[-len(levels) :]), levels, atol=1.5e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("order", "network", "period"), [(0.92, {}, 1), (0.87, SECOND, 2)]
)
def test_a_doubled_period_that_is_dying_away_is_not_reported(order, network, period):
    assert labels([order], **network) == ["undecided"]
    found, _, peaks, _ = hopfield([order], t1=10_000, **network).values
    assert found.period == period
    late = peaks.maxima[0, 0]
    assert abs(late[period:] - late[:-period]).max() < 1e-4


@pytest.mark.slow
def test_the_exponent_of_hopfields_double_scroll():
    found, _, _, rate = hopfield([0.99], t1=10_000).values
    assert_allclose([found.exponent, rate.exponents[..., 0]], 0.16, atol=0.02)


@pytest.mark.slow
def test_hopfield_chaos_has_its_ranges_and_needs_the_exact_delay():
    def chaotic_share(low, high, **network):
        return np.isin(
            labels(np.linspace(low, high, 8), **network), ["SS", "DS"]
        ).mean()

    for orders in [(0.65, 0.675), (0.705, 0.75), (0.95, 1)]:
        assert chaotic_share(*orders) >= 0.5
    assert chaotic_share(0.78, 0.94) == 0
    for orders in [(0.65, 0.845), (0.89, 1)]:
        assert chaotic_share(*orders, **SECOND) >= 0.5
    papers = [0.82, 0.84, 0.85, 0.90, 0.92]
    assert labels(papers, delay=0.97) == ["P1"] * 5
    assert not any(label[0] == "P" for label in labels(papers, delay=1.02))


@pytest.mark.slow
def test_rest_wherever_the_hopfield_equilibria_are_well_within_stability():
    for delay in np.linspace(0.1, 0.8, 8):
        assert labels(np.linspace(0.7, 1, 8), delay=delay) == ["rest"] * 8


@pytest.mark.slow
def test_members_that_diverge_show_as_failed_and_never_as_chaos():
    system = systems.hopfield(max_delay=2, a=5)
    over = {"order": [0.9, 0.1], "delay": [0.1, 0.2]}  # The step is too long for 0.1.
    measure = [Period(), Range(), Maxima("x1"), Lyapunov()]
    with pytest.warns(fj.SweepWarning):
        grid = fj.sweep(system, over, 1000, 0.05, measure=measure)
    assert grid.values[0].kind.tolist() == [["rest", "rest"], ["failed", "failed"]]
    assert np.isnan(grid.values[3].exponents[1]).all()
    legends = (grid[i].plot().get_legend().get_texts() for i in (0, 3))
    keys = [[text.get_text() for text in legend] for legend in legends]
    assert keys == [["rest", "failed"], ["failed"]]


@pytest.mark.slow
def test_cancer_route_to_chaos():
    over = {"order": [0.85, 0.97, 0.992, 0.994, 0.9995, 1]}
    found = fj.sweep(systems.cancer(), over, 8000, 0.01, measure=Period()).values
    assert found.period.tolist() == [0, 1, 1, 2, -1, -1]
    assert found.kind[-2:].tolist() == ["chaotic"] * 2
