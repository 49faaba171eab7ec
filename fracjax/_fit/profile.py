"""The least loss as one number is held at many values, and the rest are fitted."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from jaxtyping import Float

from .._output.summaries import extremes, spread, summary
from .._plot import figures
from .minimiser import Minimiser
from .objective import Objective, Point
from .search_space import SearchSpace, Vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Points = Float[np.ndarray, " points"]

_POINTS, _STANDARD_ERRORS = 17, 4


class Profile(NamedTuple):
    """The least loss as one number varies, from `Fit.profile`.

    Attributes:
        label: the name of the number.
        values: the values at which it was held.
        loss: the weighted sum of squares, over its value at the estimate. It is NaN
            where the search did not converge.
        interval: the fit's 95% interval for this number.

    Example:
        Data from e⁻ᵗ, with an error of ±0.001, are fitted best at order 1.

        ```pycon
        >>> ts = np.linspace(0, 5, 101)
        >>> ys = np.exp(-ts) + 0.001 * (-1) ** np.arange(101)
        >>> model = fj.systems.relaxation(order=0.8, rate=2.0)
        >>> fit = fj.fit(model, ts, ys, ["order", "rate"])
        >>> profile = fit.profile("order", [0.9, 1.0, 1.1])
        >>> float(profile.values[profile.loss.argmin()])
        1.0

        ```
    """

    label: str
    values: Points
    loss: Points
    interval: tuple[float, float]

    def __repr__(self) -> str:
        rows = [("values", spread(self.values)), ("loss", extremes(self.loss))]
        rows.append(("interval", extremes(np.array(self.interval))))
        return summary(f"Profile of {self.label}", rows)

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the loss, with the interval shaded.

        Args:
            ax: where to draw. By default it is a new figure.
            **style: keywords for `ax.plot`.

        Returns:
            The Axes.
        """
        names, style = ["loss / loss at the estimate"], {"marker": "."} | style
        ax = figures.curves(ax, self.label, self.values, names, [self.loss], style)
        ax.locator_params("x", nbins=5)  # Close values have long labels.
        if np.isfinite(self.interval).all():
            low, high = np.clip(self.interval, self.values.min(), self.values.max())
            band = ax.axvspan(low, high, color="0.9", zorder=0, label="95% interval")
            ax.legend(handles=[band], loc="upper center")
        return ax


def values_around(
    space: SearchSpace, theta: Vector, stderr: Vector, index: int
) -> Points:
    """Return even values that span some standard errors on either side of an entry."""
    reach = np.fmin(_STANDARD_ERRORS * stderr, space.size(theta) / 2)
    low, high = np.clip([theta - reach, theta + reach], space.lower, space.upper)
    return np.linspace(low[index], high[index], _POINTS)


def least_losses(
    minimiser: Minimiser, objective: Objective, best: Point, index: int, values: Points
) -> Points:
    """Search outward from the estimate, each value starting from its neighbour."""
    space, centre = minimiser.space, best.theta[index]
    limits = float(space.lower[index]), float(space.upper[index])
    if not np.all((limits[0] <= values) & (values <= limits[1])):
        label = objective.study.unknowns.labels[index]
        raise ValueError(f"values must lie within the bounds of {label}, {limits}.")
    held, losses = np.arange(len(best.theta)) == index, np.full(len(values), np.nan)
    neighbours = dict.fromkeys([True, False], best.theta)
    for place in np.argsort(np.abs(values - centre)):
        value, side = values[place], bool(values[place] > centre)
        minimiser.space = space.holding(held, value)
        start = np.where(held, value, neighbours[side])
        point, failure, _ = minimiser.minimise(
            minimiser.runnable(objective, start), [start]
        )
        if failure is None:
            losses[place], neighbours[side] = point.loss, point.theta
    return losses
