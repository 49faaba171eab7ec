"""How a run can end."""

import enum


class RESULTS(enum.IntEnum):
    """How a run ended. Batches of results are arrays of these numbers."""

    successful = 0
    non_finite = 1
    unstable = 2
    left_region = 3

    @property
    def message(self) -> str:
        """The cause and the remedy."""
        return _MESSAGES[self]

    def __str__(self) -> str:
        return self.message


class SolveError(RuntimeError):
    """A run failed. The message gives the time, the cause and the remedy."""


_MESSAGES = {
    RESULTS.successful: "The run was successful.",
    RESULTS.non_finite: (
        "The state became NaN or infinite. Try a smaller step dt. If the time stays "
        "the same, the solution itself blows up or leaves the domain of f."
    ),
    RESULTS.unstable: (
        "The explicit scheme went unstable: the step is too large for this system. Use "
        "a smaller step dt."
    ),
    RESULTS.left_region: (
        "The state left the system's region. Try a smaller step dt: the error of a "
        "step can cross a boundary that the true solution only approaches."
    ),
}
