"""Which times are kept, and continuing a run."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import delayed, relaxation

import fracjax as fj


@pytest.fixture(scope="module")
def full():
    return fj.solve(fj.systems.chua(), 3.01, 0.01)


@pytest.mark.parametrize(
    ("t0", "t1", "dt"), [(-2, 0.8, 1), (0, 0.3, 0.1), (0.1, 0.115, np.float32(0.005))]
)
def test_grid_ends_exactly_at_t1(t0, t1, dt):
    ts = fj.solve(relaxation(rate=0.0), t1, dt, t0=t0).ts
    assert (ts[0], ts[-1]) == (t0, t1)
    assert_allclose(ts, np.linspace(t0, t1, 4), atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("every", [2, 8, 50, 10**12])
def test_every_kth_step_and_the_last(full, every):
    sol = fj.solve(fj.systems.chua(), 3.01, 0.01, save_every=every)
    kept = [*range(0, 301, every), 301]
    assert_array_equal(sol.ts, full.ts[np.array(kept)])
    assert_allclose(sol.ys, full.ys[np.array(kept)], atol=1e-13)


@pytest.mark.parametrize(
    "ts",
    [
        [3.01],
        [0],
        [2.5, 0.004, 2.5, 3.01, 0, 0.005],
        np.linspace(1, 1.2, 100),
        np.linspace(0, 3.01, 2000),
    ],
)
def test_given_times_are_interpolated(full, ts):
    sol = fj.solve(fj.systems.chua(), 3.01, 0.01, ts=ts)
    assert_array_equal(sol.ts, ts)
    expected = np.transpose([np.interp(ts, full.ts, y) for y in full.ys.T])
    assert_allclose(sol.ys, expected, atol=1e-12)


@pytest.mark.slow
def test_times_may_be_traced(full):
    at = jax.vmap(lambda t: fj.solve(fj.systems.chua(), 3.01, 0.01, ts=t[None]).ys[0])
    assert_allclose(at(jnp.array([1.0, 2.0])), full.ys[100:201:100], atol=1e-12)


@pytest.mark.slow
@pytest.mark.parametrize(
    "system",
    [
        fj.systems.chua(),
        delayed(delay=0.335, history=jnp.cos),
        relaxation(y0=np.ones(9)),
    ],
)
def test_continued_run_equals_one_run(system):
    whole = fj.solve(system, 3, 0.01)
    sol, start = fj.solve(system, 0.13, 0.01, horizon=3), 13
    for end in (14, 157, 300):
        sol = fj.solve(system, end / 100, resume=sol)
        assert_allclose(sol.ts, whole.ts[start : end + 1], atol=1e-14)
        assert_allclose(sol.ys, whole.ys[start : end + 1], atol=1e-11)
        start = end


@pytest.mark.slow
def test_segmented_runs_continue():
    system = delayed(delay=0.01).replace(y0=np.ones(300))
    first = fj.solve(system, 2.003, 1e-3, horizon=4, save_every=500)
    sol = fj.solve(system, 4, resume=first, ts=[2.004, 4])
    expected = fj.solve(delayed(delay=0.01), 4, 1e-3, ts=[2.004, 4]).ys
    assert_allclose(sol.ys[:, 0], expected, atol=1e-11)


@pytest.mark.slow
def test_continuation_may_change_args_and_is_differentiable():
    def resumed(rate):
        first = fj.solve(relaxation(), 1, 0.01, horizon=2)
        return fj.solve(relaxation(rate=rate), 2, resume=first).ys[-1]

    def switched(rate):
        system = fj.System(
            lambda t, y, r: jnp.where(t > 1.005, r, -1) * y, 1, 0.6, rate
        )
        return fj.solve(system, 2, 0.01).ys[-1]

    actual, expected = (
        jax.jit(jax.value_and_grad(f))(-2.0) for f in (resumed, switched)
    )
    assert_allclose(actual, expected, atol=1e-11)


@pytest.mark.slow
def test_equal_legs_compile_once(compilations):
    system = delayed()
    sol = fj.solve(system, 2, resume=fj.solve(system, 1, 0.01, horizon=9))
    compilations.clear()
    for t1 in range(3, 10):
        sol = fj.solve(system, t1, 0.01, resume=sol)
    assert not compilations


@pytest.mark.parametrize(
    ("changes", "arguments", "message"),
    [
        ({}, {"t1": 11}, "past the horizon, 10"),
        ({}, {"t1": 1}, "later t1"),
        ({}, {"t1": 2.004}, "not on the grid.*2.0"),
        ({}, {"t1": 2, "dt": 0.02}, "cannot change dt"),
        ({}, {"t1": 2, "t0": 1}, "cannot change t0"),
        ({}, {"t1": 2, "horizon": 20}, "cannot change horizon"),
        ({}, {"t1": 2, "ts": [0.5]}, "outside the span"),
        ({"order": 0.5}, {"t1": 2}, "cannot change y0 or order"),
        ({"y0": [1, 1]}, {"t1": 2}, "cannot change y0 or order"),
        ({"delay": 3}, {"t1": 2}, "larger max_delay"),
    ],
)
def test_impossible_continuations_are_refused(changes, arguments, message):
    first = fj.solve(delayed(), 1, 0.01, horizon=10)
    with pytest.raises(ValueError, match=message):
        fj.solve(delayed().replace(**changes), resume=first, **arguments)


def test_continuing_needs_a_horizon():
    with pytest.raises(ValueError, match="horizon="):
        fj.solve(delayed(), 2, resume=fj.solve(delayed(), 1, 0.01))
