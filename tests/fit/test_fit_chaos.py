"""Fits of oscillating and chaotic data, made by `solve` with a far smaller step."""

import functools

import jax.numpy as jnp
import numpy as np
import pytest
from fit_problems import noisy

import fracjax as fj

pytestmark = pytest.mark.slow

CHUA = fj.systems.chua()
GUESS = CHUA.replace(order=[0.8, 0.8, 0.8])
SEEDS = range(2)


def record(system, t1, gap):
    solution = fj.solve(system, t1, gap / 16, save_every=16)
    return np.asarray(solution.ts), np.asarray(solution.ys)


@functools.cache
def chua_record():
    return record(CHUA, 60, 0.005)


def first(t, y, args):
    return y[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_chuas_orders_from_all_components(seed):
    ts, ys = chua_record()
    fit = fj.fit(GUESS, ts, noisy(ys, seed), ["order"])
    np.testing.assert_allclose(fit.estimates["order"], CHUA.order, atol=3e-3)
    assert "integral matching, then nudged runs with gain" in str(fit)
    assert "smooth" not in str(fit)


def test_a_wrong_model_that_nudging_hides_is_pointed_out():
    ts, ys = chua_record()
    fit = fj.fit(GUESS.replace(a2=3), ts, noisy(ys, 0), ["order"], route="nudged")
    assert "the model misses part of the motion" in str(fit)


@pytest.mark.parametrize("seed", SEEDS)
def test_chuas_orders_from_x1_alone(seed):
    ts, ys = chua_record()
    fit = fj.fit(GUESS, ts, {"x1": noisy(ys[:, 0], seed)}, ["order"])
    np.testing.assert_allclose(fit.estimates["order"], CHUA.order, atol=1e-2)
    assert np.all(abs(fit.estimates["order"] - CHUA.order) < 4 * fit.stderr["order"])


def test_sparse_uneven_data_that_start_late_and_have_a_gap():
    ts, ys = chua_record()
    kept = (np.random.default_rng(0).random(len(ts)) < 0.06) & (ts > 10)
    kept &= (ts < 30) | (ts > 36)
    fit = fj.fit(GUESS, ts[kept], noisy(ys, 0, 0.005)[kept], ["order", "a1"])
    np.testing.assert_allclose(fit.estimates["order"], CHUA.order, atol=5e-3)
    assert fit.estimates["a1"] == pytest.approx(10.725, rel=0.01)


def test_plain_least_squares_does_not_claim_to_fit_chaos():
    ts, ys = chua_record()
    with pytest.warns(fj.FitWarning):
        fj.fit(GUESS, ts[::10], noisy(ys, 0)[::10], ["order"], route="free", starts=1)


def test_a_wrong_model_is_not_made_right_by_nudging():
    ts, ys = chua_record()
    with pytest.warns(fj.FitWarning):
        fj.fit(CHUA.replace(a2=3.0), ts, noisy(ys, 0), ["order"], starts=1)


@pytest.mark.parametrize(("order", "delay"), [(0.8, 1.2), (1.2, 0.8)])
def test_hopfields_order_and_delay_in_its_chaotic_range(order, delay):
    network = fj.systems.hopfield(order=0.99)
    ts, ys = record(network, 300, 0.05)
    start = network.replace(order=0.99 * order, delay=delay)
    fit = fj.fit(start, ts, noisy(ys, 0), ["order", "delay"])
    assert fit.route == "nudged"
    assert fit.estimates == pytest.approx({"order": 0.99, "delay": 1}, rel=0.01)


def test_the_cancer_models_orders_and_two_rates():
    model = fj.systems.cancer()
    ts, ys = record(model, 300, 0.1)
    start = model.replace(order=[0.8, 0.8, 0.8], k1=1.3, k5=3.5)
    fit = fj.fit(start, ts, noisy(ys, 0), ["order", "k1", "k5"])
    assert fit.route == "free"  # A cycle is no chaos.
    np.testing.assert_allclose(fit.estimates["order"], model.order, atol=2e-3)
    assert fit.estimates["k1"] == pytest.approx(1.0, rel=0.005)
    assert fit.estimates["k5"] == pytest.approx(4.5, rel=0.005)


def test_nudging_gains_nothing_by_copying_the_noise():
    """At order 0, with k = −1, a nudged run could be the data themselves."""

    def driven(t, y, args):
        return args["A"] * jnp.sin(2 * t) - args["k"] * y

    system = fj.System(driven, 0, 0.7, {"k": 1.0, "A": 1.0})
    ts, ys = record(system, 60, 0.1)
    fit = fj.fit(system, ts, noisy(ys, 0, 0.07), ["order", "k", "A"])
    assert fit.route == "free"
    assert abs(fit.estimates["order"] - 0.7) < 3 * fit.stderr["order"] < 0.1


def test_lorenz_under_heavy_noise_and_when_sampled_too_sparsely():
    lorenz = fj.systems.lorenz(order=0.995, y0=[-5, -7, 20])
    (ts, ys), start = record(lorenz, 20, 0.01), lorenz.replace(order=0.9)
    for seed in range(2):
        fit = fj.fit(start, ts, noisy(ys, seed, 0.2))
        assert fit.estimates["order"] == pytest.approx(0.995, abs=4e-3)
    with pytest.warns(fj.FitWarning):
        fj.fit(start, ts[::25], noisy(ys, 0)[::25])


def test_rossler_from_x_follows_only_weak_nudging():
    rossler = fj.systems.rossler(order=0.92)
    ts, ys = record(rossler, 200, 0.1)
    fit = fj.fit(rossler.replace(order=0.87), ts, noisy(ys[:, 0], 0), observe=first)
    assert fit.estimates["order"] == pytest.approx(0.92, abs=2e-3)


def test_a_record_too_short_for_integral_matching_is_nudged_at_once():
    turn = fj.System(lambda t, y, w: [-w * y[1], w * y[0]], [1, 0], 1, args=0.95)
    ts = np.linspace(0, 20, 61)
    ys = noisy(np.stack([np.cos(ts), np.sin(ts)], 1), 0)
    fit = fj.fit(turn, ts, ys, "args", dt=1 / 3)
    assert fit.estimates["args"] == pytest.approx(1, abs=0.03)
