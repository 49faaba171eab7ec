"""Training the NARX observer offline, and the paper's results."""

import subprocess
import sys
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fracjax as fj
from fracjax.nn._observer import fitting

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
CANCER_A = np.diag([1, 0.6, -0.5])
TS = np.linspace(0, 3, 31)


def r_squared(estimate, truth):
    return 1 - np.mean((estimate - truth) ** 2, 0) / np.var(truth, 0)


def test_the_loss_scores_a_forecast_over_the_horizon():
    # From y = 1 the estimate rests at 1 until it is released, and then decays.
    model = fj.nn.NARXObserver(-1, 1, 99, 0.001, key=KEY)
    loss = model.loss(model.records(TS, np.ones(31), y0=0.99, horizon=2))
    estimate = 0.99 * np.exp(-np.maximum(TS - 1, 0))
    assert_allclose(loss, np.mean((1 - estimate) ** 2), rtol=2e-3)


def test_gaps_are_left_out_of_the_loss_and_its_gradient():
    # With ĝ = b the estimate rests at (b + 4) / 5, which is 0.2 − b / 5 below the data.
    model = fj.nn.NARXObserver(-1, 1, 4, 0.05, hidden=(), key=KEY)
    data = model.records(20 * TS, np.where(np.arange(31) % 3 == 1, np.nan, 1), y0=0.8)
    loss, slopes = jax.jit(jax.value_and_grad(type(model).loss))(model, data)
    assert_allclose(loss, 0.2**2)
    # Of the 21 samples, the first is too early for b to move it.
    assert_allclose(slopes.network.bias, -2 * 0.2 / 5 * 20 / 21, rtol=1e-4)


@pytest.mark.parametrize("within", [False, True])
def test_ctrl_c_keeps_the_finished_stages(monkeypatch, within):
    def one_stage(model, data, epochs, **options):
        five = fj.nn.Training(model, jnp.ones(5), None, jnp.array(5), jnp.array(True))
        if epochs == 7:
            stop = KeyboardInterrupt()
            vars(stop).update({"training": five} if within else {})
            raise stop
        return five

    monkeypatch.setattr(fitting, "train", one_stage)
    model = fj.nn.NARXObserver(-1, 0.8, 3, 0.05, hidden=3, key=KEY)
    ys = np.where(np.arange(31) % 3 == 1, np.nan, 10 + TS)
    with pytest.raises(KeyboardInterrupt) as caught:
        model.fit(TS, ys, epochs=5, polish=7)
    assert caught.value.training.epochs == 5 + 5 * within
    assert_allclose(caught.value.training.model.network.centre, 11.5)


def test_train_moves_every_layer_and_nothing_else():
    model = fj.nn.NARXObserver(-1, 0.8, 3, 0.05, hidden=(3, 3), delays=[0.2], key=KEY)
    data = model.records(TS, [np.sin(TS), np.cos(TS), TS, -TS])
    run = fj.nn.train(model, data, optimiser=optax.adamw(0.02), epochs=20, batch_size=2)
    assert run.losses[-1] < run.losses[0] / 2
    new, old = run.model, model
    for a, b in zip(new.network.hidden, old.network.hidden, strict=True):
        assert abs(a.weight - b.weight).max() > 0.01
    for part in (
        lambda m: m.A,
        lambda m: m.order,
        lambda m: m.feedback.gain,
        lambda m: m.network.spread,
    ):
        assert_array_equal(part(new), part(old))


def test_g_is_learned_in_any_units_from_uneven_times():
    def logistic(t, y, args):
        return y - y**2 / 5000

    ts = np.append(0, np.sort(np.random.default_rng(0).uniform(0, 8, 300)))
    ys = fj.solve(fj.System(logistic, 200, 0.9), 8, ts=ts).ys
    model = fj.nn.NARXObserver(1, 0.9, 4, 0.02, hidden=6, key=KEY)
    trained = model.fit(ts, ys, epochs=300, polish=100).model
    states = np.linspace(500, 4000, 50)[:, None]
    assert r_squared(trained.g(states), -(states**2) / 5000) > 0.9999
    again = trained.fit(ts, 2 * ys, epochs=300, polish=1).model
    assert_array_equal(again.network.spread, trained.network.spread)


def test_the_noise_is_not_learned():
    def predation(t, y, args):
        return [y[0] - y[0] * y[1], y[0] * y[1] - y[1]]

    ts = np.linspace(0, 26, 391)
    ys, seen = fj.solve(fj.System(predation, [2, 0.7], 0.95), 26, ts=ts).ys, ts <= 20
    noisy = ys[seen] + np.random.default_rng(0).normal(0, 0.01, ys[seen].shape)
    model = fj.nn.NARXObserver([0, 0], 0.95, 4, 0.04, key=KEY)
    forecast = model.fit(ts[seen], noisy).model.forecast(ts[seen], noisy, ts[~seen]).ys
    assert np.std(forecast - ys[~seen]) < 0.01


def test_seeds_train_at_once():
    @eqx.filter_vmap
    def losses(key):
        model = fj.nn.NARXObserver(-1, 0.8, 3, 0.05, hidden=3, key=key)
        return model.fit(TS, jnp.tanh(TS), epochs=30, polish=10).losses

    history = losses(jax.random.split(KEY, 2))
    assert (history[:, -1] < history[:, 0] / 10).all()
    assert history[0, -1] != history[1, -1]


def test_the_online_errors_are_a_tenth_of_the_papers():
    plant = fj.solve(fj.systems.cancer(uncertainty=0.005), 100, 0.0005)
    options = {"delays": 0.0005 * np.arange(1, 201), "hidden": (5, 5), "key": KEY}
    model = fj.nn.NARXObserver(CANCER_A, [0.97, 0.95, 0.97], 10, 0.0005, **options)
    run = model.adapt(plant.ts, plant.ys, y0=0.5, rate=100)
    errors = np.mean((run.ys - plant.ys) ** 2, 0)
    assert (errors < np.array([0.0048, 0.0062, 0.0068]) / 10).all()


def test_the_cancer_model_is_learned_and_forecast():
    plant, ts = fj.systems.cancer(), np.linspace(0, 163.5, 3271)
    ys, seen = np.asarray(fj.solve(plant, 163.5, ts=ts).ys), ts <= 120
    model = fj.nn.NARXObserver(CANCER_A, plant.order, 3, 0.025, key=KEY)
    trained = model.fit(ts[seen], ys[seen], horizon=43.5).model
    later = ys[~seen]
    g = jax.vmap(lambda y: plant.f(0, y, plant.args) - CANCER_A @ y)(later)
    assert (r_squared(trained.g(later), g) > 0.999).all()
    forecast = trained.forecast(ts[seen], ys[seen], ts[~seen]).ys
    assert (abs(forecast - later).max(0) < 0.05 * later.std(0)).all()


def test_the_script_prints_its_tables_and_draws_its_figures(tmp_path):
    root, script = Path(__file__).parents[2], "papers.cancer_observer"
    short = ["--t1=4", "--seeds=1", "--epochs=3", f"--output={tmp_path}"]
    printed = subprocess.check_output(
        [sys.executable, "-m", script, *short], cwd=root, encoding="utf-8"
    )
    assert "| integer law | 640, 730, 880 |" in printed
    assert "| tumour alone, also in training |" in printed
    assert len(list(tmp_path.glob("*.png"))) == 4
