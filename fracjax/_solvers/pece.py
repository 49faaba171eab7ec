"""The fractional Adams-Bashforth-Moulton method."""

from collections.abc import Callable

from jaxtyping import Array, Float, Inexact

from .._arrays import State
from .._memory.rules import AbstractRule, RectangleRule, TrapezoidRule
from .base import AbstractFixedStepSolver, Step


class PECE(AbstractFixedStepSolver):
    """Predict with the product rectangle rule, correct once with the trapezoid rule.

        ŷₙ = y₀ + Σ_{j<n} bₙ₋ⱼ fⱼ,      yₙ = y₀ + Σ_{j<n} aₙ,ⱼ fⱼ + aₙ,ₙ f(tₙ, ŷₙ)

    This is the scheme of Diethelm, Ford and Freed. Its error is O(dt^(1+α)). It is
    explicit: a decay rate λ needs dt^α · λ < Γ(α + 2).
    """

    @property
    def rules(self) -> tuple[AbstractRule, ...]:
        return RectangleRule(), TrapezoidRule()

    def step(
        self,
        field: Callable[[State], State],
        known: Inexact[Array, "rules *state"],
        newest: Float[Array, "rules *#state"],
    ) -> Step:
        predicted = known[0]
        f_predicted = field(predicted)
        y = known[1] + newest[1] * f_predicted
        f = field(y)
        return Step(y, f, y - predicted, newest[1] * (f - f_predicted))
