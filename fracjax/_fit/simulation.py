"""The compiled part of a fit: predictions for many values of the unknowns at once."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Inexact, Int

from .._equation.system import System
from .._input.states import flatten, leading
from .._jax.programs import compiled
from .._memory.grid import Grid
from .._output.results import RESULTS
from .._simulate.loop import initial_carry
from .._simulate.problem import Batch, Problem
from .._simulate.saving import AtTimes
from .._simulate.simulate import simulate
from .._simulate.solve import solve
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.collocation import Collocation
from .channels import measured
from .pull import Pull, Pulled
from .unknowns import Values, unpack

Lanes = Float[Array, "lanes own"]
Predictions = Float[Array, "times channels lanes"]
Codes = Int[Array, " lanes"]


class Fixed(NamedTuple):
    """`chunks` runs over `grid`, end to end.

    The count is traced in forward mode, so that one compilation serves every step.
    """

    solver: AbstractFixedStepSolver
    grid: Grid
    chunks: Any


class Adaptive(NamedTuple):
    solver: Collocation
    t0: float
    t1: float


class Simulation(NamedTuple):
    """One experiment, as compiled code sees it."""

    system: System
    like: Values
    observe: Callable | None
    times: Float[Array, " times"]
    method: Fixed | Adaptive
    pull: Pull | None


@compiled
def linearised(
    simulation: Simulation, thetas: Lanes, directions: Lanes
) -> tuple[Predictions, Predictions, Codes]:
    """Each lane's predictions, their slopes in its direction, and how its run ended."""
    run = functools.partial(predict, simulation)
    return jax.jvp(run, (thetas,), (directions,), has_aux=True)


def predict(simulation: Simulation, thetas: Lanes) -> tuple[Predictions, Codes]:
    """Each lane's predictions, and how its run ended."""
    # Bounds cannot say all that a multi-term equation demands of its orders.
    valid = jax.vmap(lambda theta: member(simulation, theta).is_valid())(thetas)
    safe = flatten(eqx.filter(simulation.like, eqx.is_inexact_array))
    thetas = jnp.where(valid[:, None], thetas, safe[None])
    if isinstance(simulation.method, Fixed):
        predictions, codes = _fixed(simulation, simulation.method, thetas)
    else:
        predictions, codes = _adaptive(simulation, simulation.method, thetas)
    return predictions, jnp.where(valid, codes, RESULTS.bad_order.value)


def member(simulation: Simulation, theta: Float[Array, " own"]) -> System:
    """The system with these values of its unknowns."""
    return simulation.system.replace(**unpack(simulation.like, theta))


def _fixed(
    simulation: Simulation, method: Fixed, thetas: Lanes
) -> tuple[Predictions, Codes]:
    changes = eqx.filter_vmap(functools.partial(unpack, simulation.like))(thetas)
    if simulation.pull is None:
        problem = Batch.of_changes(simulation.system, changes)
    else:
        problem = Pulled.of_changes(simulation.system, changes)
        problem.observe, problem.pull = simulation.observe, simulation.pull
    ys, codes = _in_chunks(problem, method, simulation.times)
    return problem.per_member(functools.partial(_observed, simulation), -1)(ys), codes


def _in_chunks(
    problem: Problem, method: Fixed, times: Float[Array, " times"]
) -> tuple[Inexact[Array, "times size lanes"], Codes]:
    solver, whole = method.solver, method.grid

    def chunk(index: Any, state: Any) -> Any:
        first = jnp.asarray(index * whole.steps, jnp.int32)
        end = whole.origin + (first + whole.steps) * whole.dt
        grid = whole._replace(first=first, end=end)
        saving = AtTimes(jnp.clip(times, grid.begin, end))
        ys, codes, _, carry = simulate(problem, grid, solver, saving, start=state[2])
        ys, due = jnp.moveaxis(ys, 0, -1), (times >= grid.begin) | (index == 0)
        return jnp.where(leading(due, ys.ndim), ys, state[0]), codes, carry

    blank = jnp.zeros_like(problem.y0, shape=(len(times), *problem.y0.shape))
    start = (
        blank,
        jnp.zeros(blank.shape[-1], int),
        initial_carry(problem, whole, solver),
    )
    return lax.fori_loop(0, method.chunks, chunk, start)[:2]


def _adaptive(
    simulation: Simulation, method: Adaptive, thetas: Lanes
) -> tuple[Predictions, Codes]:
    def run(theta: Float[Array, " own"]) -> tuple[Array, Array]:
        system, (solver, t0, t1) = member(simulation, theta), method
        ran = solve(system, t1, t0=t0, solver=solver, ts=simulation.times, throw=False)
        return _observed(simulation, system, jax.vmap(flatten)(ran.ys)), ran.code

    predictions, codes = lax.map(run, thetas)
    return jnp.moveaxis(predictions, 0, -1), codes


def _observed(
    simulation: Simulation, system: System, ys: Inexact[Array, "times size"]
) -> Float[Array, "times channels"]:
    channels = functools.partial(measured, system, simulation.observe)
    return jax.vmap(channels)(simulation.times, ys)
