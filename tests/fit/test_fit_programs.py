"""Fits share their compiled programs, and yet follow the variables that they read."""

import gc

import jax
import numpy as np
import optax
import psutil
import pytest
from fit_problems import DECAY, EXACT, FREE, TS, noisy, relaxed
from scipy import optimize

import fracjax as fj

DOUBLED = False


def maybe_doubled(t, y, args):
    return 2 * y if DOUBLED else y


def test_fits_profiles_and_comparisons_follow_a_changed_global(monkeypatch):
    start = fj.System(lambda t, y, args: -args["k"] * y, 1.0, 0.9, {"k": 0.5})
    ys = noisy(np.exp(-2 * TS), 0)
    fit = fj.fit(start, TS, ys, FREE, maybe_doubled)
    assert fit.estimates["k"] == pytest.approx(2, rel=0.02)
    monkeypatch.setitem(globals(), "DOUBLED", True)
    (k,), _ = optimize.curve_fit(lambda t, k: 2 * np.exp(-k * t), TS, ys, [2.0])
    assert fit.compare_order_one().integer.estimates["k"] == pytest.approx(k, rel=0.01)
    squares = np.sum((2 * np.exp(-k * TS) - ys) ** 2) / np.sum(fit.residuals**2)
    assert fit.profile("order", [1.0]).loss == pytest.approx([squares], rel=0.01)
    again = fj.fit(start, TS, 2 * EXACT, FREE, maybe_doubled)
    assert again.estimates == pytest.approx({"order": 0.6, "k": 2}, rel=1e-4)


def test_a_fit_hands_back_the_users_own_functions():
    fit = fj.fit(DECAY, TS, noisy(EXACT, 0), FREE)
    for system in fit.system, fit.compare_order_one().integer.system:
        assert jax.tree.structure(system) == jax.tree.structure(DECAY)


def test_equal_code_new_data_and_a_finer_step_compile_nothing(compilations):
    def helper(ys, k):
        model = fj.System(lambda t, y, args: -args["k"] * y, 1.0, 0.9, {"k": k})
        return fj.fit(model, TS, ys, FREE, observe=lambda t, y, args: y)

    coarse = helper(noisy(EXACT, 0), 0.5)
    compilations.clear()
    for k in 1.0, 3.0:
        assert helper(EXACT, k).dt < coarse.dt
    assert not compilations


@pytest.mark.slow
def test_five_hundred_fits_of_a_field_defined_anew_keep_no_memory():
    def resident_after(count):
        for _ in range(count):
            model = fj.System(lambda t, y, args: -args["k"] * y, 1.0, 0.6, {"k": 2.0})
            fj.fit(model, TS, ys, FREE, dt=5 / 300, progress=False)
        gc.collect()
        return psutil.Process().memory_info().rss

    ys = noisy(EXACT, 0)
    before = resident_after(20)
    assert resident_after(500) - before < 30e6


@pytest.mark.slow
def test_an_optax_optimiser_reaches_the_same_minimum_and_compiles_once(compilations):
    ys = noisy(EXACT, 0)
    best, _ = optimize.curve_fit(relaxed, TS, ys, [0.6, 2.0])
    for _ in range(2):
        compilations.clear()
        fit = fj.fit(DECAY, TS, ys, FREE, optimiser=optax.adam(0.2), dt=5 / 300 / 8)
        for name, value in zip(FREE, best, strict=True):
            assert abs(fit.estimates[name] - value) < 0.4 * fit.stderr[name]
    assert not compilations
