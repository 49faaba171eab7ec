"""Sweeps and exponents follow the variables that a user's code reads.

Equal code shares a program, and a directory notices other code.
"""

import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose
from sweep_cases import relax

import fracjax as fj
from fracjax._jax.programs import split
from fracjax._sweep.request import prepare
from fracjax.measures import AbstractMeasure, Accumulator, Custom, Maxima, Poincare

GAINS = dict.fromkeys(["field", "solver", "custom", "measure", "others"], 1.0)


class Euler(fj.AbstractFixedStepSolver):
    rules = (fj.RectangleRule(),)

    def step(self, equation, y, f, solver_state):
        y = equation.known[0]
        return fj.Step(y, GAINS["solver"] * equation.field(y)), solver_state


class Last(AbstractMeasure):
    def accumulator(self, problem, grid):
        return Accumulator(
            lambda y: y[0],
            lambda _, block: block.ys[-1, 0],
            lambda y: GAINS["measure"] * y,
        )


def drift():
    return fj.System(lambda t, y, speed: GAINS["field"] * speed, 0.0, 1.0, 1.0)


def last():
    return Custom(lambda _, t, y, args: GAINS["custom"] * y, 0)


def ends(speed=1, t1=1, **options):
    """All of its functions are made anew at each call."""
    options = {"measure": [last(), Last()], "solver": Euler(), **options}
    grid = fj.sweep(drift(), {"args": [speed]}, t1, t1 / 8, **options)
    return [value.item() for value in grid.values]


@pytest.fixture
def compiled():
    """A list that grows whenever a program is compiled or loaded."""
    events = []

    def record(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            events.append(event)

    jax.monitoring.register_event_duration_secs_listener(record)
    yield events
    jax.monitoring.unregister_event_duration_listener(record)


def test_new_values_do_not_compile_again(compiled):
    relax([-1])
    compiled.clear()
    relax([-2, -3], t1=2, y0=3.0)
    assert not compiled


@pytest.mark.core
def test_equal_code_does_not_compile_again(compiled):
    assert_allclose(ends(), 1)
    compiled.clear()
    assert_allclose(ends(speed=2, t1=3), 6)
    assert not compiled


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "expected"),
    # The first of the eight steps takes the field from before the solver's gain.
    [("solver", [15 / 8, 15 / 8]), ("custom", [2, 1]), ("measure", [1, 2])],
)
def test_a_sweep_follows_a_global(monkeypatch, name, expected):
    assert_allclose(ends(), 1)
    monkeypatch.setitem(GAINS, name, 2.0)
    assert_allclose(ends(), expected)


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("field", fj.measures.Period()),
        ("solver", fj.measures.Lyapunov()),
        ("custom", last()),
        ("measure", Last()),
        ("others", Custom(lambda v, t, y, _: y, 0, lambda v: GAINS["others"] * v)),
        ("others", Maxima(lambda y: GAINS["others"] * y)),
        ("others", Poincare(lambda t, y, _: y - GAINS["others"])),
        ("others", Maxima(jax.jit(lambda y: jnp.sin(GAINS["others"] * y)))),
    ],
)
def test_every_verb_asks_for_another_program_after_a_change(monkeypatch, name, measure):
    system = drift()

    def program():
        return split(prepare(system, 0, 1, 0.001, Euler(), measure))[0]

    before = program()
    assert program() == before
    monkeypatch.setitem(GAINS, name, 2.0)
    assert program() != before


@pytest.mark.slow
def test_a_directory_notices_a_users_measure_and_solver(tmp_path, monkeypatch):
    for _ in range(2):
        assert_allclose(ends(measure=[Last()], directory=tmp_path), 1)
    for name in "solver", "measure":
        with monkeypatch.context() as patch:
            patch.setitem(GAINS, name, 2.0)
            with pytest.raises(ValueError, match=f"its {name} computed other values"):
                ends(measure=[Last()], directory=tmp_path)
