"""The fractional Adams-Bashforth-Moulton method."""

from typing import ClassVar

from .._input.states import State
from .._memory.rules import AbstractRule, RectangleRule, TrapezoidRule
from .base import AbstractFixedStepSolver, Equation, Step


class PECE(AbstractFixedStepSolver):
    """Predict with the product rectangle rule, correct once with the trapezoid rule.

        ŷₙ = y₀ + Σ_{j<n} bₙ₋ⱼ fⱼ,      yₙ = y₀ + Σ_{j<n} aₙ,ⱼ fⱼ + aₙ,ₙ f(tₙ, ŷₙ)

    This is the scheme of Diethelm, Ford and Freed. Its error is O(dt^(1+α)), and
    O(dt²) above order 1. It is explicit: a decay rate λ needs dt^α · λ < Γ(α + 2).
    """

    form: ClassVar[str | None] = "integral"
    rules: ClassVar[tuple[AbstractRule, ...]] = RectangleRule(), TrapezoidRule()

    def step(
        self, equation: Equation, y: State, f: State, own: None
    ) -> tuple[Step, None]:
        field, known, newest = equation
        predicted = known[0]
        f_predicted = field(predicted)
        y = known[1] + newest[1] * f_predicted
        f = field(y)
        return Step(y, f, y - predicted, newest[1] * (f - f_predicted)), None
