"""The implicit product trapezoid rule."""

from typing import ClassVar

from .._memory.rules import AbstractRule, TrapezoidRule
from .implicit import AbstractImplicitSolver


class Trapezoid(AbstractImplicitSolver):
    """The product trapezoid rule, solved by Newton's method, for stiff systems.

        yₙ = y₀ + Σ_{j<n} aₙ,ⱼ fⱼ + aₙ,ₙ f(tₙ, yₙ)

    Its error is O(dt^(1+α)), and O(dt²) above order 1 or where f(t, y(t)) is smooth. Up
    to order 1 it is stable at any step for every decay rate.

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, dt=0.001, solver=fj.Trapezoid())
        >>> round(float(solution.ys[-1]), 4)
        0.4276

        ```
    """

    rules: ClassVar[tuple[AbstractRule, ...]] = (TrapezoidRule(),)
