"""The summaries that results print."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import fracjax as fj
from fracjax.measures import Final, Period


def drift(t, y, args):
    return args["speed"] + 0 * y


def rows(thing):
    """The first line, and each later one with its padding removed."""
    return [" ".join(line.split()) for line in repr(thing).splitlines()]


def is_short(thing):
    lines = repr(thing).splitlines()
    return len(lines) <= 20 and max(map(len, lines)) <= 88


# At order 1, y = y0 + speed × t.
LINE = fj.System(drift, [1, 2], 1, {"speed": 0.5}, names=["u", "v"])
FENCED = LINE.replace(region=lambda t, y, args: y < 4.999)


def test_a_system_prints_its_equation_and_numbers():
    assert rows(LINE) == [
        "System: D^order y = f(t, y, args)",
        "f drift",
        "order 1",
        "y0 [1, 2]",
        "names u, v",
        "args speed=0.5",
    ]
    assert str(LINE) == repr(LINE)


def test_other_kinds_of_equation_say_what_they_are():
    delayed = rows(fj.systems.hopfield())
    assert delayed[0].endswith("f(t, y, y_lag, args)")
    assert "delay 1" in delayed
    terms = rows(fj.multi_term(drift, [2, 0.5], [1, 3], [0, 0], {"speed": 1}))
    assert "Σ coefficients[k] D^order[k] y" in terms[0]
    assert {"f drift", "order [2, 0.5]", "coefficients [1, 3]"} <= set(terms)
    varying = LINE.replace(order=fj.VariableOrder(lambda t: 0.5, "integral"))
    assert "order VariableOrder(q=<lambda>, form=integral)" in rows(varying)


@pytest.mark.parametrize("name", fj.systems.__all__)
def test_the_gallery_prints_briefly(name):
    system = getattr(fj.systems, name)()
    assert is_short(system)
    assert " at 0x" not in repr(system)


def test_large_and_unusual_values_print_briefly():
    class Pair(NamedTuple):
        gain: float
        key: jax.Array

    network = eqx.nn.MLP(2, 2, 64, 8, key=jax.random.key(0))
    args = {"a": Pair(2j, jax.random.key(0)), "net": network}
    args |= {f"p{i}": i for i in range(500)}
    system = fj.System(lambda t, y, args: y, {"u": np.ones((30, 40))}, 0.5, args)
    assert is_short(system)
    assert "y0 u=float64[30,40]" in rows(system)
    assert "a=Pair(gain=0+2j, key=key<fry>[])" in repr(system)


def test_a_solution_prints_its_span_and_last_state():
    assert rows(fj.solve(FENCED, 4, 0.002)) == [
        "Solution: successful",
        "ts 2,001 values, 0 to 4",
        "ys float64[2001,2]",
        "names u, v",
        "ys[-1] [3, 4]",
    ]


def test_a_failed_solution_prints_the_time_and_cause():
    # v = 2 + t / 2 passes the fence in the step that ends at t = 6.
    failed = rows(fj.solve(FENCED, 8, 0.004, throw=False))
    assert failed[0] == "Solution: FAILED at t = 6"
    assert failed[1].startswith("result The state left the system's region.")


@pytest.mark.slow
def test_traced_and_batched_objects_print():
    seen = []

    def run(speed):
        system = FENCED.replace(speed=speed)
        solution = fj.solve(system, 8, 0.8, throw=False)
        seen.extend(rows(system) + rows(solution))
        return system, solution

    systems, solutions = jax.jit(jax.vmap(run))(jnp.array([0, 0.25, 1]))
    assert {"args speed=float64[]", "Solution", "ys float64[11,2]"} <= set(seen)
    assert "args speed=[0, 0.25, 1]" in rows(systems)
    assert rows(solutions)[0] == "Solution: 3 runs, 1 FAILED (left_region)"
    assert "ys float64[3,11,2]" in rows(solutions)


@pytest.mark.slow
def test_objects_print_under_grad_and_as_gradients():
    seen = []

    def end(system):
        solution = fj.solve(system, 4, 0.5)
        seen.extend(rows(system) + rows(solution))
        return solution.ys[-1, 0]

    gradient = jax.grad(end)(LINE)
    assert {"f drift", "ys float64[9,2]"} <= set(seen)
    assert {"y0 [1, 0]", "args speed=4"} <= set(rows(gradient))


@pytest.mark.parametrize(
    "stand_in",
    [lambda x: None, lambda x: True, np.shape, lambda x: jax.eval_shape(lambda: x)],
)
def test_objects_print_with_anything_for_their_arrays(stand_in):
    for thing in LINE, fj.solve(FENCED, 4, 0.002):
        printed = rows(jax.tree.map(stand_in, thing))
        assert printed[0].startswith(type(thing).__name__)
        assert "names u, v" in printed


def test_a_sweep_counts_its_runs_and_ranges_over_the_successful():
    over = {"speed": [0, 0.25, 1], "y0": [[1, 2], [-1, 2]]}
    with pytest.warns(fj.SweepWarning):
        grid = fj.sweep(FENCED, over, 8, 0.8)
    assert rows(grid) == [
        "Sweep: 6 runs, 2 FAILED (left_region)",
        "over speed 3 values, 0 to 1",
        "over y0 float64[2,2]",
        "measure Final",
        "final -1 to 4",
    ]
    interrupted = dataclasses.replace(grid, result=np.full((3, 2), -1))
    assert rows(interrupted)[0] == "Sweep: 6 runs, 6 unfinished"
    assert rows(interrupted)[-1] == "measure Final"


@pytest.mark.slow
def test_a_sweep_counts_its_kinds_of_motion():
    still = fj.System(lambda t, y, args: 0 * y, 3 + 4j, 0.5)
    measure = {"motion": Period(jnp.real), "end": Final()}
    grid = rows(fj.sweep(still, {"order": [0.5, 1]}, 40, 0.1, measure=measure))
    assert {"measure Period (second half), Final", "motion_kind 2 rest"} <= set(grid)
    assert "end_final 5 in modulus" in grid


def test_a_training_prints_its_last_loss():
    # Each step halves the weight, so the third loss is 4² / 4².
    options = {"loss": lambda w, _: w**2, "optimiser": optax.sgd(0.25), "epochs": 3}
    assert rows(fj.nn.train(jnp.array(4.0), [0], **options))[::3] == [
        "Training: 1 model, none failed",
        "loss 1",
    ]


@pytest.mark.slow
def test_neural_models_print_their_orders():
    key = jax.random.key(0)
    network = fj.nn.FractionalMLP(2, 2, key=key)
    equation = fj.nn.NeuralFDE(network, [0.7, 0.9], [0, 1, 2], 0.1)
    observer = fj.nn.NARXObserver([-1, -2], [0.7, 0.9], 3, 0.1, key=key)
    for model in equation, observer:
        assert "order [0.7, 0.9]" in rows(model)
        assert is_short(model)
        assert "dt 0.1" in rows(jax.tree.map(lambda _: None, model))


@pytest.mark.slow
def test_basins_and_continuations_print():
    wells = fj.System(lambda t, y, args: args["a"] * y - y**3, 1, 1, {"a": 1})
    found = rows(fj.basins(wells, {"y0": [-2, -0.5, 0.2, 0.5, 2]}, 40, 0.05))
    assert found[0] == "Basins: 5 runs, none failed"
    assert "attractor 2 basins, of 3, 2 runs" in found
    both = rows(fj.continuation(wells, {"a": [1, 4]}, 40, 0.05, measure=Final()))
    assert both[:2] == ["Continuation", ".up: Sweep: 2 runs, none failed"]
    assert both.count("final 1 to 2") == 2
