"""Kinds of motion."""

import jax.numpy as jnp
import numpy as np
import pytest
from problems import relaxation

import fracjax as fj
from fracjax import systems
from fracjax.measures import Period, Range

pytestmark = pytest.mark.slow

SECOND = {"b22": 3, "c22": -2.5}


def labels(orders, t1, **network):
    """P and the period; or SS or DS, as x2 keeps to one lobe or visits both."""
    grid = fj.sweep(
        systems.hopfield(**network),
        {"order": orders},
        t1,
        0.05,
        measure=[Period(), Range()],
    )
    found, extent = grid.values
    scroll = np.where(np.minimum(-extent.min, extent.max)[:, 1] > 2.36, "DS", "SS")
    named = np.where(found.kind == "chaotic", scroll, found.kind)
    return [
        f"P{k}" if k > 0 else str(other)
        for k, other in zip(found.period, named, strict=True)
    ]


def test_hopfield_tables():
    orders = [0.82, 0.84, 0.85, 0.90, 0.93, 0.945, 0.97, 0.99]
    assert labels(orders, 1000) == "P1 P1 P1 P1 P2 P4 SS DS".split()
    orders = [0.78, 0.79, 0.80, 0.83, 0.93, 0.97]
    assert labels(orders, 1000, **SECOND) == "DS DS SS SS SS DS".split()


@pytest.mark.parametrize(
    ("order", "network", "period"), [(0.92, {}, 1), (0.87, SECOND, 2)]
)
def test_a_doubled_period_that_is_dying_away_is_not_reported(order, network, period):
    system = systems.hopfield(order=order, **network)
    assert fj.classify(system, 1000, 0.05).kind == "undecided"
    assert fj.classify(system, 10_000, 0.05).period == period
    late = fj.bifurcation(system, {"order": [order]}, 10_000, 0.05).maxima[0]
    assert abs(late[period:] - late[:-period]).max() < 1e-4


def test_hopfield_chaos_has_its_ranges_and_needs_the_exact_delay():
    def chaotic_share(orders, **network):
        return np.mean(
            [label in ("SS", "DS") for label in labels(orders, 1000, **network)]
        )

    for low, high in [(0.65, 0.675), (0.705, 0.75), (0.95, 1)]:
        assert chaotic_share(np.linspace(low, high, 8)) >= 0.5
    assert chaotic_share(np.linspace(0.78, 0.94, 8)) == 0
    for low, high in [(0.65, 0.845), (0.89, 1)]:
        assert chaotic_share(np.linspace(low, high, 8), **SECOND) >= 0.5
    papers = [0.82, 0.84, 0.85, 0.90, 0.92]
    assert labels(papers, 1000, delay=0.97) == ["P1"] * 5
    assert not any(label[0] == "P" for label in labels(papers, 1000, delay=1.02))


def test_cancer_route_to_chaos():
    over = {"order": [0.85, 0.97, 0.992, 0.994, 0.998, 1]}
    found = fj.sweep(systems.cancer(), over, 8000, 0.01, measure=Period()).values
    assert found.period.tolist() == [0, 1, 1, 2, -1, -1]
    assert found.kind[-2:].tolist() == ["chaotic"] * 2


def forced(t, y, args):
    swell = jnp.exp(-args["fading"] * t)
    return (
        args["rate"] * y
        + jnp.sin(t)
        + args["second"] * swell * jnp.sin(args["omega"] * t)
    )


@pytest.mark.parametrize(
    ("changes", "kind", "period"),
    [
        ({}, "periodic", 1),
        ({"order": 1}, "periodic", 1),
        ({"second": 0.3, "omega": 1 / 3}, "periodic", 3),
        ({"second": 0.5}, "quasiperiodic", -1),
        ({"second": 0.5, "order": 1}, "quasiperiodic", -1),
        ({"second": 0.5, "fading": 1e-3}, "undecided", -1),
        ({"second": 0.5, "omega": 0.5, "fading": 1e-3}, "undecided", -1),
        ({"rate": 0.1, "order": 1}, "undecided", -1),
    ],
)
def test_forced_linear_system(changes, kind, period):
    args = {"rate": -1, "second": 0, "omega": 0.5**0.5, "fading": 0}
    found = fj.classify(
        fj.System(forced, 0.0, 0.8, args).replace(**changes), 1000, 0.05
    )
    assert (found.kind, found.period) == (kind, period)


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
    found = fj.classify(
        relaxation(order, complex(rate)), 1000, 0.02, component=jnp.real
    )
    assert (found.kind, found.period) == (kind, 0 if kind == "rest" else -1)


def test_the_lorenz_system_on_either_side_and_in_too_short_a_run():
    assert fj.classify(systems.lorenz(), 200, 0.005).kind == "chaotic"
    assert fj.classify(systems.lorenz(order=0.95), 200, 0.005).kind == "rest"
    assert fj.classify(systems.lorenz(), 5, 0.005).kind == "undecided"


def test_rest_wherever_the_hopfield_equilibria_are_well_within_stability():
    over = {"order": np.linspace(0.7, 1, 8), "delay": np.linspace(0.1, 0.8, 8)}
    grid = fj.sweep(systems.hopfield(), over, 1000, 0.05, measure=Period())
    assert (grid.values.kind == "rest").all()


def test_a_cycle_along_which_tangents_grow_is_not_chaos():
    def twins(t, y, _):
        x, u = y
        return jnp.stack([u, (1 - x**2) * u - x - 0.3 * (u[::-1] - u)])

    assert (
        fj.classify(fj.System(twins, [[2, 2], [0, 0]], 0.9), 400, 0.01).kind
        == "undecided"
    )


@pytest.mark.parametrize("t1", [100, 400, 1000])
def test_a_small_steady_ripple_on_a_drift_is_not_rest(t1):
    system = fj.System(lambda t, y, _: 37 - y + 0.01 * jnp.sin(t), 0, 0.8)
    assert fj.classify(system, t1, 0.01).kind in ("periodic", "undecided")


def test_bad_tolerance():
    with pytest.raises(ValueError, match="tolerance is 2"):
        fj.classify(relaxation(), 100, 0.1, tolerance=2)
