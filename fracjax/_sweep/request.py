"""Checking what is asked of a sweep or of one measured run, and pinning its code."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Bool, Inexact, Int, PyTree

from .._equation.reset import reset_checks
from .._equation.system import System, check_system, pin_beside, read_system
from .._input.arrays import as_inexact
from .._input.checks import check_all
from .._input.states import Time
from .._jax.programs import compiled
from .._memory.blocks import BLOCK
from .._memory.grid import Grid, fresh_grid
from .._simulate.accumulator import Block, Growth
from .._simulate.problem import Batch, Problem
from .._simulate.simulate import Run, simulate
from .._simulate.solve import check_size
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.choice import fixed_step_solver, missing_step, pin_solver
from ..measures import AbstractMeasure

Over = Mapping[str, npt.ArrayLike]
# For each swept name, its values along the grid, or a row for each of some members.
Changes = dict[str, Inexact[np.ndarray, "values ..."]]
Members = Int[np.ndarray, " members"]  # Places in the flattened grid, in C order.

_TRIAL_MEMBERS = 11  # Few other axes have this length.


class MeasureRequest(NamedTuple):
    """A checked request for measured runs. It is pinned, so no result may hold it."""

    system: System
    grid: Grid
    solver: AbstractFixedStepSolver
    measure: AbstractMeasure

    def as_arrays(self) -> "MeasureRequest":
        """The form to pass to a compiled program."""
        return self._replace(grid=self.grid.as_arrays())

    def simulate(
        self, problem: Problem, report: Callable[[float], None] | None = None
    ) -> Run[PyTree[Array]]:
        """Run `problem`, which is the system or a batch of its copies."""
        return simulate(problem, self.grid, self.solver, self.measure, report=report)


def prepare(
    system: System,
    t0: float,
    t1: float,
    dt: float | None,
    solver: AbstractFixedStepSolver | None,
    measure: AbstractMeasure,
) -> MeasureRequest:
    """Check a verb's arguments, and pin the user's code in them, once for each call."""
    system = read_system(system)
    if dt is None:
        raise missing_step(system, solver, "a sweep or a measure")
    grid = fresh_grid(t0, t1, dt, system.max_delay)
    solver = fixed_step_solver(system, solver)
    check_size(system, solver, 1, grid.reach)
    check_all(system.value_checks() + reset_checks(system.reset, grid.dt))
    measure.check(system, grid)
    system = pin_solver(system, solver)
    system, (measure, _) = pin_beside(system, (measure, grid.as_arrays()), _try_measure)
    return MeasureRequest(system, grid, solver, measure)


def read_axes(over: Over) -> Changes:
    """The swept values as arrays."""
    if not isinstance(over, Mapping) or not over:
        raise ValueError(
            "A sweep needs a dict from names to values, as in {'order': [0.8, 0.9]}."
        )
    axes = {name: np.asarray(as_inexact(name, values)) for name, values in over.items()}
    for name, values in axes.items():
        if name in ("max_delay", "names", "aliases"):
            raise ValueError(f"{name} cannot be swept. Set it with system.replace.")
        if values.ndim == 0 or values.size == 0:
            raise ValueError(
                f"The sweep over {name!r} needs a sequence that is not empty. "
                "To set a single value, use system.replace."
            )
        if not np.isfinite(values).all():
            raise ValueError(
                f"The sweep over {name!r} holds NaN or infinity. Give finite values."
            )
    return axes


def largest_member(system: System, axes: Changes) -> System:
    """The system with the largest values, whose delay line is long enough for all.

    Making it and the smallest member refuses any value that is out of range. A member
    whose values clash only with each other is left for `simulate` to mark.
    """
    check_system(system)
    for extreme in (np.min, np.max):
        system = system.replace(**{name: extreme(v, 0) for name, v in axes.items()})
    return system


def grid_shape(axes: Changes) -> tuple[int, ...]:
    return tuple(map(len, axes.values()))


def changes_for(axes: Changes, members: Members) -> Changes:
    """The swept values of these members, one row each."""
    indices = np.unravel_index(members, grid_shape(axes))
    return {name: axes[name][i] for name, i in zip(axes, indices, strict=True)}


class Outline(NamedTuple):
    """What a measure needs for each member, found without running anything.

    Attributes:
        values: the shapes and types of the result.
        kept_bytes: the size of the result.
        working_bytes: the size of the running total.
        tangents: how many the run carries.
    """

    values: PyTree[jax.ShapeDtypeStruct]
    kept_bytes: int
    working_bytes: int
    tangents: int


def outline_of(request: MeasureRequest) -> Outline:
    """Trace the request's measure on shapes alone."""
    system, grid, _, measure = request.as_arrays()
    inputs = grid.origin, system, (measure, grid)
    trial = eqx.filter_eval_shape(compiled(_try_measure), *inputs)

    def share(tree: PyTree[Array]) -> int:
        sizes = (x.size * x.dtype.itemsize for x in jax.tree.leaves(tree))
        return sum(sizes) // _TRIAL_MEMBERS

    row = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape[1:], x.dtype), trial.values
    )
    return Outline(row, share(trial.values), share(trial.total), len(trial.growth))


class _Trial(NamedTuple):
    """All that an accumulator computes from one block of made-up states."""

    values: PyTree[Array]
    total: PyTree[Array]
    growth: Growth
    due: Bool[Array, ""] | bool


def _try_measure(
    t: Time, system: System, measured: tuple[AbstractMeasure, Grid]
) -> _Trial:
    measure, grid = measured
    starts = jax.tree.map(lambda y: y[None].repeat(_TRIAL_MEMBERS, 0), system.y0)
    batch = Batch.of_changes(system, {"y0": starts})
    accumulator = measure.accumulator(batch, grid)
    nodes, ys = jnp.arange(1, BLOCK + 1, dtype=jnp.int32), -batch.y0[None]
    block = Block(nodes, grid.time(nodes), ys.repeat(BLOCK, 0), nodes <= grid.steps)
    growth = jnp.full((accumulator.tangents, _TRIAL_MEMBERS), t)
    total = accumulator.grow(accumulator.start(batch.y0), nodes, growth)
    total = accumulator.update(total, block)
    values = accumulator.finish(total)
    for array in jax.tree.leaves(values):
        if np.shape(array)[:1] != (_TRIAL_MEMBERS,):
            raise ValueError(
                f"For {_TRIAL_MEMBERS} members, the measure gives an array of shape "
                f"{np.shape(array)}. Its accumulator sees the members on the last "
                "axis, and finish must return them on the first."
            )
    return _Trial(values, total, growth, accumulator.due(nodes))
