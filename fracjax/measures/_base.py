"""What sweeps, their figures and their labelled arrays ask of a measure."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._equation.system import System, pin_beside, read_system
from .._input.checks import static_number
from .._input.components import Component, component_names, labelled_columns
from .._input.states import Time
from .._memory.blocks import BLOCK
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block
from .._simulate.problem import Problem

# For each name, the dimensions after those of the members, and the values.
Variables = dict[str, tuple[tuple[str, ...], np.ndarray]]


class Series(NamedTuple):
    """Numbers for each member. If `signed`, zero gets a line or the middle colour."""

    labelled: list[tuple[str, np.ndarray]]
    signed: bool = False
    errors: Sequence[np.ndarray] = ()


class Points(NamedTuple):
    """A column of points for each member, and a caveat to print with them.

    Attributes:
        rests: where each member that has no points ended, and NaN for the others.
    """

    label: str
    values: Float[np.ndarray, "*members keep"]
    note: str
    rests: Float[np.ndarray, "*members"] | None = None


class Classes(NamedTuple):
    """A class for each member, as an index into `names` and `colours`."""

    which: Int[np.ndarray, "*members"]
    names: list[str]
    colours: list[Any]


View = Series | Points | Classes


class AbstractMeasure(eqx.Module):
    """A reduction of a run, whose size does not depend on the number of steps."""

    @property
    def tangents(self) -> int:
        """How many tangents a run carries for this measure."""
        return 0

    def check(self, system: System, grid: Grid) -> None:
        """Refuse settings that do not suit the system or the span."""

    def refusals(self, values: Any) -> dict[str, Bool[np.ndarray, "*members"]]:
        """Reasons why a run may have no answer, and the members that each concerns."""
        return {}

    @abc.abstractmethod
    def size(self, system: System) -> int:
        """How many numbers are kept of each run."""

    @abc.abstractmethod
    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        """Reduce states of shape (size, members) to arrays with the members leading."""

    @abc.abstractmethod
    def variables(self, values: Any, system: System, lead: int) -> Variables:
        """The result, which has `lead` axes of members, as named arrays."""

    @abc.abstractmethod
    def view(
        self, values: Any, system: System, lead: int, component: Component | None
    ) -> View:
        """What to draw of the result."""


class Printed(eqx.Module):
    """A result that prints its numbers, and not just their shapes."""

    def __repr__(self) -> str:
        shown = (field.name for field in dataclasses.fields(self) if field.repr)
        parts = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{type(self).__name__}({parts})"


def setting(default: Any) -> Any:
    """A field whose NumPy or JAX scalar becomes a Python one, so that it is static."""

    def unwrapped(value: Any) -> Any:
        return value.item() if eqx.is_array(value) and value.ndim == 0 else value

    return eqx.field(default=default, converter=unwrapped)


def skipped_time(transient: float | None, span: float) -> float:
    """The time that a transient covers: by default half the span."""
    return span / 2 if transient is None else static_number("transient", transient)


def skipped_steps(transient: float | None, grid: Grid) -> Any:
    """The steps that a transient covers: by default half of them."""
    return grid.steps / 2 if transient is None else transient / grid.dt


def check_transient(transient: float | None, grid: Grid, needed: int = 2) -> None:
    """Refuse a transient that leaves fewer than `needed` steps."""
    span = grid.end - grid.origin
    given = skipped_time(transient, span)
    longest = span - needed * grid.dt
    if not 0 <= given <= longest + 1e-9 * grid.dt:
        earlier = f"a time between 0 and {longest:g}, or " if longest >= 0 else ""
        raise ValueError(
            f"transient = {given:g} leaves nothing to measure: that takes {needed} "
            f"steps. Give {earlier}a later t1, or a smaller dt."
        )


def check_tolerance(tolerance: float) -> None:
    if not 0 < static_number("tolerance", tolerance) < 1:
        raise ValueError(f"tolerance is {tolerance:g}. Give a share between 0 and 1.")


def state_columns(
    states: Any, system: System, lead: int, component: Any = None
) -> list[tuple[str, np.ndarray]]:
    """The components of states, with their labels."""
    names = component_names(system.names, system.y0)
    return labelled_columns(names, states, lead, component)


def flat_states(states: Any, system: System, lead: int) -> np.ndarray:
    """States with their components on one last axis."""
    return np.stack([column for _, column in state_columns(states, system, lead)], -1)


def pinned(system: System, measure: AbstractMeasure) -> tuple[System, AbstractMeasure]:
    """The two with the user's functions as they are now, for compiled programs."""
    return pin_beside(read_system(system), measure, _try_measure)


def _try_measure(t: Time, system: System, measure: AbstractMeasure) -> PyTree[Array]:
    """What the measure makes of one block, on a grid whose times are traced."""
    problem, nodes = Problem(system), jnp.arange(1, BLOCK + 1, dtype=jnp.int32)
    grid = Grid(t, 2 * t, 3 * t, nodes[0], BLOCK, BLOCK, 0)
    accumulator, y = measure.accumulator(problem, grid), problem.y0[:, None]
    block = Block(nodes, grid.time(nodes), jnp.stack([-y] * BLOCK), nodes > 0)
    return accumulator.finish(accumulator.update(accumulator.start(y), block))
