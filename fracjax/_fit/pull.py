"""The term that pulls a run toward the data: D^α y = f + K · (data − observe(y))."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._equation.system import System
from .._input.states import Lagged, State
from .._jax.rows import rows
from .._output.results import RESULTS
from .._simulate.problem import Batch
from .channels import measured


class Pull(NamedTuple):
    """The data on an even grid, and how hard they pull.

    Attributes:
        used: 1 for each channel that pulls, and 0 for the others.
        gains: K for each component of the state.
    """

    origin: Any
    spacing: Any
    table: Float[Array, "nodes channels"]
    used: Float[Array, " channels"]
    gains: Float[Array, " #size"]

    def target(self, t: Float[Array, ""]) -> Float[Array, " channels"]:
        """The cubic through the four nearest nodes."""
        position = (t - self.origin) / self.spacing
        first = jnp.clip(position.astype(jnp.int32) - 1, 0, len(self.table) - 4)
        a, b, c, d = rows(self.table, first, 4)
        u = position - first
        third = (u - 2) / 3 * (d - a + 3 * (b - c))
        return a + u * (b - a + (u - 1) / 2 * (a - 2 * b + c + third))


class Pulled(Batch):
    """A batch with the pull added to its field."""

    observe: Callable | None
    pull: Pull

    def field(self, t: Array, y: State, lagged: Lagged | None) -> State:
        force = functools.partial(_force, self.observe, self.pull)
        forces = self.per_member(force, None, None, -1)
        return super().field(t, y, lagged) + forces(t, self.pull.target(t), y)

    def faults(self, t: Array, y: State) -> dict[RESULTS, Array]:
        # Noise pulls a run across a boundary that the system itself only approaches.
        seen = super().faults(t, y)
        return {fault: seen[fault] for fault in seen if fault != RESULTS.left_region}


def _force(
    observe: Callable | None,
    pull: Pull,
    system: System,
    t: Array,
    target: Array,
    y: State,
) -> State:
    channels = functools.partial(measured, system, observe, t)
    miss = pull.used * (target - channels(y))
    if observe is None and not jnp.iscomplexobj(y):
        return pull.gains * miss
    # For each channel, the least change of the state that would close its gap.
    slopes = jax.jacrev(channels)(y).conj()
    steepness = (slopes * slopes.conj()).real.sum(1)
    shares = miss / jnp.where(steepness > 0, steepness, jnp.inf)
    return pull.gains * (shares[:, None] * slopes).sum(0)
