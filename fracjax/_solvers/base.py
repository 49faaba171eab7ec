"""What `simulate` asks of a method."""

import abc
from collections.abc import Callable
from typing import ClassVar, NamedTuple

import equinox as eqx
from jaxtyping import Array, Bool

from .._equation.orders import Form
from .._input.states import State
from .._memory.base import Known, Newest
from .._memory.rules import AbstractRule


class StepEquation(NamedTuple):
    """The equation of one step, with the whole past summed up.

    The solver's rule r puts the next state y at `known[r] + newest[r] * field(y)`.

    Attributes:
        field: the field at the end of the step, as a function of the flat state there.
        known: for each rule, y0 and the weighted samples of the field so far.
        newest: for each rule, the weight of the field at the end of the step.

    Example:
        One trapezoid step of 0.1 for y′ = −y from 1, solved by iteration.

        ```pycon
        >>> equation = fj.StepEquation(lambda y: -y, known=[0.95], newest=[0.05])
        >>> y = 1.0
        >>> for _ in range(10):
        ...     y = equation.known[0] + equation.newest[0] * equation.field(y)
        >>> round(y, 6), round(0.95 / 1.05, 6)
        (0.904762, 0.904762)

        ```
    """

    field: Callable[[State], State]
    known: Known
    newest: Newest


class Step(NamedTuple):
    """What a solver makes of one step, with the evidence on which the run is judged.

    Without any evidence, a run fails only once it overflows or zigzags ever wider.

    Attributes:
        y: the new state.
        f: the field there, which the memory takes in.
        correction: for an explicit method, how far an implicit one would first move
            its prediction.
        defect: how far a second pass would move it again.
        converged: for an implicit method, whether its equation was solved.

    Example:
        ```pycon
        >>> fj.Step(y=0.9, f=-0.9)
        Step(y=0.9, f=-0.9, correction=None, defect=None, converged=None)

        ```
    """

    y: State
    f: State
    correction: State | None = None
    defect: State | None = None
    converged: Bool[Array, "*members"] | None = None


class AbstractSolver(eqx.Module):
    """What `solver=` takes. To write a method, subclass `AbstractFixedStepSolver`.

    Example:
        ```pycon
        >>> [isinstance(s, fj.AbstractSolver) for s in (fj.PECE(), fj.Collocation())]
        [True, True]

        ```
    """

    def working_states(self, size: int) -> int:
        """The memory that a step needs, in states of `size` components."""
        return 0


class AbstractFixedStepSolver[SolverState](AbstractSolver):
    """A method on an even grid. A subclass gives its `rules` and its `step`.

    The memory, delays, resets, batches and derivatives then come from the library.

    Attributes:
        rules: the quadratures of I^α f that a step needs.
        form: the form of variable order that the method solves, if any. One of the
            derivative form has no rules, and is given the equation of `L1`.

    Example:
        Euler's method. At order 1, two steps of 0.5 halve y twice.

        ```pycon
        >>> class Euler(fj.AbstractFixedStepSolver):
        ...     rules = (fj.RectangleRule(),)
        ...     def step(self, equation, y, f, solver_state):
        ...         y = equation.known[0]
        ...         return fj.Step(y, equation.field(y)), solver_state
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=1.0)
        >>> np.round(fj.solve(decay, t1=1, dt=0.5, solver=Euler()).ys, 6).tolist()
        [1.0, 0.5, 0.25]

        ```
    """

    rules: ClassVar[tuple[AbstractRule, ...]]
    form: ClassVar[Form | None] = "integral"

    def init(self, y0: State) -> SolverState | None:
        """The solver state for the first step. By default there is none."""
        return None

    @abc.abstractmethod
    def step(
        self, equation: StepEquation, y: State, f: State, solver_state: SolverState
    ) -> tuple[Step, SolverState]:
        """Take one step.

        States are flat, and in a batch they have a last axis of members.

        Args:
            equation: what the next state must satisfy.
            y: the state at the start of the step.
            f: the field there.
            solver_state: what the last step returned, or `init`.

        Returns:
            The step, and the solver state for the next one.
        """
