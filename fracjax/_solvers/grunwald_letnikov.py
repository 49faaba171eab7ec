"""The explicit Grünwald-Letnikov method."""

from typing import ClassVar

from jax import lax

from .._equation.orders import Form
from .._input.states import State
from .._memory.rules import AbstractRule, BinomialRule
from .base import AbstractFixedStepSolver, Step, StepEquation


class GrunwaldLetnikov(AbstractFixedStepSolver[None]):
    """Euler's method with Grünwald's differences, taken of y − y₀.

        Σ_{j≤n} (−1)^j (α choose j) (yₙ₋ⱼ − y₀) = dt^α f(tₙ₋₁, yₙ₋₁)

    Subtracting y₀ makes it solve the Caputo problem, and no memory is cut off. Its
    error is O(dt). It is explicit: a decay rate λ needs dt^α · λ < 2^α.

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, dt=0.001, solver=fj.GrunwaldLetnikov())
        >>> round(float(solution.ys[-1]), 2)
        0.43

        ```
    """

    form: ClassVar[Form | None] = None
    rules: ClassVar[tuple[AbstractRule, ...]] = (BinomialRule(),)

    def step(
        self, equation: StepEquation, y: State, f: State, solver_state: None
    ) -> tuple[Step, None]:
        field, (y,), (edge,) = equation
        f_new = field(y)
        correction = edge * (f_new - f)
        defect = edge * (field(lax.stop_gradient(y + correction)) - f_new)
        return Step(y, f_new, correction, defect), None
