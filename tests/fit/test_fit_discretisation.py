"""When a fit leaves fixed steps for adaptive ones.

All use one field at 60 times, so that they share one program of each kind.
"""

import numpy as np
import pytest
from fit_problems import FREE, assert_estimates, fit_part, relaxed
from scipy import special

import fracjax as fj

pytestmark = pytest.mark.slow

TS = np.linspace(1 / 6, 10, 60)


def switched(t, y, args):
    is_on = (t > args["on"]) & (t < args["off"])
    return is_on * (args["step"] + args["ramp"] * (t - args["on"])) - args["k"] * y


SWITCHED = fj.System(
    switched, 1, 0.9, {"k": 1.0, "on": -2.0, "off": 1e4, "step": 0.0, "ramp": 0.0}
)


@pytest.mark.parametrize(("ts", "k"), [(np.geomspace(1e-5, 1e3, 60), 2.0), (TS, 3e4)])
def test_logarithmic_times_and_stiff_systems_get_adaptive_steps(ts, k):
    ys = special.erfcx(k * np.sqrt(ts))
    fit = fit_part(SWITCHED.replace(order=0.55, k=k / 2), ts, ys, FREE, sigma=ys)
    assert fit.dt is None
    assert_estimates(fit, 1e-3, order=0.5, k=k)


def test_a_pulse_between_the_samples_is_not_stepped_over():
    ts = np.arange(1.0, 61)
    on, off = (relaxed(np.maximum(ts - t, 0), 0.8, 0.3) for t in (10.21, 10.23))
    ys = relaxed(ts, 0.8, 0.3) + 20 / 0.3 * (off - on)
    model = SWITCHED.replace(k=0.2, on=10.21, off=10.23, step=20)
    assert_estimates(fit_part(model, ts, ys, FREE), 1e-3, order=0.8, k=0.3)


def test_the_time_of_a_jump_can_be_free():
    ys = 1 - relaxed(np.maximum(TS - 2.1, 0), 0.8, 1)
    model = SWITCHED.replace(y0=0, on=2.6, step=1)
    assert_estimates(fit_part(model, TS, ys, ["order", "on"]), 1e-4, order=0.8, on=2.1)
    with pytest.raises(ValueError, match="sets the time at which the field jumps"):
        fit_part(model, TS, ys, ["order", "on"], dt=0.01)


def test_the_time_of_a_kink_can_be_free_with_fixed_steps():
    model = SWITCHED.replace(y0=0, order=1, k=0, on=2.6, ramp=1)
    fit = fit_part(model, TS, np.maximum(TS - 2.1, 0) ** 2 / 2, ["on"], dt=10 / 300)
    assert_estimates(fit, 1e-4, on=2.1)
