"""What the functions of a system and a measure compute on seeded inputs.

A function's name says too little about it and its compiled form too much, but its
outputs are the same in any process, up to rounding. The inputs are part of the format
of a sweep's directory: other ones would make every stored sweep look foreign.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact
from numpy.random import RandomState  # Unlike a Generator's, its stream is frozen.

from .._equation.reset import resets_of
from .._equation.system import System
from .._input.functions import region_at
from .._input.states import State, flatten, unflatten
from .._jax.jaxprs import Numbers, as_numbers, constants_of
from .._jax.platform import rounding
from .._memory.grid import Grid, fresh_grid
from .._simulate.problem import Batch, Problem
from .._simulate.simulate import simulate
from .._solvers.choice import fixed_step_solver
from ..measures import AbstractMeasure
from .chunks import Changes, changes_for, grid_shape

_POINTS = 512
_PATHS = 32
_PATH_STEPS = 256
_MOST_VALUES = 2**15  # A large state gets fewer points and paths.
_NUDGES = 3


class Output(NamedTuple):
    """Values, and how far rounding could move each of them."""

    values: Numbers
    slack: Numbers


class _Points(NamedTuple):
    """Inputs to a system's functions. `ago` is a share of each delay."""

    t: Float[Any, "*points"]
    ago: Float[Any, "*points"]
    y: Inexact[Any, "*points size"]
    lagged: Inexact[Any, "*points size"]


class _Paths(NamedTuple):
    """Waves for a measure to watch. A speed is in radians per step."""

    start: Inexact[Any, "size lanes"]
    swing: Inexact[Any, "size lanes"]
    speed: Float[Any, "size lanes"]


def system_outputs(axes: Changes, system: System, grid: Grid) -> dict[str, Output]:
    """The outputs of each of the system's functions, by its name."""
    return _with_slack(*_system_probe(axes, system, grid))


def system_constants(axes: Changes, system: System, grid: Grid) -> Numbers:
    """The numbers that the system's functions hold, in their bodies or closures.

    They show an edit that matters only where no probe falls, such as a brief pulse.
    JAX's own functions add some, so they compare only within one release of JAX.
    """
    probe, points = _system_probe(axes, system, grid)
    found = constants_of(jax.make_jaxpr(probe)(points))
    return np.unique(np.concatenate([[0.0], *map(np.ravel, found)]))


def measure_outputs(
    axes: Changes, system: System, grid: Grid, measure: AbstractMeasure
) -> dict[str, Output]:
    """What the measure makes of tame paths across the whole span.

    A piece of the real run would not do. It could end within the transient, and chaos
    would blow its rounding up.
    """
    random, lanes = RandomState(1), _count(_PATHS, system)
    changes = _some_members(axes, lanes, random)
    start, other = (_states(system, lanes, random).T for _ in range(2))
    paths = _Paths(start, other - start, random.uniform(0.1, 0.6, start.shape))
    step = (grid.end - grid.origin) / _PATH_STEPS
    coarse = fresh_grid(grid.origin, grid.end, step, system.max_delay).as_arrays()
    probe = functools.partial(_measured, system, changes, coarse, measure)
    return _with_slack(probe, paths)


def _system_probe(
    axes: Changes, system: System, grid: Grid
) -> tuple[Callable[[_Points], Any], _Points]:
    random, count = RandomState(0), _count(_POINTS, system)
    changes = _some_members(axes, count, random)
    times = np.linspace(grid.origin, grid.end, count)
    # Off the even grid, where a periodic input could vanish at every point.
    times[1:-1] += random.uniform(-0.5, 0.5, count - 2) * (times[1] - times[0])
    states = (_states(system, count, random) for _ in range(2))
    each = jax.vmap(functools.partial(_evaluated, system, grid.origin))
    return functools.partial(each, changes), _Points(times, random.rand(count), *states)


def _evaluated(
    system: System, t0: float, change: dict[str, Any], point: _Points
) -> dict[str, Any]:
    member, (t, ago, y, lagged) = system.replace(**change), point
    problem, state = Problem(member), unflatten(member.y0, y)
    outputs: dict[str, Any] = {"order": problem.order_at(t)}
    if member.delay is None:
        outputs["f"] = problem.field(t, y, None)
    else:
        delays = outputs["delay"] = problem.delays_at(t, y)
        lags = jnp.stack([lagged / (k + 1) for k in range(len(delays))])
        outputs["f"] = problem.field(t, y, lags)
        outputs["history"] = problem.history and problem.history(t0 - ago * delays)
    if member.region is not None:
        outputs["region"] = region_at(member.region, t, state, member.args)
    for i, reset in enumerate(resets_of(member.reset)):
        outputs[f"reset[{i}].jump"] = reset.landing(t, state, member.args)
        if reset.when is not None:
            outputs[f"reset[{i}].when"] = reset.levels(t, state, member.args)
    return outputs


def _measured(
    system: System, changes: Any, grid: Grid, measure: AbstractMeasure, paths: _Paths
) -> dict[str, Any]:
    def field(t: Array, y: State, lagged: Any) -> State:
        wave = paths.swing * jnp.cos(paths.speed * (t - grid.origin) / grid.dt)
        return paths.speed * (wave + (paths.start - y) / 8) / grid.dt

    ones = jnp.ones((1, paths.start.shape[1]))

    class Waves(Batch):
        def field(self, t: Array, y: State, lagged: Any) -> State:
            return field(t, y, lagged)

        def order_at(self, t: Array) -> Array:
            return ones

    problem = Waves.of_changes(system, changes, up_to_one=True)
    problem.y0 = paths.start
    return {
        "measure": simulate(
            problem, grid, fixed_step_solver(system, None), measure
        ).values
    }


def _with_slack(probe: Callable[[Any], Any], inputs: Any) -> dict[str, Output]:
    """Evaluate `probe`, and again with its inputs moved by a few roundings."""
    random, eps = RandomState(2), rounding()
    compiled = jax.jit(probe)

    def nudge(x: Numbers) -> Numbers:
        return x * (1 + 16 * eps * random.uniform(-1, 1, x.shape))

    trials = [inputs, *(jax.tree.map(nudge, inputs) for _ in range(_NUDGES))]
    results = [compiled(trial) for trial in trials]
    outputs = {}
    for name in results[0]:
        leaves = [jax.tree.leaves(result[name]) for result in results]
        for i, versions in enumerate(zip(*leaves, strict=True)):
            outputs[f"{name} {i}"] = _output(versions, eps)
    return outputs


@np.errstate(all="ignore")  # Far from y0 a function may well overflow.
def _output(versions: Sequence[Array], eps: float) -> Output:
    values, *nudged = (1.0 * as_numbers(version) for version in versions)
    moved = abs(np.stack(nudged) - values).max(0)
    floor = max(1e-9, 64 * eps) * abs(values) + 16 * eps
    return Output(values, 32 * moved + floor)


def _count(wanted: int, system: System) -> int:
    return min(wanted, max(4, _MOST_VALUES // system.size))


def _some_members(axes: Changes, count: int, random: RandomState) -> Changes:
    members = random.rand(count) * math.prod(grid_shape(axes))
    return changes_for(axes, members.astype(int))


def _states(
    system: System, count: int, random: RandomState
) -> Inexact[np.ndarray, "count size"]:
    """States from close to y0 to far from it."""
    y0 = np.asarray(flatten(system.y0))
    noise = random.uniform(-1, 1, (count, y0.size))
    # Half go upward only, for a field that takes a root or a logarithm.
    noise[::2] = abs(noise[::2])
    if np.iscomplexobj(y0):
        noise = noise + 1j * random.uniform(-1, 1, noise.shape)
    distance = random.permutation(np.logspace(-4, 3, count))[:, None]
    return y0 * random.uniform(0.5, 1.5, noise.shape) + distance * noise
