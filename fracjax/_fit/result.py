"""What a fit returns."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float

from .._equation.system import System
from . import figure, report
from .box import Box
from .constrained import Profile, at_order_one, profile
from .finishing import Finished
from .routes import Estimate
from .searcher import Searcher, Settings
from .uncertainty import Uncertainty, uncertainty_of
from .unknowns import Values

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """The result of `fit`. It prints as a table.

    Attributes:
        systems: for each experiment, the system with the estimates in it.
        stages: the methods that were used, in turn.
    """

    systems: list[System]
    stages: list[str]
    _finished: Finished
    _uncertainty: Uncertainty
    _box: Box
    _settings: Settings

    @classmethod
    def of(
        cls, found: Estimate, searcher: Searcher, systems: Sequence[System]
    ) -> "Fit":
        """Work out the errors of a finished search, which began from `systems`."""
        finished, box = found.finished, searcher.box
        unknowns, theta = finished.objective.study.unknowns, finished.point.theta
        fitted = [s.replace(**unknowns.values(theta, i)) for i, s in enumerate(systems)]
        errors = uncertainty_of(finished, box)
        return cls(fitted, found.stages, finished, errors, box, searcher.settings)

    @property
    def system(self) -> System:
        """The system with the estimates in it: of several, the first."""
        return self.systems[0]

    @property
    def converged(self) -> bool:
        """Whether the search ended in a minimum at which the model follows the data."""
        return self._finished.failure is None

    @property
    def message(self) -> str:
        """How the fit ended."""
        if self.converged:
            return "The fit converged."
        return f"The fit did NOT converge: {self._finished.failure}"

    @property
    def estimates(self) -> Values:
        """By name. A `separate` quantity has a leading axis for the experiments."""
        return self._by_name(self._finished.point.theta)

    @property
    def stderr(self) -> Values:
        """By name: infinite where the data say nothing, and NaN unless converged."""
        return self._by_name(self._uncertainty.stderr)

    @property
    def labels(self) -> list[str]:
        """A name for each number that was estimated, in the order of `covariance`."""
        return list(self._finished.objective.study.unknowns.labels)

    @property
    def covariance(self) -> Float[np.ndarray, "unknowns unknowns"]:
        return self._uncertainty.covariance

    @property
    def at_bound(self) -> list[str]:
        """The labels of the estimates that sit on a bound."""
        lowest, highest = self._box.sides(self._finished.point.theta)
        return self._labels(np.flatnonzero((lowest | highest) & self._box.movable))

    @property
    def confounded(self) -> list[list[str]]:
        """Groups of labels that the data cannot tell apart, or one without effect."""
        return [self._labels(group) for group in self._uncertainty.confounded]

    @property
    def route(self) -> str:
        """`"free"` or `"nudged"`: the kind of run whose residuals were minimised."""
        return "free" if self.gain is None else "nudged"

    @property
    def gain(self) -> Float[np.ndarray, " #size"] | None:
        """K, for each component that has an order of its own, if runs were nudged."""
        pulls = self._finished.objective.pulls
        return None if pulls is None else np.asarray(pulls[0][0].pull.gains)

    @property
    def solver(self) -> Any:
        return self._finished.objective.stepping.solver

    @property
    def dt(self) -> float | None:
        """The longest step that was used, or None if the steps adapted."""
        objective = self._finished.objective
        spans = [one.ts[-1] - objective.study.t0 for one in objective.study.experiments]
        return objective.stepping.longest(spans)

    @property
    def residuals(self) -> Any:
        """Data minus model, in the rows of the data; a list for several experiments."""
        tables = [
            (one.ys - predicted)[np.argsort(one.rows)]
            for one, predicted in self._finished.records()
        ]
        tables = [table[:, 0] if table.shape[1] == 1 else table for table in tables]
        return tables if len(tables) > 1 else tables[0]

    @property
    def rms(self) -> float:
        """The root mean square of the residuals, in the units of the data."""
        return self._finished.rms(relative=False)

    def intervals(self, level: float = 0.95) -> dict[str, tuple[Any, Any]]:
        """By name, the lower and upper ends of the confidence intervals."""
        lower, upper = map(self._by_name, self._interval(level))
        return {name: (lower[name], upper[name]) for name in lower}

    def compare_order_one(self) -> "Comparison":
        """Fit the same model again with its orders at 1, in the same way.

        Those of a multi-term equation are each rounded up.
        """
        with self._searcher() as searcher:
            finished, systems = at_order_one(searcher, self._finished, self.systems)
        return Comparison(
            self, Fit.of(Estimate(finished, self.stages), searcher, systems)
        )

    def profile(self, label: str, values: Any = None) -> Profile:
        """The least loss with one number held at each of `values` and the rest free.

        By default the values span four standard errors on either side.
        """
        with self._searcher() as searcher:
            errors = self._uncertainty.stderr, self._interval(0.95)
            return profile(searcher, self._finished, *errors, label, values)

    def plot(
        self, axes: "Sequence[Axes] | None" = None, *, channels: Any = None
    ) -> "list[Axes]":
        """Draw the data and the fit above the residuals, on two Axes.

        `channels` picks columns by index or name.
        """
        return figure.data_and_fit(axes, self._finished, channels)

    def __repr__(self) -> str:
        theta, errors = self._finished.point.theta, self._uncertainty.stderr
        rows = zip(self.labels, theta, errors, *self._interval(0.95), strict=True)
        shown = [row for row, free in zip(rows, self._box.movable, strict=True) if free]
        return "\n".join([self.message, *report.estimates(shown), *self._remarks()])

    def _remarks(self) -> list[str]:
        return [
            *report.residual_size(self._finished, self._uncertainty.correlated),
            *report.method(self.stages, self.gain, self.solver, self.dt),
            *report.cautions(self._finished, self.at_bound, self.confounded),
        ]

    def _interval(self, level: float) -> tuple[np.ndarray, np.ndarray]:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, but is {level}.")
        theta, reach = self._finished.point.theta, self._uncertainty.reach(level)
        lower, upper = self._box.lower, self._box.upper
        return np.maximum(theta - reach, lower), np.minimum(theta + reach, upper)

    def _by_name(self, vector: np.ndarray) -> Values:
        return self._finished.objective.study.unknowns.by_name(vector)

    def _labels(self, indices: np.ndarray) -> list[str]:
        labels = self.labels
        return [labels[index] for index in indices]

    def _searcher(self) -> Searcher:
        unknowns = self._finished.objective.study.unknowns._replace(box=self._box)
        return Searcher(unknowns, self._settings)


class Comparison(NamedTuple):
    """A fit beside that of the same model at order 1. It prints as a table."""

    fractional: Fit
    integer: Fit

    @property
    def ratio(self) -> float:
        """How many times larger the weighted residuals are at order 1."""
        fractional, integer = (fit._finished.point.loss for fit in self)
        with np.errstate(all="ignore"):
            return float(np.sqrt(np.divide(integer, fractional)))

    def __repr__(self) -> str:
        columns = [(*fit._finished.point.theta, fit.rms) for fit in self]
        rival = self.integer.systems[0].left_side.whole_name
        converged = [fit.converged for fit in self]
        return report.comparison(
            self.fractional.labels, columns, converged, self.ratio, rival
        )
