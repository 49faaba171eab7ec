"""What the functions of a sweep compute on seeded inputs.

A function's name says too little about it and its compiled form too much, but its
outputs are the same in any process, up to rounding. The inputs are part of the format
of a sweep's directory: other ones would make every stored sweep look foreign.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, PyTree
from numpy.random import RandomState  # Unlike a Generator's, its stream is frozen.

from .._equation.reset import resets_of
from .._equation.system import System
from .._input.functions import region_at
from .._input.states import Lagged, State, Time, flatten, unflatten
from .._jax.jaxprs import Numbers, as_numbers, constants_of, trace
from .._jax.platform import rounding
from .._jax.programs import compiled, retracing
from .._jax.variables import is_from_library
from .._memory.grid import Grid, fresh_grid
from .._simulate.problem import Batch, Problem
from .._solvers.choice import fixed_step_solver
from ..measures import AbstractMeasure, Final
from ..measures._several import single_measures
from .request import Changes, MeasureRequest, changes_for, grid_shape

Named = Mapping[str, PyTree[Array]]

_POINTS = 512
_WAVES = 32
_WAVE_STEPS = 256
_MOST_VALUES = 2**15  # A large state gets fewer points and waves.
_JITTERS = 3


class Output(NamedTuple):
    """Values, and how far rounding could move each of them."""

    values: Numbers
    slack: Numbers


def probe_outputs(request: MeasureRequest, axes: Changes) -> dict[str, Output]:
    """The outputs of the system's functions, and of a user's measure and solver."""
    system, grid, solver, measure = request
    changes, points = _points(request, axes)
    at_points = functools.partial(compiled(_at_points), system, grid.origin, changes)
    outputs = _with_slack(at_points, points)
    # The library's own measures and solvers are known by their settings alone.
    if _holds_users_code(measure):
        usual = request._replace(solver=fixed_step_solver(system, None))
        outputs |= _along_waves("measure", usual, axes)
    if not is_from_library(type(solver)):
        outputs |= _along_waves("solver", request._replace(measure=Final()), axes)
    return outputs


def system_constants(request: MeasureRequest, axes: Changes) -> Numbers:
    """The numbers that the system's functions hold, in their bodies or closures.

    They show an edit that matters only where no probe falls, such as a brief pulse.
    JAX's own functions add some, so they compare only within one release of JAX.
    """
    system, (changes, points) = request.system, _points(request, axes)
    at_points = functools.partial(_at_points, system, request.grid.origin, changes)
    with retracing(system.trace_key):
        found = constants_of(trace(at_points, points))
    return np.unique(np.concatenate([[0.0], *map(np.ravel, found)]))


def _holds_users_code(measure: AbstractMeasure) -> bool:
    has_function = any(map(callable, jax.tree.leaves(measure, is_leaf=callable)))
    kinds = map(type, single_measures(measure))
    return has_function or not all(map(is_from_library, kinds))


class _Points(NamedTuple):
    """Inputs to a system's functions. `ago` is a share of each delay."""

    t: Float[Array, "*points"]
    ago: Float[Array, "*points"]
    y: Inexact[Array, "*points size"]
    lagged: Inexact[Array, "*points size"]


def _points(request: MeasureRequest, axes: Changes) -> tuple[Changes, _Points]:
    """Some members, and inputs for each."""
    system, grid = request.system, request.grid
    random, count = RandomState(0), _count(_POINTS, system)
    changes = _some_members(axes, count, random)
    times = np.linspace(grid.origin, grid.end, count)
    # Off the even grid, where a periodic input could vanish at every point.
    times[1:-1] += random.uniform(-0.5, 0.5, count - 2) * (times[1] - times[0])
    states = (_states(system, count, random) for _ in range(2))
    return changes, _Points._make([times, random.rand(count), *states])


def _at_points(system: System, t0: float, changes: Changes, points: _Points) -> Named:
    return jax.vmap(functools.partial(_at_point, system, t0))(changes, points)


def _at_point(system: System, t0: float, change: Changes, point: _Points) -> Named:
    member, (t, ago, y, lagged) = system.replace(**change), point
    problem, state = Problem(member), unflatten(member.y0, y)
    outputs: dict[str, PyTree[Array]] = {"order": problem.order_at(t)}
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


class _Waves(NamedTuple):
    """A damped wave for each component of each member. Speeds are radians per step."""

    start: Inexact[Array, "size members"]
    swing: Inexact[Array, "size members"]
    speed: Float[Array, "size members"]


class _WaveBatch(Batch):
    """Members that follow waves, but keep their own parameters, delays and resets."""

    def following(self, waves: _Waves, grid: Grid) -> Self:
        self.y0, self._waves, self._grid = waves.start, waves, grid
        return self

    def field(self, t: Time, y: State, lagged: Lagged | None) -> State:
        (start, swing, speed), grid = self._waves, self._grid
        wave = swing * jnp.cos(speed * (t - grid.origin) / grid.dt)
        return speed * (wave + (start - y) / 8) / grid.dt

    def order_at(self, t: Time) -> Float[Array, "1 members"]:
        return jnp.ones((1, self.y0.shape[1]))


def _along_waves(
    name: str, request: MeasureRequest, axes: Changes
) -> dict[str, Output]:
    """What the request's solver and measure make of tame waves across the whole span.

    A piece of the real run would not do. It could end within the transient, and chaos
    would blow its rounding up.
    """
    system, grid = request.system, request.grid
    random, count = RandomState(1), _count(_WAVES, system)
    changes = _some_members(axes, count, random)
    start, other = (_states(system, count, random).T for _ in range(2))
    waves = _Waves._make([start, other - start, random.uniform(0.1, 0.6, start.shape)])
    step = (grid.end - grid.origin) / _WAVE_STEPS
    grid = fresh_grid(grid.origin, grid.end, step, system.max_delay)
    coarse = request._replace(grid=grid).as_arrays()
    return _with_slack(lambda x: {name: _measured_waves(coarse, changes, x)}, waves)


@compiled
def _measured_waves(
    request: MeasureRequest, changes: Changes, waves: _Waves
) -> PyTree[Array]:
    batch = _WaveBatch.of_changes(request.system, changes, up_to_one=True)
    return request.simulate(batch.following(waves, request.grid)).values


def _with_slack[Inputs](
    probe: Callable[[Inputs], Named], inputs: Inputs
) -> dict[str, Output]:
    """Evaluate `probe`, and again with its inputs moved by a few roundings."""
    random, eps = RandomState(2), rounding()

    def jitter(x: Numbers) -> Numbers:
        return x * (1 + 16 * eps * random.uniform(-1, 1, x.shape))

    trials = [inputs, *(jax.tree.map(jitter, inputs) for _ in range(_JITTERS))]
    results = [probe(trial) for trial in trials]
    outputs = {}
    for name in results[0]:
        leaves = [jax.tree.leaves(result[name]) for result in results]
        for i, versions in enumerate(zip(*leaves, strict=True)):
            outputs[f"{name} {i}"] = _output(versions, eps)
    return outputs


@np.errstate(all="ignore")  # Far from y0 a function may well overflow.
def _output(versions: Sequence[Array], eps: float) -> Output:
    values, *jittered = (1.0 * as_numbers(version) for version in versions)
    moved = abs(np.stack(jittered) - values).max(0)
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
