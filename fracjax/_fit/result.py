"""What a fit returns."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import numpy.typing as npt
from jaxtyping import Float, PyTree

from .._equation.system import System
from .._input.components import Components
from .._solvers.base import AbstractSolver
from . import report
from .minimiser import Minimiser, Settings
from .profile import Profile, least_losses, values_around
from .refinement import Estimate
from .search_space import Vector
from .stages import estimate_at_order_one, with_whole_orders
from .uncertainty import Uncertainty, uncertainty_of
from .unknowns import Unknowns, Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Residuals = Float[np.ndarray, "samples *channels"]


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The result of `fit`. It prints as a table.

    Attributes:
        systems: for each experiment, the system with the estimates in it.
        stages: the methods that were used, in turn.

    Example:
        Data from e⁻ᵗ, with an error of ±0.001, have order 1 and rate 1.

        ```pycon
        >>> ts = np.linspace(0, 5, 101)
        >>> ys = np.exp(-ts) + 0.001 * (-1) ** np.arange(101)
        >>> model = fj.systems.relaxation(order=0.8, rate=2.0)
        >>> fit = fj.fit(model, ts, ys, ["order", "rate"])
        >>> fit.converged, round(float(fit.system.order), 2), round(fit.rms, 3)
        (True, 1.0, 0.001)
        >>> lower, upper = fit.intervals()["rate"]
        >>> bool(lower < 1 < upper)
        True

        ```
    """

    systems: list[System]
    stages: list[str]
    _estimate: Estimate
    _uncertainty: Uncertainty
    _unknowns: Unknowns
    _settings: Settings

    @property
    def system(self) -> System:
        """The system with the estimates in it: of several, the first."""
        return self.systems[0]

    @property
    def converged(self) -> bool:
        """Whether the search ended in a minimum at which the model follows the data."""
        return self._estimate.failure is None

    @property
    def message(self) -> str:
        """How the fit ended."""
        if self.converged:
            return "The fit converged."
        return f"The fit did NOT converge: {self._estimate.failure}"

    @property
    def estimates(self) -> Values:
        """The estimates by name. A `separate` one has a leading axis of experiments."""
        return self._unknowns.by_name(self._theta)

    @property
    def stderr(self) -> Values:
        """The standard errors by name.

        They are infinite where the data say nothing, and NaN unless the fit converged.
        """
        return self._unknowns.by_name(self._uncertainty.stderr)

    @property
    def labels(self) -> list[str]:
        """A name for each number that was estimated, in the order of `covariance`."""
        return list(self._unknowns.labels)

    @property
    def covariance(self) -> Float[np.ndarray, "unknowns unknowns"]:
        """The covariance of the estimates, in the order of `labels`."""
        return self._uncertainty.covariance

    @property
    def at_bound(self) -> list[str]:
        """The labels of the estimates that sit on a bound."""
        space = self._unknowns.space
        lowest, highest = space.sides(self._theta)
        return self._labels(np.flatnonzero((lowest | highest) & space.movable))

    @property
    def confounded(self) -> list[list[str]]:
        """Groups of labels that the data cannot tell apart, or one without effect."""
        return [self._labels(group) for group in self._uncertainty.confounded]

    @property
    def route(self) -> Literal["free", "nudged"]:
        """The kind of run whose residuals were minimised."""
        return "free" if self.gain is None else "nudged"

    @property
    def gain(self) -> Float[np.ndarray, " #size"] | None:
        """K, for each component that has an order of its own, if runs were nudged."""
        nudged = self._estimate.objective.nudged
        return None if nudged is None else np.asarray(nudged[0][0].nudge.gains)

    @property
    def solver(self) -> AbstractSolver:
        """The solver of the last runs."""
        return self._estimate.objective.discretisation.solver

    @property
    def dt(self) -> float | None:
        """The longest step of the last runs, or None if their steps adapted."""
        objective = self._estimate.objective
        spans = [one.ts[-1] - objective.study.t0 for one in objective.study.experiments]
        return objective.discretisation.longest_step(spans)

    @property
    def residuals(self) -> Residuals | list[Residuals]:
        """Data minus model, in the rows of the data; a list for several experiments."""
        tables = [
            (one.ys - predicted)[np.argsort(one.rows)]
            for one, predicted in self._estimate.records()
        ]
        tables = [table[:, 0] if table.shape[1] == 1 else table for table in tables]
        return tables if len(tables) > 1 else tables[0]

    @property
    def rms(self) -> float:
        """The root mean square of the residuals, in the units of the data."""
        return self._estimate.rms()

    def intervals(self, level: float = 0.95) -> dict[str, tuple[PyTree, PyTree]]:
        """Give confidence intervals for the estimates.

        Args:
            level: the chance that each holds the true value.

        Returns:
            By name, the lower and upper ends, each in the shape of the estimate.
        """
        lower, upper = map(self._unknowns.by_name, self._interval(level))
        return {name: (lower[name], upper[name]) for name in lower}

    def compare_order_one(self) -> "Comparison":
        """Fit the same model again with its orders at 1, in the same way.

        The orders of a multi-term equation are each rounded up.

        Returns:
            This fit beside the new one.
        """
        with Minimiser(self._unknowns, self._settings) as minimiser:
            objective = self._estimate.objective
            found = estimate_at_order_one(minimiser, objective, self._theta)
        systems = list(map(with_whole_orders, self.systems))
        return Comparison(self, result_of(found, self.stages, minimiser, systems))

    def profile(self, label: str, values: npt.ArrayLike | None = None) -> Profile:
        """Find the least loss with one number held at each value and the rest free.

        Args:
            label: the number to hold, as one of `labels`.
            values: where to hold it. By default they span four standard errors on
                either side of the estimate.

        Returns:
            The loss at each value, which can be plotted.
        """
        if label not in self.labels:
            raise ValueError(
                f"{label!r} is not one number of this fit. Use one of {self.labels}."
            )
        index, (objective, best, *_) = self.labels.index(label), self._estimate
        if values is None:
            space, stderr = self._unknowns.space, self._uncertainty.stderr
            values = values_around(space, best.theta, stderr, index)
        values = np.ravel(np.asarray(values, float))
        objective = dataclasses.replace(objective, study=objective.study.pinned())
        with Minimiser(self._unknowns, self._settings) as minimiser:
            losses = least_losses(minimiser, objective, best, index, values)
        low, high = (float(ends[index]) for ends in self._interval(0.95))
        return Profile(label, values, losses / best.loss, (low, high))

    def plot(
        self, axes: "Sequence[Axes] | None" = None, *, channels: Components = None
    ) -> "list[Axes]":
        """Draw the data and the fit above the residuals.

        Args:
            axes: two Axes to draw on. By default they are those of a new figure.
            channels: the columns to show, by index or name. By default they are the
                first ten that were measured.

        Returns:
            The two Axes.
        """
        return report.figure(axes, self._estimate, channels)

    def __repr__(self) -> str:
        estimate, errors = self._estimate, self._uncertainty
        columns = self.labels, self._theta, errors.stderr, *self._interval(0.95)
        rows = zip(
            zip(*columns, strict=True), self._unknowns.space.movable, strict=True
        )
        lines = [
            self.message,
            *report.estimates([row for row, movable in rows if movable]),
            report.residual_size(estimate, errors.correlated),
            report.method(self.stages, self.gain, self.solver, self.dt),
            *report.cautions(estimate, self.at_bound, self.confounded),
        ]
        return "\n".join(lines)

    @property
    def _theta(self) -> Vector:
        return self._estimate.point.theta

    def _interval(self, level: float) -> tuple[Vector, Vector]:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, but is {level}.")
        theta, reach = self._theta, self._uncertainty.reach(level)
        lower, upper = self._unknowns.space.lower, self._unknowns.space.upper
        return np.maximum(theta - reach, lower), np.minimum(theta + reach, upper)

    def _labels(self, indices: np.ndarray) -> list[str]:
        return [self._unknowns.labels[index] for index in indices]


def result_of(
    estimate: Estimate, stages: list[str], minimiser: Minimiser, systems: list[System]
) -> Fit:
    """Work out the errors of an estimate, and put it in the user's `systems`."""
    unknowns = estimate.objective.study.unknowns._replace(space=minimiser.space)
    fitted = [
        system.replace(**unknowns.values(estimate.point.theta, index))
        for index, system in enumerate(systems)
    ]
    errors = uncertainty_of(estimate, minimiser.space)
    return Fit(fitted, stages, estimate, errors, unknowns, minimiser.settings)


class Comparison(NamedTuple):
    """A fit beside that of the same model at order 1. It prints as a table.

    Attributes:
        fractional: the fit whose `compare_order_one` was called.
        integer: the fit with whole orders.

    Example:
        Data from e⁻ᵗ, with an error of ±0.001, are fitted no worse at order 1.

        ```pycon
        >>> ts = np.linspace(0, 5, 101)
        >>> ys = np.exp(-ts) + 0.001 * (-1) ** np.arange(101)
        >>> model = fj.systems.relaxation(order=0.8, rate=2.0)
        >>> comparison = fj.fit(model, ts, ys, ["order", "rate"]).compare_order_one()
        >>> round(comparison.ratio, 1)
        1.0

        ```
    """

    fractional: Fit
    integer: Fit

    @property
    def ratio(self) -> float:
        """How many times larger the weighted residuals are at order 1."""
        fractional, integer = (fit._estimate.point.loss for fit in self)
        with np.errstate(all="ignore"):
            return float(np.sqrt(np.divide(integer, fractional)))

    def __repr__(self) -> str:
        columns = [(*fit._theta, fit.rms) for fit in self]
        rival = self.integer.system.left_side.whole_name
        converged = [fit.converged for fit in self]
        return report.comparison(
            self.fractional.labels, columns, converged, self.ratio, rival
        )
