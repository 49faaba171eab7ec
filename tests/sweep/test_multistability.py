"""Basins of attraction, and hysteresis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj
from fracjax import systems
from fracjax.measures import Final


def wells(t, y, args):
    return args["push"] + y - y**3


BISTABLE = fj.System(wells, -1.0, 0.9, {"push": 0})
FOLD = 2 / 27**0.5


def test_four_basins_are_the_quadrants():
    starts = np.linspace(-1.9, 1.5, 9)
    system = BISTABLE.replace(y0=[0, 0], order=[0.5, 0.9])
    found = fj.basins(system, {"y0[0]": starts, "y0[1]": starts}, 200, 0.01)
    corners = np.stack(np.meshgrid(*2 * [np.sign(starts)], indexing="ij"), -1)
    assert_allclose(found.attractors.mean[found.labels], corners, atol=0.03)
    assert np.bincount(found.labels.ravel()).tolist() == [25, 20, 20, 16]
    assert len(found.plot().get_legend().get_texts()) == 4
    assert (found.to_xarray().attractor == found.labels).all()


@pytest.mark.parametrize(("order", "count"), [(0.9, 2), (0.97, 2), (0.99, 1)])
def test_hopfield_has_mirror_attractors_until_they_merge(order, count):
    starts = np.linspace(-1, 1, 8)
    over = {"y0[0]": starts, "y0[1]": 3 * starts}
    labels = fj.basins(systems.hopfield(order=order), over, 1000, 0.05).labels
    assert labels.max() + 1 == count
    assert (labels + labels[::-1, ::-1] == count - 1).all()


def test_one_attractor_is_one_basin_and_divergence_is_none():
    system = fj.System(lambda t, y, _: y**2 - y, 0.0, 0.8)
    with pytest.warns(fj.SweepWarning, match="2 of 6"):
        found = fj.basins(system, {"y0": [-2, -1, 0, 0.5, 2, 3]}, 100, 0.01)
    assert found.labels.tolist() == [0, 0, 0, 0, -1, -1]
    assert found.plot().get_legend().get_texts()[0].get_text() == "failed"


def test_a_wide_window_does_not_merge_attractors():
    system = fj.System(
        lambda t, y, _: [y[1], y[0] - y[0] ** 3 - y[1] / 2], [0, 0], 0.95
    )
    starts = np.linspace(-20, 20, 8)
    found = fj.basins(system, {"y0[0]": starts, "y0[1]": starts}, 100, 0.005)
    assert_allclose(np.sort(found.attractors.mean[:, 0]), [-1, 1], atol=0.02)


def test_a_pitchfork_has_no_hysteresis():
    system, rates = (
        fj.System(lambda t, y, m: m * y - y**3, 0.5, 1, 0),
        np.linspace(-1, 1, 11),
    )
    both = fj.continuation(system, {"args": rates}, 200, 0.02, measure=[Final()] * 2)
    for values in both.up.values[0], both.down.values[0]:
        assert_allclose(values, np.maximum(rates, 0) ** 0.5, atol=0.05)
    assert len(both.plot()) == 2


def test_hysteresis_lies_between_the_folds():
    pushes = np.random.default_rng(0).permutation(np.linspace(-0.7, 0.7, 15))
    both = fj.continuation(BISTABLE, {"push": pushes}, 200, 0.02, measure=Final())
    assert ((both.up.values > 0) == (pushes > FOLD)).all()
    assert ((both.down.values > 0) == (pushes > -FOLD)).all()
    assert [t.get_text() for t in both.plot().get_legend().get_texts()] == [
        "up",
        "down",
    ]
    assert_allclose(
        both.to_xarray().final.sel(direction="down")[:, 0], both.down.values
    )


@pytest.mark.parametrize(
    ("system", "name"),
    [
        (systems.mackey_glass(history=0.5), "delay"),
        (systems.bagley_torvik(), "coefficients[2]"),
    ],
)
def test_each_member_starts_afresh_from_the_last(system, name):
    both = fj.continuation(system, {name: [1, 2]}, 3, 0.01, measure=Final())
    y0 = np.array(fj.solve(system.replace(**{name: 1}), 3, 0.01).ys[-1])
    if y0.ndim:
        y0[2] = 0
    second = system.replace(y0=y0, history=None, **{name: 2})
    assert_allclose(both.up.values[1], fj.solve(second, 3, 0.01).ys[-1], atol=1e-10)


def test_continuation_goes_on_past_a_failure():
    system = fj.System(lambda t, y, push: push + y**2 - 1, -1.0, 1, 0)
    with pytest.warns(fj.SweepWarning, match="1 of 2"):
        both = fj.continuation(system, {"args": [0, 2]}, 20, 0.01)
    assert both.down.ok.tolist() == [True, False]
    assert_allclose(both.down.values.final, [-1, np.nan])


@pytest.mark.parametrize(
    "over", [{"y0": [1, 2]}, {"push": [0], "order": [1]}, {"push": []}]
)
def test_bad_continuation(over):
    with pytest.raises(ValueError, match="one real number|not empty"):
        fj.continuation(BISTABLE, over, 1, 0.01)


def test_an_interrupted_continuation_hands_over_its_runs(monkeypatch):
    over, runs = {"push": [1, -1, 0]}, iter(range(3, -1, -1))
    whole = fj.continuation(BISTABLE, over, 20, 0.02, measure=Final())

    def finish_chunk(_):
        if not next(runs):
            raise KeyboardInterrupt

    monkeypatch.setattr("fracjax._output.progress.Progress.finish_chunk", finish_chunk)
    with pytest.raises(KeyboardInterrupt, match="4 of 6") as caught:
        fj.continuation(BISTABLE, over, 20, 0.02, measure=Final())
    partial = caught.value.sweep
    assert_allclose(partial.up.values, whole.up.values)
    assert_allclose(partial.down.values, [whole.down.values[0], np.nan, np.nan])
    assert partial.down.result.tolist() == [0, -1, -1]
