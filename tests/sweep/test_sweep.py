import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import delayed, relaxation

import fracjax as fj
from fracjax._output import progress as progress_module


def single_runs(system, over, t1, dt):
    points = itertools.product(*over.values())
    members = (system.replace(**dict(zip(over, p, strict=True))) for p in points)
    ends = np.array([fj.solve(member, t1, dt).ys[-1] for member in members])
    return ends.reshape(*map(len, over.values()), *ends.shape[1:])


@pytest.mark.parametrize(
    ("system", "over"),
    [
        (fj.systems.chua(), {"order": np.linspace(0.8, 1, 301)}),
        (fj.systems.chua(), {"order[2]": [0.9, 1], "a1": [9, 10, 11], "y0[0]": [1]}),
        (fj.systems.cancer(), {"y0": [[0.1, 0.2, 0.3], [0.3, 0.2, 0.1]]}),
        (fj.systems.hopfield(), {"delay": [0, 0.004, 0.5, 2.77], "b22": [2, 3]}),
        (delayed(history=jnp.cos), {"delay": [0.3, 1.234]}),
        (delayed(history=0.5), {"history": [0, 1, 2]}),
        (relaxation(), {"args": [-1, 2j]}),
    ],
)
def test_sweep_equals_its_single_runs(system, over):
    grid = fj.sweep(system, over, t1=3.03, dt=0.01)
    assert grid.ok.shape == tuple(map(len, over.values()))
    assert grid.ok.all()
    assert_allclose(grid.values, single_runs(system, over, 3.03, 0.01), atol=1e-11)


def test_pytree_state():
    system = fj.System(
        lambda t, y, _: {"a": -y["a"], "b": -y["b"]}, {"a": 1, "b": [2, 3]}, 1
    )
    values = fj.sweep(system, {"order": [1]}, 1, 1e-3).values
    assert_allclose(values["b"], np.exp(-1) * np.array([[2, 3]]), rtol=1e-6)


def test_precision_set_by_a_context_reaches_the_workers():
    with jax.enable_x64(False):
        values = fj.sweep(
            relaxation(1), {"args": np.linspace(-2, 0, 40)}, 1, 1e-3
        ).values
    assert values.dtype == np.float32
    assert_allclose(values, np.exp(np.linspace(-2, 0, 40)), atol=1e-5)


def test_float64_set_by_a_context_reaches_the_workers():
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):
            orders = np.arange(0.8, 1.005, 0.01)  # The last is a rounding above 1.
            values = fj.sweep(relaxation(), {"order": orders}, 1, 1e-4).values
    finally:
        jax.config.update("jax_enable_x64", True)
    assert_allclose(values[-1], np.exp(-1), atol=1e-8)


def test_failed_members_are_marked_and_counted_once():
    rates = [-1, -1e9, -2, -10, -3]
    with pytest.warns(fj.SweepWarning, match="2 of 5 members failed") as caught:
        grid = fj.sweep(relaxation(), {"args": rates}, 5, 0.1)
    assert [warning.filename for warning in caught] == [__file__]
    assert grid.ok.tolist() == [True, False, True, False, True]
    assert grid.result[3] == fj.RESULTS.unstable
    assert np.isnan(grid.values[1::2]).all()
    assert_allclose(
        grid.values[::2], single_runs(relaxation(), {"args": rates[::2]}, 5, 0.1)
    )


def test_new_values_do_not_compile_again(compilations):
    fj.bifurcation(fj.systems.hopfield(), {"order": [0.5, 0.6]}, 2, 0.05)
    compilations.clear()
    fj.bifurcation(fj.systems.hopfield(a=2), {"order": [0.7, 0.8, 0.9]}, 2, 0.05)
    assert not compilations


@pytest.mark.parametrize(
    ("seconds", "progress", "shown"),
    [(0, True, True), (0, False, False), (99, True, False)],
)
def test_progress_bar_on_long_runs(monkeypatch, capsys, seconds, progress, shown):
    monkeypatch.setattr(progress_module, "_QUIET_SECONDS", seconds)
    fj.sweep(relaxation(), {"order": [0.5, 0.6, 0.7]}, 1, 0.1, progress=progress)
    assert ("100%" in capsys.readouterr().err) == shown


def test_progress_is_reported_within_a_long_chunk(monkeypatch):
    shares = []
    monkeypatch.setattr(progress_module, "_LONG_CHUNK", 0)
    monkeypatch.setattr(
        progress_module.Progress, "_advance", lambda _, x: shares.append(x)
    )
    fj.sweep(relaxation(), {"order": [0.5]}, 100, 1e-3)
    assert len(shares) > 3
    assert sum(shares) == pytest.approx(1)


@pytest.mark.parametrize(
    ("over", "message"),
    [
        ({}, "dict from names to values"),
        ({"order": []}, "not empty"),
        ({"order": 0.5}, "system.replace"),
        ({"order": [0.5, 2.5, 0.7]}, "order must lie.*2.5"),
        ({"a": [1, np.nan]}, "finite values"),
        ({"delay": [1, -1]}, "not negative"),
        ({"tau": [1]}, "Unknown name 'tau'"),
        ({"max_delay": [1, 2]}, "max_delay"),
        (dict.fromkeys(["a", "I", "b22"], np.ones(10**4)), "too large.*fewer values"),
    ],
)
def test_bad_sweep(over, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fj.sweep(fj.systems.hopfield(), over, 1, 0.1)
