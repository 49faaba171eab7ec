"""Measures that reduce the states themselves."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._equation.system import System
from .._input.components import Component
from .._input.states import State, from_real, leading, to_real, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block
from .._simulate.problem import Problem
from ._base import (
    AbstractMeasure,
    Printed,
    Series,
    Variables,
    check_transient,
    flat_states,
    setting,
    skipped_steps,
    state_columns,
)


class Final(AbstractMeasure):
    """The state at t1."""

    def size(self, system: System) -> int:
        return system.size

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        return Accumulator(
            start=lambda y: y,
            update=lambda _, block: block.ys[-1],
            finish=lambda y: unflatten(problem.system.y0, y.T),
        )

    def variables(self, values: Any, system: System, lead: int) -> Variables:
        return {"final": (("component",), flat_states(values, system, lead))}

    def view(
        self, values: Any, system: System, lead: int, component: Component | None
    ) -> Series:
        return Series(state_columns(values, system, lead, component))


class Extent(Printed):
    """The mean, least and greatest value of each component, shaped as states."""

    mean: PyTree[Array]
    min: PyTree[Array]
    max: PyTree[Array]


class Range(AbstractMeasure):
    """The mean and range of the steps after a transient. Gives an `Extent`.

    The real and imaginary parts of a complex component have a range each.

    Args:
        transient: the time to skip after t0. Defaults to half the span.
    """

    transient: float | None = setting(None)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid, needed=1)

    def size(self, system: System) -> int:
        return 3 * system.size

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        def as_states(parts: Array) -> PyTree[Array]:
            return unflatten(problem.system.y0, from_real(parts, problem.y0).T)

        fold = extent_between(skipped_steps(self.transient, grid), grid.steps)
        return fold.then(lambda extent: jax.tree.map(as_states, extent))

    def variables(self, values: Extent, system: System, lead: int) -> Variables:
        return {
            name: (("component",), flat_states(getattr(values, name), system, lead))
            for name in ("mean", "min", "max")
        }

    def view(
        self, values: Extent, system: System, lead: int, component: Component | None
    ) -> Series:
        return Series(
            [
                (f"{name} {label}", column)
                for name in ("mean", "min", "max")
                for label, column in state_columns(
                    getattr(values, name), system, lead, component or 0
                )
            ]
        )


def extent_between(after: Any, last: Any) -> Accumulator:
    """The `Extent` of the real parts of the flat state, over some of the nodes."""

    def start(y: State) -> tuple[Array, Extent]:
        zeros = jnp.zeros_like(to_real(y))
        return jnp.zeros((), jnp.int32), Extent(zeros, zeros + jnp.inf, zeros - jnp.inf)

    def update(value: tuple[Array, Extent], block: Block) -> Any:
        nodes, ys = block.nodes, block.ys
        (count, old), parts = value, jax.vmap(to_real)(ys)
        inside = leading((nodes > after) & (nodes <= last), parts.ndim)
        count += inside.sum(dtype=jnp.int32)
        # A running mean, since a long sum would stall in float32.
        excess = jnp.where(inside, parts - old.mean[None], 0).sum(0)
        return count, Extent(
            old.mean + excess / jnp.maximum(count, 1),
            jnp.minimum(old.min, jnp.where(inside, parts, jnp.inf).min(0)),
            jnp.maximum(old.max, jnp.where(inside, parts, -jnp.inf).max(0)),
        )

    return Accumulator(start, update, lambda value: value[1])
