"""How a run can end."""

import enum

from .._input.checks import Numeric


class RESULTS(enum.IntEnum):
    """How a run ended. Batches of results are arrays of these numbers.

    Example:
        ```pycon
        >>> growth = fj.System(lambda t, y, args: y, y0=1.0, order=1.0)
        >>> bounded = growth.replace(region=lambda t, y, args: y < 2)
        >>> fj.solve(bounded, t1=1, dt=0.01, throw=False).result.name
        'left_region'

        ```
    """

    successful = 0
    non_finite = 1
    unstable = 2
    left_region = 3
    not_converged = 4
    bad_order = 5
    bad_delay = 6
    step_too_small = 7
    max_steps_reached = 8

    @property
    def message(self) -> str:
        """The cause and the remedy."""
        return _MESSAGES[self]

    def __str__(self) -> str:
        return self.message


class SolveError(RuntimeError):
    """A run failed. The message gives the time, the cause and the remedy.

    Example:
        ```pycon
        >>> growth = fj.System(lambda t, y, args: y, y0=1.0, order=1.0)
        >>> bounded = growth.replace(region=lambda t, y, args: y < 2)
        >>> try:
        ...     fj.solve(bounded, t1=1, dt=0.01)
        ... except fj.SolveError as error:
        ...     print(str(error)[:62])
        The run failed at t = 0.7. The state left the system's region.

        ```
    """


def succeeded(code: Numeric, time: Numeric) -> Numeric:
    """Whether a run was successful. It takes what `failure` does, to serve a guard."""
    return code == RESULTS.successful


def failure(code: int, time: float, *advice: str) -> SolveError:
    """The error for a run that ended with this result."""
    parts = f"The run failed at t = {time:.6g}.", RESULTS(int(code)).message, *advice
    return SolveError(" ".join(parts))


_MESSAGES = {
    RESULTS.successful: "The run was successful.",
    RESULTS.non_finite: (
        "The state became NaN or infinite. Try a smaller step dt. If the time stays "
        "the same, the solution itself blows up or leaves the domain of f. If a tiny "
        "component has wrongly changed its sign, use solver=Trapezoid()."
    ),
    RESULTS.unstable: (
        "The scheme went unstable: the step is too large for this system. Use "
        "a smaller step dt. If the system is stiff, use solver=Trapezoid() or leave dt "
        "out. If the time stays the same, the solution itself blows up."
    ),
    RESULTS.left_region: (
        "The state left the system's region. Try a smaller step dt, or a smaller atol: "
        "the error of a step can cross a boundary that the true solution only "
        "approaches."
    ),
    RESULTS.not_converged: (
        "Newton's method did not converge. Use a smaller step dt. If the time stays "
        "the same, the solution blows up, leaves the domain of f, or slides along a "
        "discontinuity of f, which needs the explicit PECE()."
    ),
    RESULTS.bad_order: (
        "The orders do not make an equation. A variable order q(t) must stay above 0 "
        "and below 2. In a multi-term equation no order may pass that of the highest "
        "term, whose coefficient must not be zero."
    ),
    RESULTS.bad_delay: (
        "A varying delay became negative or exceeded max_delay. Keep it at zero or "
        "more, and give a max_delay that bounds it."
    ),
    RESULTS.step_too_small: (
        "The step shrank to its limit without meeting the tolerance. Most often the "
        "solution blows up there, or leaves the domain of f: end the run earlier. If f "
        "is only singular there, loosen rtol and atol. If a tiny component has wrongly "
        "changed its sign, lower atol."
    ),
    RESULTS.max_steps_reached: (
        "The solver ran out of steps. Raise Collocation(max_steps=...) or loosen rtol "
        "and atol. If f switches back and forth across a discontinuity, give a dt."
    ),
}
