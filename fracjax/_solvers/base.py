"""What the fixed-step loop asks of a method."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import equinox as eqx
from jaxtyping import Array, Bool

from .._input.states import State
from .._memory.base import Known, Newest
from .._memory.rules import AbstractRule


class Step(NamedTuple):
    """A new state, the field there, and the evidence on the method's health.

    For an explicit method, `correction` is how far an implicit one would first move
    its prediction, and `defect` how far a second pass would move it again.
    """

    y: State
    f: State
    correction: State | None = None
    defect: State | None = None
    converged: Bool[Array, "*lanes"] | None = None


class Equation(NamedTuple):
    """Rule r puts the next state at `known[r] + newest[r] * field(y)`."""

    field: Callable[[State], State]
    known: Known
    newest: Newest


class AbstractFixedStepSolver(eqx.Module):
    """A method on an even grid.

    Attributes:
        form: the form of variable order that it can solve, if any.
        rules: the quadratures of I^α f that a step needs. The derivative form has none.
    """

    form: ClassVar[str | None]
    rules: ClassVar[tuple[AbstractRule, ...]]

    def start(self, y0: State) -> Any:
        """What the method carries from step to step."""

    @staticmethod
    def working_states(size: int) -> int:
        """The memory that a step needs, in states of `size` components."""
        return 0

    @abc.abstractmethod
    def step(
        self, equation: Equation, y: State, f: State, own: Any
    ) -> tuple[Step, Any]:
        """Go on from the state `y`, where the field was `f`."""
