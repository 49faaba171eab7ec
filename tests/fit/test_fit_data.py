"""The forms that data come in, and bad requests."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from fit_problems import (
    DECAY,
    EXACT,
    FREE,
    GENERAL,
    TS,
    decay,
    fit_part,
    noisy,
    relaxed,
)
from scipy import optimize

import fracjax as fj

PAIR = fj.System(decay, [1.0, 1000.0], 0.9, {"k": 0.5}, names=["a", "$b$"])
BOTH = noisy(np.stack([EXACT, 1000 * EXACT], 1), 0)
FRAME = pd.DataFrame({"$b$": BOTH[:, 1], "a": BOTH[:, 0]}, index=TS)


def estimates(*data, system=PAIR, **options):
    return pytest.approx(fj.fit(system, *data, FREE, **options).estimates, rel=1e-6)


@pytest.mark.parametrize(
    ("ts", "ys"),
    [
        (FRAME.index, FRAME),
        (TS, FRAME.reset_index()),
        (pd.Series(TS), pd.DataFrame(BOTH, columns=["volts", "amps"])),
        (TS[:, None], FRAME.convert_dtypes()),
        (list(TS), BOTH.tolist()),
        (jnp.asarray(TS), {"a": BOTH[:, 0], "$b$": list(BOTH[:, 1])}),
        (TS[::-1], BOTH[::-1]),
    ],
)
def test_every_form_gives_the_same_fit(ts, ys):
    assert fj.fit(PAIR, ts, ys, FREE).estimates == estimates(TS, BOTH)


def test_every_kind_of_gap_gives_the_same_fit():
    gaps = np.random.default_rng(0).random(BOTH.shape) < 0.3
    expected = estimates(TS, np.where(gaps, np.nan, BOTH))
    nullable = pd.DataFrame(BOTH).convert_dtypes().mask(gaps)
    listed = np.where(gaps, None, BOTH).tolist()
    for ys in np.ma.array(BOTH, mask=gaps), nullable, listed:
        assert fj.fit(PAIR, TS, ys, FREE).estimates == expected


def test_a_component_that_was_not_measured():
    expected = estimates(TS, BOTH[:, 0], system=DECAY)
    for ys in BOTH * [1, np.nan], FRAME[["a"]], FRAME["a"]:
        assert fj.fit(PAIR, TS, ys, FREE).estimates == expected


def test_columns_are_matched_to_the_names_that_observe_gives():
    def observe(t, y, args):
        return {"$b$": y[0], "a": y[1]}

    fit = fj.fit(PAIR, TS, {"a": BOTH[:, 1], "$b$": BOTH[:, 0]}, FREE, observe)
    assert fit.estimates == estimates(TS, BOTH)


def test_uneven_unsorted_repeated_times_that_start_late():
    rng = np.random.default_rng(0)
    ts = rng.permutation(np.hstack([TS[20:], TS[20:30], rng.uniform(1, 5, 10)]))
    ys = relaxed(ts, 0.6, 2.0)
    fit = fj.fit(DECAY, ts - 7, ys, FREE, t0=-7)
    assert fit.estimates == pytest.approx({"order": 0.6, "k": 2}, rel=1e-4)
    ys = ys + 0.001 * (np.arange(101) == 17)
    assert fj.fit(DECAY, ts, ys, FREE).residuals.argmax() == 17


def test_sigma_weighs_as_in_scipy():
    sigma = 0.02 * EXACT
    ys = EXACT + sigma * np.random.default_rng(0).normal(size=101)
    best, covariance = optimize.curve_fit(relaxed, TS, ys, [0.6, 2], sigma=sigma)
    fit = fj.fit(DECAY, TS, ys, FREE, sigma=100 * sigma)
    assert list(fit.estimates.values()) == pytest.approx(best, rel=2e-4)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=0.02)


def test_every_form_of_sigma_gives_the_same_fit():
    expected = estimates(TS, BOTH, sigma=np.tile([1, 500], (101, 1)))
    named = {"$b$": 500, "a": 1}
    for sigma in [1, 500], named, pd.Series(named):
        assert fj.fit(PAIR, TS, BOTH, FREE, sigma=sigma).estimates == expected


def test_without_sigma_the_precise_column_counts_more():
    ys = np.stack([noisy(EXACT, 0, 0.3), noisy(1000 * EXACT, 1, 0.003)], 1)
    best = fj.fit(PAIR, TS, ys, FREE, sigma=[0.3, 3])
    assert fj.fit(PAIR, TS, ys, FREE).stderr == pytest.approx(best.stderr, rel=0.05)


@pytest.mark.slow
def test_states_that_are_trees_or_complex():
    def turning(t, y, args):
        return {"z": -args["k"] * 1j * y["z"], "x": -y["x"]}

    system = fj.System(turning, {"z": 1.0, "x": 1.0}, 0.9, {"k": 0.5})
    ys = {"z": fj.mittag_leffler(-2j * TS**0.6, 0.6), "x": relaxed(TS, 0.6, 1)}
    fit = fj.fit(system, TS, ys, FREE)
    assert fit.estimates == pytest.approx({"order": 0.6, "k": 2}, rel=1e-4)


def test_experiments_share_some_quantities_and_keep_others():
    ts, levels = [TS, TS[:60:2]], [3.0, -0.5]
    ys = [level * relaxed(t, 0.6, 2) for t, level in zip(ts, levels, strict=True)]
    fit = fit_part(GENERAL, ts, ys, [*FREE, "y0"], separate="y0")
    np.testing.assert_allclose(fit.estimates["y0"], levels, rtol=1e-4)
    assert fit.estimates["order"] == pytest.approx(0.6, abs=1e-4)
    assert fit.systems[1].y0 == fit.estimates["y0"][1]
    assert [len(table) for table in fit.residuals] == [101, 30]


def test_experiments_at_the_same_times():
    fit = fit_part(GENERAL, TS, [EXACT, 3 * EXACT], [*FREE, "y0"], separate="y0")
    np.testing.assert_allclose(fit.estimates["y0"], [1, 3], rtol=1e-4)


@pytest.mark.slow
def test_experiments_with_their_own_measured_inputs():
    def driven(t, y, args):
        return args["k"] * args["u"](t)

    ramps = [fj.Signal([0, 5], [0, 5 * slope]) for slope in (1, -3)]
    systems = [fj.System(driven, 0, 0.9, {"k": 1.0, "u": u}) for u in ramps]
    ys = 2 * TS**1.5 / (0.75 * np.sqrt(np.pi))
    fit = fj.fit(systems, TS, [ys, -3 * ys], FREE)
    assert fit.estimates == pytest.approx({"order": 0.5, "k": 2}, rel=1e-4)


def test_the_figure_shows_the_data_the_fit_and_the_residuals():
    fit = fj.fit(PAIR, TS, BOTH, FREE)
    upper, lower = fit.plot()
    np.testing.assert_array_equal(upper.lines[2].get_ydata(), BOTH[:, 1])
    np.testing.assert_allclose(lower.lines[1].get_ydata(), fit.residuals[:, 1])
    label = upper.get_legend().get_texts()[1]
    assert (label.get_text(), label.get_parse_math()) == ("$b$", False)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ts": TS[1:]}, "lengths differ"),
        ({"ys": BOTH.T}, "Transpose"),
        ({"ys": BOTH[:, 0]}, "observe="),
        ({"ys": FRAME[["a"]].reset_index()}, "Keep only columns"),
        ({"ts": np.where(TS == 1, np.nan, TS)}, "finite, but holds nan in row 20"),
        ({"ts": TS - 1}, "before t0"),
        ({"ts": TS + 2020}, "t0=2020 if at the first sample"),
        ({"ts": 0 * TS}, "later times"),
        ({"ts": pd.date_range("2020", periods=101)}, "dates"),
        ({"ts": pd.date_range("2020", periods=101, tz="UTC")}, "dates"),
        ({"ys": np.nan * BOTH}, "no finite data"),
        ({"ys": np.inf * BOTH}, "infinity"),
        ({"ys": [["1,5", "2"]] * 101}, "numbers"),
        ({"ys": 1j * BOTH}, "complex"),
        ({"ts": [1.0], "ys": [[0.5, np.nan]]}, "fewer data than unknowns"),
        ({"free": ["ordre"]}, "Unknown name 'ordre'.*'k'"),
        ({"free": []}, "free is empty"),
        ({"free": ["delay"]}, "cannot be fitted"),
        ({"free": ["order", "order[1]"]}, "already part"),
        ({"bounds": {"k": (1, 2)}}, "k starts at 0.5, outside its bounds"),
        ({"bounds": {"k": (2, 0)}}, "reversed"),
        ({"bounds": {"k": 2}}, "lower, upper"),
        ({"bounds": {"y0": (0, 1)}}, "names from free"),
        ({"sigma": 0}, "positive"),
        ({"sigma": [1, 2, 3]}, "sigma has shape"),
        ({"observe": lambda y: y}, "t, y, args"),
        ({"observe": lambda t, y, args: np.exp(y)}, "jax.numpy"),
        ({"ts": [TS, TS]}, "2 experiments"),
        ({"route": "nudged"}, "three cycles"),
        ({"optimiser": "adam"}, "Optax"),
        ({"starts": 0}, "above 0"),
        ({"system": decay}, "must be a System"),
    ],
)
def test_bad_requests_name_their_cause(changes, message):
    request = {"system": PAIR, "ts": TS, "ys": BOTH, "free": FREE}
    with pytest.raises((TypeError, ValueError), match=message):
        fj.fit(**request | changes)


def dosed_decay():
    doses = fj.Reset(lambda t, y, args: y + 1, at=[0, 2, 4])
    return DECAY.replace(y0=0, reset=doses)


def after_doses(ts):
    since = [ts - dose for dose in (0, 2, 4)]
    return sum((t > 0) * relaxed(np.maximum(t, 0), 0.8, 0.7) for t in since)


@pytest.mark.slow
def test_samples_at_the_time_of_a_dose_are_left_out_and_those_beside_it_count():
    ts = np.array([0, 0.3, 1, 1.999, 2, 2.3, 3, 4, 4.001, 4.5, 7.13])
    fit = fj.fit(dosed_decay(), ts, after_doses(ts), FREE)
    assert fit.estimates == pytest.approx({"order": 0.8, "k": 0.7}, rel=1e-3)
    assert np.isnan(fit.residuals).nonzero()[0].tolist() == [0, 4, 7]
    assert "Left out: 3 samples" in repr(fit)
    with pytest.raises(ValueError, match="Every sample is at the time of a Reset"):
        fj.fit(dosed_decay(), [2, 4], [0.3, 0.5], FREE)
