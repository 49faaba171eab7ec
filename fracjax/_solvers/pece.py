"""The fractional Adams-Bashforth-Moulton method."""

from typing import ClassVar

from .._input.states import State
from .._memory.rules import AbstractRule, RectangleRule, TrapezoidRule
from .base import AbstractFixedStepSolver, Step, StepEquation


class PECE(AbstractFixedStepSolver[None]):
    """Predict with the product rectangle rule, correct once with the trapezoid rule.

        ŷₙ = y₀ + Σ_{j<n} bₙ₋ⱼ fⱼ,      yₙ = y₀ + Σ_{j<n} aₙ,ⱼ fⱼ + aₙ,ₙ f(tₙ, ŷₙ)

    This is the scheme of Diethelm, Ford and Freed. Its error is O(dt^(1+α)), and
    O(dt²) above order 1. It is explicit: a decay rate λ needs dt^α · λ < Γ(α + 2).

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, dt=0.001, solver=fj.PECE())
        >>> round(float(solution.ys[-1]), 4)
        0.4276

        ```
    """

    rules: ClassVar[tuple[AbstractRule, ...]] = RectangleRule(), TrapezoidRule()

    def step(
        self, equation: StepEquation, y: State, f: State, solver_state: None
    ) -> tuple[Step, None]:
        field, known, newest = equation
        predicted = known[0]
        f_predicted = field(predicted)
        y = known[1] + newest[1] * f_predicted
        f = field(y)
        return Step(y, f, y - predicted, newest[1] * (f - f_predicted)), None
