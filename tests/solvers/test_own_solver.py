"""A method that a user writes on the public base gets all that the library has."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import delayed, relaxation
from scipy.special import gamma

import fracjax as fj

passes = 1


class Euler(fj.AbstractFixedStepSolver):
    rules = (fj.RectangleRule(),)

    def step(self, equation, y, f, solver_state):
        y = equation.known[0]
        return fj.Step(y, equation.field(y)), solver_state


class Corrected(fj.AbstractFixedStepSolver):
    rules = fj.RectangleRule(), fj.TrapezoidRule()

    def step(self, equation, y, f, solver_state):
        field, known, newest = equation
        y = known[0]
        for _ in range(passes):
            y = known[1] + newest[1] * field(y)
        return fj.Step(y, field(y)), solver_state


def euler_sums(order, lag=0, steps=20):
    """Euler's method for D^order y = −y(t − lag · dt), by its O(N²) sums, to t = 1."""
    weights = np.diff(np.arange(steps + 1) ** order) / steps**order / gamma(order + 1)
    ys = [1.0]
    for n in range(steps):
        lagged = [ys[max(j - lag, 0)] for j in range(n + 1)]
        ys.append(1 - weights[n::-1] @ lagged)
    return ys[-1]


def end(system, solver=None):
    return fj.solve(system, 1, 0.05, solver=solver or Euler()).ys[-1]


def test_it_gets_the_memory_and_delays():
    assert_allclose(end(relaxation(0.6)), euler_sums(0.6), rtol=1e-8)
    assert_allclose(end(delayed(0.8, 0.25)), euler_sums(0.8, lag=5), rtol=1e-8)


@pytest.mark.slow
def test_it_is_swept_and_differentiated():
    grid = fj.sweep(relaxation(), {"order": [0.5, 0.9]}, 1, 0.05, solver=Euler())
    assert_allclose(grid.values, [euler_sums(0.5), euler_sums(0.9)], rtol=1e-8)
    slope = (euler_sums(0.6001) - euler_sums(0.5999)) / 2e-4
    assert_allclose(jax.grad(lambda a: end(relaxation(a)))(0.6), slope, rtol=1e-5)


def test_it_follows_a_global(monkeypatch):
    dt, system = 0.05, relaxation(1.0)
    for count, factor in (0, 1 - dt), (20, (1 - dt / 2) / (1 + dt / 2)):
        monkeypatch.setitem(globals(), "passes", count)
        assert_allclose(end(system, Corrected()), factor**20, rtol=1e-10)
