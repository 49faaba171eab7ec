"""What the fixed-step loop asks of a memory."""

import abc
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int

from .._input.states import State
from .basis import Basis, exponential_basis
from .grid import Grid

Known = Inexact[Array, "rules *state"]
Newest = Float[Array, "rules *#state"]

_TOLERANCE = {"float32": 1e-6, "float64": 1e-10}


class AbstractMemory(abc.ABC):
    """Turns the field's past into y − y0 = known + newest · f, for each rule.

    Between blocks the past is `stored`; within one it is `pending`.
    """

    @abc.abstractmethod
    def start(self, f0: State) -> Any:
        """What is stored at t0."""

    @abc.abstractmethod
    def lane_axes(self, stored: Any) -> Any:
        """For each stored array the axis of any lanes, or 0 if it never changes."""

    @abc.abstractmethod
    def open(self, stored: Any, nodes: Int[Array, " block"]) -> tuple[Any, Any]:
        """What is pending as a block begins, and the `inputs` of each of its steps."""

    @abc.abstractmethod
    def take(
        self, pending: Any, f: State, index: Int[Array, ""], inputs: Any
    ) -> tuple[Any, Known, Newest, Any]:
        """Take in the field at the start of a step. The last result goes to `close`."""

    @abc.abstractmethod
    def close(
        self, stored: Any, pending: Any, taken: Any, count: Int[Array, ""] | None
    ) -> Any:
        """What is stored after the first `count` steps of a block, or all of them."""


def grid_basis(grid: Grid) -> Basis:
    """The modes for a run, in units of its step."""
    tolerance = _TOLERANCE[jnp.result_type(float).name]
    return exponential_basis(1, grid.horizon + 1, tolerance)
