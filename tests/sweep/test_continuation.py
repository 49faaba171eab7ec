"""Hysteresis."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import delayed
from stored_sweeps import TERMS

import fracjax as fj
from fracjax.measures import Final, Maxima

FOLD = 2 / 27**0.5
WELLS = {"lever": [1, 0], "powers": [0, 1, 0, -1]}  # p + y − y³
PITCHFORK = {"lever": [0, 1], "powers": [0, 0, 0, -1]}  # p y − y³
SADDLE_NODE = {"lever": [1, 0], "powers": [-1, 0, 1, 0]}  # p − 1 + y²


def cubic(t, y, args):
    a, b, c, d = args["powers"]
    return args["p"] * (args["lever"][0] + args["lever"][1] * y) + (
        a + y * (b + y * (c + y * d))
    )


def both_ways(field, y0, order, values, t1=200):
    system = fj.System(cubic, y0, order, {"p": 0, **field})
    measure = {"end": Final(), "tops": Maxima()}
    return fj.continuation(system, {"p": values}, t1, t1 / 10_000, measure=measure)


def test_a_pitchfork_has_no_hysteresis():
    rates = np.linspace(-1, 1, 11)
    both = both_ways(PITCHFORK, 0.5, 1, rates)
    for values in both.up.values["end"], both.down.values["end"]:
        assert_allclose(values, np.maximum(rates, 0) ** 0.5, atol=0.05)
    assert len(both.plot()) == 2


def test_hysteresis_lies_between_the_folds():
    pushes = np.random.default_rng(0).permutation(np.linspace(-0.7, 0.7, 15))
    both = both_ways(WELLS, -1, 0.9, pushes)["end"]
    assert ((both.up.values > 0) == (pushes > FOLD)).all()
    assert ((both.down.values > 0) == (pushes > -FOLD)).all()
    legend = both.plot().get_legend().get_texts()
    assert [text.get_text() for text in legend] == ["up", "down"]
    down = both.to_xarray().final.sel(direction="down")
    assert_allclose(down[:, 0], both.down.values)


def test_continuation_goes_on_past_a_failure():
    with pytest.warns(fj.SweepWarning, match="1 of 2") as caught:
        both = both_ways(SADDLE_NODE, -1, 1, [0, 2], t1=20)
    assert {warning.filename for warning in caught} == {__file__}
    assert both.down.ok.tolist() == [True, False]
    assert_allclose(both.down.values["tops"].final, [-1, np.nan])


@pytest.mark.slow
def test_a_member_starts_without_the_memory_slope_or_history_of_the_last():
    system = delayed(order=1.5, history=0.5, dy0=1.0)
    both = fj.continuation(system, {"delay": [1, 2]}, 0.5, 0.01, measure=Final())
    # Within one delay the field is constant: minus the history.
    integral = 0.5**1.5 / math.gamma(2.5)
    first = 1 + 0.5 - 0.5 * integral
    assert_allclose(both.up.values, [first, first * (1 - integral)], atol=1e-10)


@pytest.mark.slow
def test_a_multi_term_equation_restarts_its_lower_terms_and_skips_a_clash():
    over = {"coefficients[0]": [-3, 0, 1, 2]}
    with pytest.warns(fj.SweepWarning, match="1 of 4.*must not be zero"):
        both = fj.continuation(TERMS, over, 1, 0.01, measure=Final())
    assert both.up.result.tolist() == [0, fj.RESULTS.bad_order, 0, 0]
    assert np.isnan(both.up.values[1]).all()
    # The equation is linear, so each run multiplies y by its value from a start of 1.
    afresh = {"order[0]": [0.9], "order[1]": [0.4], "coefficients[0]": [-3, 1, 2]}
    factors = fj.sweep(TERMS, afresh, 1, 0.01).values[0, 0, :, 0]
    assert_allclose(both.up.values[both.up.ok, 0], factors.cumprod(), atol=1e-10)


@pytest.mark.parametrize("over", [{"y0": [1, 2]}, {"p": [0], "order": [1]}, {"p": []}])
def test_bad_continuation(over):
    with pytest.raises(ValueError, match="one real number|not empty"):
        fj.continuation(fj.System(cubic, 0, 1, {"p": 0, **WELLS}), over, 1, 0.01)


def test_an_interrupted_continuation_hands_over_its_runs(monkeypatch):
    pushes, runs = [1, -1, 0], iter(range(3, -1, -1))
    whole = both_ways(WELLS, -1, 0.9, pushes)["end"]

    def finish_chunk(_):
        if not next(runs):
            raise KeyboardInterrupt

    monkeypatch.setattr("fracjax._output.progress.Progress.finish_chunk", finish_chunk)
    with pytest.raises(KeyboardInterrupt, match="4 of 6") as caught:
        both_ways(WELLS, -1, 0.9, pushes)
    partial = caught.value.sweep["end"]
    assert_allclose(partial.up.values, whole.up.values)
    assert_allclose(partial.down.values, [whole.down.values[0], np.nan, np.nan])
    assert partial.down.result.tolist() == [0, -1, -1]
