"""Sweeps of the final state: their values, failures, precision and progress."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import mittag_leffler
from stored_sweeps import TERMS
from sweep_cases import ORDERS, long_sweep, relax

import fracjax as fj
from fracjax._output import progress as progress_module


def assert_equals_single_runs(system, over):
    grid = fj.sweep(system, over, t1=3.03, dt=0.01)
    assert grid.ok.shape == tuple(map(len, over.values()))
    assert grid.ok.all()
    points = itertools.product(*over.values())
    for index, point in zip(np.ndindex(grid.ok.shape), points, strict=True):
        member = system.replace(**dict(zip(over, point, strict=True)))
        ys = jax.device_get(fj.solve(member, 3.03, 0.01).ys)
        assert jax.tree.structure(grid.values) == jax.tree.structure(ys)
        for swept, single in zip(*map(jax.tree.leaves, (grid.values, ys)), strict=True):
            assert_allclose(swept[index], single[-1], atol=1e-11)


@pytest.mark.slow
def test_a_sweep_over_every_kind_of_name_equals_its_single_runs():
    over = {
        "delay": [0, 0.004, 0.5, 2.77],
        "b22": [2, 3],
        "order[1]": [0.9, 1],
        "y0": [[0.1, 0.2], [0.3, 0.1]],
        "y0[0]": [1],
        "history": [[0, 1], [2, 0]],
    }
    assert_equals_single_runs(fj.systems.hopfield(max_delay=3), over)


@pytest.mark.slow
def test_a_pytree_state_with_a_history_function_and_complex_values():
    system = fj.System(
        lambda t, y, lag, rate: {"a": -lag["a"], "b": rate * y["b"]},
        y0={"a": 1, "b": [2, 3]},
        order=0.8,
        args=1j,
        delay=1.0,
        max_delay=2,
        history=lambda t: {"a": jnp.cos(t), "b": jnp.ones(2)},
    )
    assert_equals_single_runs(system, {"delay": [0.3, 1.234], "args": [-1, 2j]})


def test_many_chunks_keep_their_members_in_order():
    rates = np.linspace(-2, 0, 21)
    exact = [[mittag_leffler(k, q).real for q in ORDERS] for k in rates]
    assert_allclose(relax(rates).values, exact, atol=1e-6)


def test_float32_set_by_a_context_reaches_the_workers():
    rates = np.linspace(-2, 0, 20)
    with jax.enable_x64(False):
        values = relax(rates).values
    assert values.dtype == np.float32
    assert_allclose(values[:, 1], np.exp(rates), atol=1e-5)


def test_float64_set_by_a_context_reaches_the_workers():
    jax.config.update("jax_enable_x64", False)
    try:
        with jax.enable_x64(True):
            values = relax([-1] * 10).values
    finally:
        jax.config.update("jax_enable_x64", True)
    assert_allclose(values[:, 1], np.exp(-1), atol=1e-8)


def test_failed_members_are_marked_and_counted_once():
    with pytest.warns(fj.SweepWarning, match="3 of 10 members failed") as caught:
        grid = relax([-1, -1e9, -2, -1000, -3])
    assert [warning.filename for warning in caught] == [relax.__code__.co_filename]
    assert grid.ok[:, 0].tolist() == [True, False, True, False, True]
    assert grid.result[3, 0] == fj.RESULTS.unstable
    assert (np.isnan(grid.values) == ~grid.ok).all()
    assert_allclose(grid.values[::2], relax([-1, -2, -3]).values, rtol=1e-12)


CLASHING = {"order[0]": [0.9, 0.5], "order[1]": [0.3, 0.8], "coefficients[0]": [1]}
CLASH = r"A lower term's order, 0.8, exceeds that of the highest term. Call multi_term"


@pytest.mark.core
def test_a_member_whose_orders_clash_is_not_called_unstable():
    where = r"1 of 4 .*order\[0\] = 0.5, order\[1\] = 0.8.*"
    with pytest.warns(fj.SweepWarning, match=where + CLASH):
        grid = fj.sweep(TERMS, CLASHING, 1, 0.01)
    assert grid.result.ravel().tolist() == [0, 0, 0, fj.RESULTS.bad_order]
    assert np.isnan(grid.values[1, 1]).all()
    assert np.isfinite(grid.values[grid.ok]).all()
    summary = " ".join(repr(grid).split())
    assert "1 FAILED (bad_order)" in summary
    assert CLASH in summary


@pytest.mark.slow
@pytest.mark.parametrize("verb", [fj.bifurcation, fj.basins])
def test_the_other_verbs_mark_it_alike(verb):
    with pytest.warns(fj.SweepWarning, match=CLASH):
        grid = verb(TERMS, CLASHING, 1, 0.01)
    assert grid.result.ravel().tolist() == [0, 0, 0, fj.RESULTS.bad_order]
    assert np.isnan(jax.tree.leaves(grid.values)[0][1, 1]).all()


def test_the_warning_names_each_cause():
    over = {"order[0]": [0.9], "order[1]": [0.4], "coefficients[0]": [-1e-9, 0, 1]}
    with pytest.warns(fj.SweepWarning, match="2 of 3") as caught:
        grid = fj.sweep(TERMS, over, 1, 0.01)
    first, second = str(caught[0].message).splitlines()
    assert "smaller step" in first
    assert "highest order must not be zero: leave such a term out" in second
    assert grid.result[0, 0, 1] == fj.RESULTS.bad_order


@pytest.mark.parametrize(
    ("seconds", "progress", "shown"),
    [(0, True, True), (0, False, False), (99, True, False)],
)
def test_progress_bar_on_long_runs(monkeypatch, capsys, seconds, progress, shown):
    monkeypatch.setattr(progress_module, "_QUIET_SECONDS", seconds)
    relax([-1, -2], progress=progress)
    assert ("100%" in capsys.readouterr().err) == shown


@pytest.mark.slow
def test_progress_is_reported_within_a_long_chunk(monkeypatch):
    shares = []
    monkeypatch.setattr(progress_module, "_LONG_CHUNK", 0)
    monkeypatch.setattr(
        progress_module.Progress, "_advance", lambda _, x: shares.append(x)
    )
    long_sweep()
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


def test_an_order_that_clashes_in_every_member_is_refused():
    with pytest.raises(ValueError, match="order, 0.95, exceeds"):
        fj.sweep(TERMS, {"order[1]": [0.3, 0.95]}, 1, 0.01)
