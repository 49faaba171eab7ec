"""What the fixed-step loop asks of a memory."""

import abc

import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int, PyTree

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
    def start(self, f0: State) -> PyTree:
        """What is stored at t0."""

    @abc.abstractmethod
    def member_axes(self, stored: PyTree) -> PyTree:
        """The axis of the members in each stored array, or 0 if it never changes."""

    @abc.abstractmethod
    def open(
        self, stored: PyTree, nodes: Int[Array, " block"]
    ) -> tuple[PyTree, PyTree]:
        """What is pending as a block begins, and the `inputs` of each of its steps."""

    @abc.abstractmethod
    def take(
        self, pending: PyTree, f: State, index: Int[Array, ""], inputs: PyTree
    ) -> tuple[PyTree, Known, Newest, PyTree]:
        """Take in the field at the start of a step. The last result goes to `close`."""

    @abc.abstractmethod
    def close(
        self,
        stored: PyTree,
        pending: PyTree,
        taken: PyTree,
        count: Int[Array, ""] | None,
    ) -> PyTree:
        """What is stored after the first `count` steps of a block, or all of them."""


def grid_basis(grid: Grid) -> Basis:
    """The modes for a run, in units of its step."""
    tolerance = _TOLERANCE[jnp.result_type(float).name]
    return exponential_basis(1, grid.horizon + 1, tolerance)
