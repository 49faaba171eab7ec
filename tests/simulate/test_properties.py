"""What must hold for any system, on random ones, with every solver that applies.

The systems share one form and the runs one length, so that little is compiled.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import fracjax as fj

FIXED = [fj.PECE(), fj.Trapezoid(), fj.GrunwaldLetnikov(), fj.L1()]
ADAPTIVE = fj.Collocation(rtol=1e-10, atol=1e-10)


def each_of(quick, *others):
    slow = [pytest.param(solver, marks=pytest.mark.slow) for solver in others]
    return pytest.mark.parametrize(
        "solver", [quick, *slow], ids=lambda solver: type(solver).__name__
    )


fixed_solvers, all_solvers = each_of(*FIXED), each_of(*FIXED, ADAPTIVE)

SEEDS = range(5)
SPAN, STEPS = 2.0, 100  # No multiple of a block's 8 steps.


def field(t, y, args):
    forcing = args["u"] * jnp.cos(args["omega"] * t)
    return args["pace"] * (args["A"] @ y + args["B"] @ jnp.tanh(y) + forcing)


def random_system(seed):
    """One order is below 1, one above, and one exactly 1."""
    random = np.random.default_rng(seed)
    order = random.permutation([random.uniform(0.4, 1), 1, random.uniform(1, 1.8)])
    (A, B), (y0, dy0, u) = random.normal(0, 0.3, (2, 3, 3)), random.normal(size=(3, 3))
    args = {"A": A - np.eye(3), "B": B, "u": u, "omega": 3.0, "pace": np.ones(3)}
    return fj.System(field, y0, order, args, dy0=dy0)


def run(system, solver, span=SPAN):
    if solver is ADAPTIVE:
        return fj.solve(system, span, solver=solver, ts=np.linspace(0, span, STEPS + 1))
    return fj.solve(system, span, span / STEPS, solver=solver)


def assert_same(actual, expected, solver):
    """To rounding, or to what the adaptive solver's tolerance allows."""
    assert_allclose(actual, expected, 0, 1e-8 if solver is ADAPTIVE else 1e-9, False)


@all_solvers
def test_a_linear_system_is_linear_in_its_start_and_input(solver):
    for seed in SEEDS:
        system = random_system(seed).replace(B=np.zeros((3, 3)))
        random = np.random.default_rng([seed, 1])
        (a, b), (first, second) = random.normal(size=2), random.normal(size=(2, 3, 3))
        one, other, mixed = (
            run(system.replace(y0=y0, dy0=dy0, u=u), solver).ys
            for y0, dy0, u in (first, second, a * first + b * second)
        )
        assert_same(mixed, a * one + b * other, solver)


@all_solvers
def test_a_clock_c_times_as_fast_scales_the_field_by_c_to_the_order(solver):
    for seed, c in zip(SEEDS, [1e-3, 0.3, 2, 7, 1e3], strict=True):
        system = random_system(seed)
        fast = system.replace(pace=c**system.order, omega=3 * c, dy0=c * system.dy0)
        assert_same(run(fast, solver, SPAN / c).ys, run(system, solver).ys, solver)


@all_solvers
def test_a_zero_field_keeps_the_start_and_above_order_one_its_slope(solver):
    for seed in SEEDS:
        system = random_system(seed).replace(pace=np.zeros(3))
        sol, slope = run(system, solver), np.where(system.order > 1, system.dy0, 0)
        assert_same(sol.ys, system.y0[None] + np.outer(sol.ts, slope), solver)


@fixed_solvers
def test_a_continued_run_equals_one_run(solver):
    for seed in SEEDS:
        system = random_system(seed)
        first = fj.solve(system, 0.74, SPAN / STEPS, solver=solver, horizon=SPAN)
        rest = fj.solve(system, SPAN, resume=first)
        joined = np.concatenate([first.ys[:-1], rest.ys])
        assert_same(joined, run(system, solver).ys, solver)


# A few members run in turn, whatever the method. Side by side, they are a sweep.
@each_of(FIXED[0], ADAPTIVE)
def test_a_mapped_batch_equals_its_single_runs(solver):
    systems = [random_system(seed) for seed in SEEDS]
    batch = jax.tree.map(lambda *leaves: jnp.stack(leaves), *systems)
    together = jax.vmap(lambda system: run(system, solver))(batch)
    assert together.ok.tolist() == [True] * len(systems)
    assert_same(together.ys, [run(system, solver).ys for system in systems], solver)


@fixed_solvers
def test_a_sweep_equals_its_single_runs(solver):
    system, others = random_system(0), [random_system(seed) for seed in SEEDS]
    orders, matrices = [s.order for s in others], [s.args["B"] for s in others[:2]]
    over = {"order": np.stack(orders), "B": np.stack(matrices)}
    grid = fj.sweep(system, over, SPAN, SPAN / STEPS, solver=solver)
    singles = [
        [run(system.replace(order=order, B=B), solver).ys[-1] for B in matrices]
        for order in orders
    ]
    assert_same(grid.values, singles, solver)
