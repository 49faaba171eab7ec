"""The compiled part of a fit: predictions for many values of the unknowns at once."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Inexact, Int

from .._equation.system import System
from .._input.checks import Numeric
from .._input.functions import Function
from .._input.states import Node, leading, unflatten
from .._jax.programs import compiled
from .._memory.grid import Grid
from .._simulate.loop import initial_carry
from .._simulate.problem import Batch
from .._simulate.saving import AtTimes
from .._simulate.simulate import Run, simulate
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.collocation import Collocation, Span
from .experiments import channels_of
from .nudge import Nudge, NudgedBatch
from .unknowns import Values, unpack

Thetas = Float[Numeric, "members free"]
Times = Float[Array, " times"]
States = Inexact[Array, "members times size"]
Predictions = Float[Array, "times channels members"]
Codes = Int[Array, " members"]


class Model(NamedTuple):
    """The system of one experiment and what is measured of it, pinned for one call.

    Attributes:
        like: the free quantities of `system`, which give their shapes.
    """

    system: System
    observe: Function | None
    like: Values

    def system_at(self, theta: Float[Numeric, " free"]) -> System:
        """Return the system with these values of its free quantities."""
        return self.system.replace(**unpack(self.like, theta))


class FixedSteps(NamedTuple):
    """A run that covers `pieces` grids like `grid`, end to end.

    In forward mode the count is traced, so that one program serves every step size.
    """

    solver: AbstractFixedStepSolver
    grid: Grid
    pieces: int | np.int32

    def run(self, batch: Batch, times: Times) -> tuple[States, Codes]:
        solver, grid, pieces = self

        def piece(index: Node, last: Run[States]) -> Run[States]:
            first = jnp.asarray(index * grid.steps, jnp.int32)
            end = grid.origin + (first + grid.steps) * grid.dt
            part = grid._replace(first=first, end=end)
            saving = AtTimes(jnp.clip(times, part.begin, end))
            run = simulate(batch, part, solver, saving, start=last.carry)
            due = leading((times >= part.begin) | (index == 0), 2)[None]
            return run._replace(values=jnp.where(due, run.values, last.values))

        size, members = batch.y0.shape
        nothing = Run(
            jnp.zeros_like(batch.y0, shape=(members, len(times), size)),
            jnp.zeros(members, int),
            jnp.zeros(members),
            initial_carry(batch, grid, solver),
        )
        return lax.fori_loop(0, pieces, piece, nothing)[:2]


class AdaptiveSteps(NamedTuple):
    """A run whose steps adapt to the solver's tolerance."""

    solver: Collocation
    span: Span

    def run(self, batch: Batch, times: Times) -> tuple[States, Codes]:
        return simulate(batch, self.span, self.solver, AtTimes(times))[:2]


class Simulation(NamedTuple):
    """All that is needed to predict one experiment at `times`."""

    model: Model
    times: Times
    steps: FixedSteps | AdaptiveSteps
    nudge: Nudge | None = None


@compiled
def predict_with_derivatives(
    simulation: Simulation, thetas: Thetas, directions: Thetas
) -> tuple[Predictions, Predictions, Codes]:
    """Return `predict`, with each member's derivative in a direction of its own."""
    run = functools.partial(predict, simulation)
    return jax.jvp(run, (thetas,), (directions,), has_aux=True)


def predict(simulation: Simulation, thetas: Thetas) -> tuple[Predictions, Codes]:
    """Return the predictions for each row of `thetas`, and how each run ended."""
    model, times, steps, nudge = simulation

    def observed(system: System, ys: Inexact[Array, "times size"]) -> Array:
        each = functools.partial(channels_of, model.observe, args=system.args)
        return jax.vmap(each)(times, unflatten(system.y0, ys))

    batch = _batch(model, nudge, jnp.asarray(thetas))
    ys, codes = steps.run(batch, times)
    return batch.per_member(observed, -1)(jnp.moveaxis(ys, 0, -1)), codes


def _batch(model: Model, nudge: Nudge | None, thetas: Thetas) -> Batch:
    changes = eqx.filter_vmap(functools.partial(unpack, model.like))(thetas)
    if nudge is None:
        return Batch.of_changes(model.system, changes)
    return NudgedBatch.of_changes(model.system, changes).nudged(nudge, model.observe)
