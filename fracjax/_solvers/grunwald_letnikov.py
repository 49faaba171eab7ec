"""The explicit Grünwald-Letnikov method."""

from typing import ClassVar

from jax import lax

from .._input.states import State
from .._memory.rules import AbstractRule, BinomialRule
from .base import AbstractFixedStepSolver, Equation, Step


class GrunwaldLetnikov(AbstractFixedStepSolver):
    """Euler's method with Grünwald's differences, taken of y − y₀.

        Σ_{j≤n} (−1)^j (α choose j) (yₙ₋ⱼ − y₀) = dt^α f(tₙ₋₁, yₙ₋₁)

    Subtracting y₀ makes it solve the Caputo problem, and no memory is cut off. Its
    error is O(dt). It is explicit: a decay rate λ needs dt^α · λ < 2^α.
    """

    form: ClassVar[str | None] = None
    rules: ClassVar[tuple[AbstractRule, ...]] = (BinomialRule(),)

    def step(
        self, equation: Equation, y: State, f: State, own: None
    ) -> tuple[Step, None]:
        field, (y,), (edge,) = equation
        f_new = field(y)
        correction = edge * (f_new - f)
        defect = edge * (field(lax.stop_gradient(y + correction)) - f_new)
        return Step(y, f_new, correction, defect), None
