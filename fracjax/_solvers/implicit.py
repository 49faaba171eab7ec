"""The step that the implicit fixed-step methods share."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from .._input.states import State, Vector, from_real, to_real
from .base import AbstractFixedStepSolver, Step, StepEquation
from .linear import Matrix, identity
from .newton import DENSE, find_root

_MOST_ITERATIONS = 200
_TOLERANCE = {"float32": 1e-5, "float64": 1e-10}


class NewtonState(NamedTuple):
    """The latest inverse Jacobian and move, and the largest size of each component."""

    inverse: Matrix
    increment: State
    peak: Float[Array, "size *members"]


class AbstractImplicitSolver(AbstractFixedStepSolver[NewtonState]):
    """Solves y = known + newest · f(y) by Newton's method.

    The unknown is f, which the memory needs. Taken from y afterwards, it would lose
    its digits: to cancellation at a small step, and to the Jacobian in a stiff field.

    A subclass gives one rule, and nothing else.

    Example:
        The implicit trapezoid rule is stable on a decay far faster than the step.

        ```pycon
        >>> class Implicit(fj.AbstractImplicitSolver):
        ...     rules = (fj.TrapezoidRule(),)
        >>> stiff = fj.System(lambda t, y, args: 1e6 * (1 - y), y0=1.001, order=0.5)
        >>> round(float(fj.solve(stiff, t1=1, dt=0.001, solver=Implicit()).ys[-1]), 6)
        1.0

        ```
    """

    def init(self, y0: State) -> NewtonState:
        return NewtonState(
            identity(to_real(y0)), jnp.zeros_like(y0), jnp.zeros(y0.shape)
        )

    def working_states(self, size: int) -> int:
        return 2 * size

    def step(
        self, equation: StepEquation, y: State, f: State, solver_state: NewtonState
    ) -> tuple[Step, NewtonState]:
        field, (known,), (newest,) = equation

        def residual(parts: Vector) -> Vector:
            f = from_real(parts, y)
            return to_real(f - field(known + newest * f))

        peak = jnp.maximum(solver_state.peak, abs(lax.stop_gradient(y)))
        rounding = 8 * jnp.finfo(peak.dtype).eps * (peak + 1e-3 * peak.max(0)[None])

        def weights(parts: Vector) -> Vector:
            moved = abs(newest * from_real(parts, y))
            slack = _TOLERANCE[peak.dtype.name] * moved + rounding + 1e-30
            return jnp.concatenate([newest / slack] * (len(parts) // len(y)))

        guess = _guess(
            *lax.stop_gradient((y - known, newest, f, solver_state.increment))
        )
        parts, converged, inverse = find_root(
            residual,
            to_real(guess),
            solver_state.inverse,
            inverter=DENSE,
            weights=weights,
            most=_MOST_ITERATIONS,
        )
        # Padding has no weight, and nothing to converge.
        f = from_real(parts, y) * jnp.where(converged[None], 1, jnp.nan)
        new = known + jnp.where(newest > 0, newest * f, 0)
        increment = lax.stop_gradient(new - y)
        return Step(new, f, converged=converged), NewtonState(inverse, increment, peak)


def _guess(gap: State, newest: Array, f: State, increment: State) -> State:
    """The last f, where it would carry y on smoothly; else the f that keeps y still.

    In a stiff component f swings from step to step, and would throw y far off.
    """
    smooth = abs(newest * f - gap - increment) < abs(increment) / 2
    return jnp.where(smooth | (newest == 0), f, gap / jnp.where(newest > 0, newest, 1))
