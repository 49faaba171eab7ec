"""The L1 scheme."""

from typing import ClassVar

from .._equation.orders import Form
from .._memory.rules import AbstractRule
from .implicit import AbstractImplicitSolver


class L1(AbstractImplicitSolver):
    """The Caputo derivative of the broken line through the states, set equal to f.

        Σ_{k≥1} (k^(1−α) − (k−1)^(1−α)) (yₙ₊₁₋ₖ − yₙ₋ₖ) = Γ(2−α) dt^α f(tₙ, yₙ)

    with α taken at tₙ. It is implicit, and at order 1 it is the backward Euler method.
    Its error is O(dt^(2−α)) for a smooth solution, and O(dt) for the usual one that
    starts as t^α. Above order 1 it takes second differences, and its error is O(dt).

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, dt=0.001, solver=fj.L1())
        >>> round(float(solution.ys[-1]), 3)
        0.428

        ```
    """

    form: ClassVar[Form | None] = "derivative"
    rules: ClassVar[tuple[AbstractRule, ...]] = ()
