"""The maxima of a signal. Those of the Hopfield network are in test_classify.py."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import relaxation
from scipy.integrate import cumulative_trapezoid

import fracjax as fj
from fracjax.measures import Maxima

OMEGAS = [0.01, 1, 7, 15]  # From no maxima to several in one block.
TS = np.linspace(0, 20.3, 204)


def growing_wave(t, y, omega):
    """The field of y = t sin ωt, at order 1."""
    return jnp.sin(omega * t) + omega * t * jnp.cos(omega * t)


def refined_maxima(omega, after):
    """At order 1, and for a field of the time alone, PECE is the trapezoid rule."""
    slopes = np.sin(omega * TS) + omega * TS * np.cos(omega * TS)
    ys = cumulative_trapezoid(slopes, TS, initial=0)
    is_top = (ys[1:-1] > ys[:-2]) & (ys[1:-1] >= ys[2:]) & (TS[1:-1] >= after)
    fits = (np.polyfit([-1, 0, 1], ys[i : i + 3], 2) for i in np.flatnonzero(is_top))
    return [c - b * b / (4 * a) for a, b, c in fits]


@pytest.fixture(scope="module")
def peaks():
    measure = [Maxima(), Maxima(transient=0), Maxima(transient=17.5), Maxima(keep=4)]
    wave = fj.System(growing_wave, 0, 1, 1)
    return fj.sweep(wave, {"args": OMEGAS}, 20.3, 0.1, measure=measure).values


@pytest.mark.parametrize(("which", "after"), [(0, 10.15), (1, 0), (2, 17.5)])
def test_maxima_are_those_of_the_steps_after_the_transient(peaks, which, after):
    found = peaks[which]
    for omega, row, count in zip(OMEGAS, found.maxima, found.count, strict=True):
        expected = refined_maxima(omega, after)
        assert count == len(expected)
        assert_allclose(row[:count], expected, atol=1e-9)
        assert np.isnan(row[count:]).all()


def test_the_latest_maxima_are_kept(peaks):
    every, few = refined_maxima(7, 10.15), peaks[3]
    assert few.count[2] == len(every) > 4
    assert_allclose(few.maxima[2], every[-4:])


@pytest.mark.slow
def test_maxima_are_refined_between_steps():
    system = fj.System(lambda t, y, _: jnp.cos(t), 0, 1)
    diagram = fj.bifurcation(system, {"order": [1]}, 200, 0.2)
    # The trapezoid rule scales a sine by (h/2) cot(h/2). The grid alone misses by 5e-3.
    assert_allclose(diagram.maxima, np.full((1, 16), 0.1 / np.tan(0.1)), atol=5e-5)
    assert not diagram.truncated.any()


def test_a_complex_state_needs_a_function_for_its_signal():
    with pytest.raises(ValueError, match="function of the state"):
        fj.bifurcation(relaxation(1, 1j), {"y0": [1, 2]}, 20, 1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"component": 2}, "Unknown component 2.*'x1', 'x2'"),
        ({"component": "z"}, "Unknown component 'z'"),
        ({"transient": 10}, "nothing to measure"),
        ({"keep": 0}, "keep must be"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        fj.bifurcation(fj.systems.hopfield(), {"order": [0.9]}, 10, 0.1, **options)


def mixture(t, y, weights):
    settling, climbing, turning = weights
    first = settling * (1 - y[0]) + climbing * jnp.maximum(jnp.sin(t), 0)
    return [first + turning * y[1], -turning * y[0]]


@pytest.mark.slow
def test_rounding_and_plateaus_are_not_maxima():
    def diagram(weights, y0, orders, t1):
        system, over = fj.System(mixture, y0, 1, weights), {"order": orders}
        return fj.bifurcation(system, over, t1, t1 / 500_000, component=np.int64(0))

    with jax.enable_x64(False):
        assert not diagram([1, 0, 0], [0, 0], [0.3, 0.6, 0.9, 1], 1000).count.any()
        assert diagram([0, 1, 0], [0, 0], [1], 100).count == 0
        circle = diagram([0, 0, 1], [1, 0], [1], 100)
    assert_allclose(circle.maxima, np.ones((1, 8)), atol=1e-4)
