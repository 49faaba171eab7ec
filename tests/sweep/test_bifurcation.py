import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import relaxation

import fracjax as fj


def growing_wave(t, y, omega):
    """The field of y = t sin ωt, at order 1."""
    return jnp.sin(omega * t) + omega * t * jnp.cos(omega * t)


WAVE = fj.System(growing_wave, 0, 1, 1)


def refined_maxima(sol, after):
    ts, ys = np.asarray(sol.ts), np.asarray(sol.ys)
    tops = np.flatnonzero(
        (ys[1:-1] > ys[:-2]) & (ys[1:-1] >= ys[2:]) & (ts[1:-1] >= after)
    )
    fits = (np.polyfit([-1, 0, 1], ys[i : i + 3], 2) for i in tops)
    return [c - b * b / (4 * a) for a, b, c in fits]


@pytest.mark.parametrize("transient", [None, 0, 17.5])
def test_maxima_equal_those_of_the_saved_run(transient):
    omegas = [0.01, 1, 7, 15]  # From no maxima to several in one block.
    diagram = fj.bifurcation(WAVE, {"args": omegas}, 20.3, 0.1, transient=transient)
    for omega, row, count in zip(omegas, diagram.maxima, diagram.count, strict=True):
        sol = fj.solve(WAVE.replace(args=omega), 20.3, 0.1)
        expected = refined_maxima(sol, 10.15 if transient is None else transient)
        assert count == len(expected)
        assert_allclose(row[:count], expected, atol=1e-9)
        assert np.isnan(row[count:]).all()


def test_maxima_are_refined_between_steps():
    system = fj.System(lambda t, y, _: jnp.cos(t), 0, 1)
    maxima = fj.bifurcation(system, {"order": [1]}, 200, 0.2).maxima
    # The trapezoid rule scales a sine by (h/2) cot(h/2). The grid alone misses by 5e-3.
    assert_allclose(maxima, 0.1 / np.tan(0.1), atol=5e-5)


def test_the_latest_maxima_are_kept():
    every, few = (
        fj.bifurcation(WAVE, {"args": [7]}, 20, 0.05, keep=k) for k in (99, 4)
    )
    assert few.count == every.count > 4
    assert_allclose(few.maxima, every.maxima[:, -4:])


def test_hopfield_doubles_its_period():
    expected = {
        0.9: [0.0361],
        0.93: [0.0018, 0.0407],
        0.945: [-0.0387, -0.0095, 0.0364, 0.0433],
    }
    # Mirrored starts put one of each pair on the lobe x2 > 0.
    over = {"order": list(expected), "y0": [[0.4, 0.6], [-0.4, -0.6]]}
    diagram = fj.bifurcation(fj.systems.hopfield(), over, 1000, 0.05, component="x1")
    for pair, levels in zip(diagram.maxima, expected.values(), strict=True):
        maxima = min((row[~np.isnan(row)] for row in pair), key=np.mean)
        assert_allclose(np.sort(maxima[-len(levels) :]), levels, atol=1.5e-4)


def test_a_function_picks_the_signal_of_a_complex_state():
    system, over = relaxation(1, 1j), {"y0": [1, 2]}
    diagram = fj.bifurcation(system, over, 20, 1e-3, component=jnp.imag)
    assert_allclose(diagram.maxima, [[1], [2]], atol=1e-5)
    with pytest.raises(ValueError, match="function of the state"):
        fj.bifurcation(system, over, 20, 1e-3)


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


def test_rounding_and_plateaus_are_not_maxima():
    staircase = fj.System(lambda t, y, _: jnp.maximum(jnp.sin(t), 0), 0, 1)
    assert fj.bifurcation(staircase, {"y0": [0]}, 100, 0.01).count == 0
    with jax.enable_x64(False):
        settling = fj.System(lambda t, y, _: 1 - y, 0, 1)
        diagram = fj.bifurcation(settling, {"order": [0.3, 0.6, 0.9, 1]}, 1000, 0.01)
        assert not diagram.count.any()
        circle = fj.System(lambda t, y, _: [y[1], -y[0]], [1, 0], 1)
        diagram = fj.bifurcation(
            circle, {"order": [1]}, 100, 2e-4, component=np.int64(0)
        )
        assert_allclose(diagram.maxima, np.ones((1, 8)), atol=1e-4)
