"""Fits of regular problems, against closed forms and SciPy."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from fit_problems import (
    DECAY,
    EXACT,
    FREE,
    GENERAL,
    TS,
    assert_estimates,
    fit_part,
    noisy,
    relaxed,
)
from scipy import optimize, special

import fracjax as fj

DENSE = np.linspace(0, 5, 1001)


def test_exact_data_give_the_exact_values_whatever_the_step_must_be():
    fit = fj.fit(DECAY, TS, EXACT, FREE)
    assert fit.converged
    assert fit.estimates == pytest.approx({"order": 0.6, "k": 2.0}, rel=3e-5)
    assert fit.system.order == fit.estimates["order"]
    assert fit.dt < TS[1] / 8


@pytest.mark.core
def test_estimates_and_errors_agree_with_scipy_on_the_closed_form():
    ys = noisy(EXACT, 0)
    best, covariance = optimize.curve_fit(relaxed, TS, ys, [0.6, 2.0])
    errors = np.sqrt(np.diag(covariance))
    fit = fj.fit(DECAY, TS, ys, FREE)
    assert np.all(abs(best - list(fit.estimates.values())) < 0.1 * errors)
    np.testing.assert_allclose(fit.covariance, covariance, rtol=0.02)
    lower, upper = fit.intervals(0.9)["k"]
    reach = special.stdtrit(len(TS) - 2, 0.95) * errors[1]
    assert (upper - lower) / 2 == pytest.approx(reach, rel=0.02)
    np.testing.assert_allclose(fit.residuals, ys - relaxed(TS, *best), atol=2e-4)


@pytest.mark.parametrize(("start", "order"), [(0.7, 1.3), (1.4, 0.8), (1.0, 0.3)])
def test_the_order_crosses_one(start, order):
    fit = fj.fit(DECAY.replace(order=start), TS, relaxed(TS, order, 2.0), FREE)
    assert fit.estimates["order"] == pytest.approx(order, abs=1e-4)


@pytest.mark.parametrize(("unit", "level"), [(1e-6, 1e6), (1e6, 1e-6), (1, 1)])
def test_quantities_of_any_scale_need_no_rescaling(unit, level):
    k = 2 / unit**0.6
    ys = level * (3 - 2 * EXACT)
    system = GENERAL.replace(y0=level / 2, order=0.65, k=k / 3)
    fit = fit_part(system, unit * TS, ys, ["order", "k", "push", "y0"])
    assert_estimates(fit, 1e-3, order=0.6, k=k, push=3 * level * k, y0=level)


def test_a_parameter_changes_its_sign():
    fit = fj.fit(DECAY.replace(k=-0.3), TS, EXACT, FREE)
    assert fit.estimates["k"] == pytest.approx(2.0, rel=1e-4)


def delayed(t, y, lag, args):
    return -lag


@pytest.mark.slow
def test_a_delay_outgrows_its_first_bound():
    ts, k = np.linspace(0, 8, 81), np.arange(1, 12)[:, None]
    terms = (-1) ** k * np.maximum(ts - (k - 1) * 1.2, 0) ** (0.8 * k)
    ys = 1 + (terms / special.gamma(0.8 * k + 1)).sum(0)
    fit = fj.fit(fj.System(delayed, 1, 0.6, delay=0.6), ts, ys, ["order", "delay"])
    assert fit.estimates == pytest.approx({"order": 0.8, "delay": 1.2}, rel=1e-4)


@pytest.mark.slow
def test_a_multi_term_equation_is_fitted_to_y_within_its_structure():
    # y = t² solves y″ + 0.5 D^1.4 y + 2y = this force.
    def force(t, y, args):
        return 2 + t**0.6 / special.gamma(1.6) + 2 * t**2

    system = fj.multi_term(force, [2, 1.7, 0], [1, 1.0, 2], [0, 0])
    fit = fj.fit(system, TS, TS**2, ["order[1]", "coefficients[1]"])
    expected = {"order[1]": 1.4, "coefficients[1]": 0.5}
    assert fit.estimates == pytest.approx(expected, rel=1e-3)
    with pytest.raises(ValueError, match="fixed by the structure"):
        fj.fit(system, TS, TS**2, "order[2]")


@pytest.mark.parametrize(("start", "solver"), [(0.2, None), (2.0, fj.PECE())])
def test_trial_points_that_blow_up_are_stepped_back_from(start, solver):
    ts, system = np.linspace(0, 0.97, 101), GENERAL.replace(order=1, k=0, square=start)
    fit = fit_part(system, ts, 1 / (1 - ts), ["square"], solver=solver)
    assert_estimates(fit, 1e-4, square=1)


def test_a_start_from_which_nothing_runs_is_an_error():
    with pytest.raises(fj.SolveError, match="starting values"):
        fit_part(GENERAL.replace(square=100), TS, EXACT, FREE, dt=5 / 300)


def test_an_estimate_on_a_bound_is_named_and_the_rest_are_still_best():
    fit = fj.fit(DECAY, TS, EXACT, FREE, bounds={"order": (0.7, None)})
    (k,), _ = optimize.curve_fit(lambda t, k: relaxed(t, 0.7, k), TS, EXACT, [2.0])
    assert fit.estimates == pytest.approx({"order": 0.7, "k": k}, rel=2e-3)
    assert fit.at_bound == ["order"]
    assert "On a bound: order" in str(fit)


def test_quantities_that_the_data_cannot_tell_apart_are_named():
    fit = fit_part(GENERAL, TS, noisy(EXACT, 0), ["order", "k", "gain", "idle"])
    assert sorted(map(sorted, fit.confounded)) == [["gain", "k"], ["idle"]]
    assert fit.stderr["k"] == fit.stderr["idle"] == np.inf
    assert abs(fit.estimates["order"] - 0.6) < 3 * fit.stderr["order"] < 0.01
    assert "cannot tell apart: gain, k" in str(fit)


def test_constant_data_say_nothing_of_the_order():
    fit = fj.fit(DECAY, TS, np.ones(101), FREE)
    assert fit.estimates["k"] == pytest.approx(0, abs=1e-8)
    assert not fit.stderr["order"] < 1


def test_a_fit_that_did_not_converge_says_so_everywhere():
    with pytest.warns(fj.FitWarning, match="NOT converge"):
        fit = fj.fit(DECAY, TS, noisy(EXACT, 0), FREE, max_iterations=1, starts=1)
    assert not fit.converged
    assert str(fit).startswith("The fit did NOT converge")
    assert np.isnan([*fit.stderr.values(), *fit.intervals()["k"]]).all()
    assert fit.plot()[0].get_title() == "NOT CONVERGED"


def test_a_model_that_cannot_follow_the_data_has_not_converged():
    with pytest.warns(fj.FitWarning):
        fit = fj.fit(DECAY, TS, 5 + TS, FREE, bounds={"k": (0.5, 0.5)})
    assert not fit.converged


@pytest.mark.slow
def test_many_starts_find_the_narrow_minimum():
    system = fj.System(lambda t, y, args: jnp.cos(args["w"] * t), 0, 1, {"w": 1.0})
    ys, bounds = np.sin(9 * TS) / 9, {"w": (0.5, 12)}
    fit = fj.fit(system, TS, ys, "w", bounds=bounds, starts=32, route="free")
    assert fit.estimates["w"] == pytest.approx(9, rel=1e-4)


def exact_errors(noise):
    """The standard errors of plain least squares at `DENSE`, under this covariance."""
    steps = np.eye(2) * 1e-6
    moved = np.stack([relaxed(DENSE, *(step + [0.6, 2])) for step in steps], 1)
    solve = np.linalg.pinv((moved - relaxed(DENSE, 0.6, 2)[:, None]) / 1e-6)
    return np.sqrt(np.diag(solve @ noise @ solve.T))


def test_errors_allow_for_correlated_residuals():
    """The exact error under this noise is three times that under white noise."""
    noise = 0.005**2 * 0.8 ** abs(np.subtract.outer(np.arange(1001), np.arange(1001)))
    errors = np.linalg.cholesky(noise) @ np.random.default_rng(0).normal(size=1001)
    fit = fj.fit(DECAY, DENSE, relaxed(DENSE, 0.6, 2) + errors, FREE)
    np.testing.assert_allclose(list(fit.stderr.values()), exact_errors(noise), rtol=0.3)
    assert "correlated" in str(fit)


def test_errors_allow_for_noise_that_is_larger_in_one_part():
    sizes = 0.01 * (1 - DENSE / 5) ** 4
    errors = sizes * np.random.default_rng(0).normal(size=1001)
    fit = fj.fit(DECAY, DENSE, relaxed(DENSE, 0.6, 2) + errors, FREE)
    expected = exact_errors(np.diag(sizes**2))
    np.testing.assert_allclose(list(fit.stderr.values()), expected, rtol=0.15)


def test_noise_that_grows_with_the_value_is_no_oscillation():
    for seed in range(3):
        noise = 0.1 * np.random.default_rng(seed).normal(size=1001)
        fit = fj.fit(DECAY, 2 * DENSE, relaxed(2 * DENSE, 0.6, 2) * (1 + noise), FREE)
        assert fit.stages == ["free runs"]


def test_comparison_with_order_one():
    ys = noisy(EXACT, 0)
    fit = fj.fit(DECAY, TS, ys, FREE)
    comparison = fit.compare_order_one()
    (k,), _ = optimize.curve_fit(lambda t, k: np.exp(-k * t), TS, ys, [2.0])
    assert comparison.integer.estimates == pytest.approx({"order": 1, "k": k}, rel=2e-3)
    rms = np.sqrt(np.mean((ys - np.exp(-k * TS)) ** 2))
    assert comparison.ratio == pytest.approx(rms / fit.rms, rel=1e-3)
    assert "does not prove" in str(comparison)


def test_a_profile_is_the_parabola_that_the_error_implies():
    fit = fj.fit(DECAY, TS, noisy(EXACT, 0), FREE)
    profile = fit.profile("order")
    distance = (profile.values - fit.estimates["order"]) / fit.stderr["order"]
    np.testing.assert_allclose((profile.loss - 1) * 99, distance**2, 0.05, 0.01)
    assert profile.plot().get_xlabel() == "order"
    np.testing.assert_allclose(profile.interval, fit.intervals()["order"])
    assert repr(profile).startswith("Profile of order")
    with pytest.raises(ValueError, match="one of"):
        fit.profile("y0")


@pytest.mark.slow
def test_very_many_unknowns_are_fitted_by_gradients_and_get_no_errors():
    rates, ts = np.linspace(1, 3, 510), TS[:21]
    ys = special.erfcx(np.outer(np.sqrt(ts), rates))
    system = fj.System(lambda t, y, k: -k * y, np.ones(510), 0.5, np.full(510, 2.0))
    fit = fj.fit(system, ts, noisy(ys, 0, 0.005), "args", dt=0.005)
    np.testing.assert_allclose(fit.estimates["args"], rates, rtol=0.01)
    assert np.isnan(fit.stderr["args"]).all()
    assert "Errors are not computed" in str(fit)


@pytest.mark.slow
def test_a_module_is_fitted_whole():
    layer = eqx.nn.Linear("scalar", "scalar", key=jax.random.key(0))
    system = fj.System(lambda t, y, args: args["net"](y), 1, 0.6, {"net": layer})
    fit = fj.fit(system, TS, 3 - 2 * EXACT, "net")
    assert fit.labels == ["net.weight[0,0]", "net.bias[0]"]
    assert fit.estimates["net"](0.0) == pytest.approx(6, rel=1e-3)
    # An order that was not free becomes 1 all the same.
    assert fit.compare_order_one().integer.system.order == 1


@pytest.mark.slow
def test_float32():
    with jax.enable_x64(False):
        system = fj.System(DECAY.f, 1, 0.9, {"k": 0.5})
        with pytest.raises(ValueError, match="Subtract t0"):
            fj.fit(system, TS + 1e9, EXACT, FREE, t0=1e9)
        fits = [fj.fit(system, TS, ys, FREE) for ys in (EXACT, noisy(EXACT, 0))]
    assert fits[0].estimates == pytest.approx({"order": 0.6, "k": 2.0}, rel=1e-3)
    assert abs(fits[1].estimates["order"] - 0.6) < 3 * fits[1].stderr["order"]


def test_an_interrupted_fit_reports_how_far_it_came(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("fracjax._fit.stages.refine", interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        fj.fit(DECAY, TS, EXACT, FREE)
    assert "had reached {'order': 0." in caught.value.__notes__[0]


def test_a_long_fit_shows_its_progress(monkeypatch, capsys):
    monkeypatch.setattr("fracjax._output.progress._QUIET_SECONDS", 0)
    fj.fit(DECAY, TS, EXACT, FREE, progress=False)
    assert not capsys.readouterr().err
    fj.fit(DECAY, TS, EXACT, FREE)
    assert "runs" in capsys.readouterr().err
