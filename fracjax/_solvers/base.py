"""What the fixed-step loop asks of a method."""

import abc
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, Inexact

from .._arrays import State
from .._memory.rules import AbstractRule


class Step(NamedTuple):
    """A new state, the field there, and the evidence on the method's stability.

    `correction` is how far the corrector moved the prediction, and `defect` how far
    a second pass would move it again.
    """

    y: State
    f: State
    correction: State
    defect: State


class AbstractFixedStepSolver(eqx.Module):
    """A method for y = y0 + I^α f on an even grid."""

    @property
    @abc.abstractmethod
    def rules(self) -> tuple[AbstractRule, ...]:
        """The quadratures of I^α f that a step needs."""

    @abc.abstractmethod
    def step(
        self,
        field: Callable[[State], State],
        known: Inexact[Array, "rules *state"],
        newest: Float[Array, "rules *#state"],
    ) -> Step:
        """Find the next y, which rule r puts at `known[r] + newest[r] * field(y)`."""
