"""Fitting again with something held: the orders at 1, or one number at many values."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from .._equation.orders import form_of
from .._equation.system import System
from .._output.summaries import extremes, spread, summary
from .._plot import figures
from .box import Vector
from .finishing import Finished, finish
from .searcher import Searcher

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PROFILE_POINTS, _PROFILE_ERRORS = 17, 4


class Profile(NamedTuple):
    """The least loss as one number varies.

    Attributes:
        loss: the weighted sum of squares, over its value at the estimate. It is NaN
            where the search did not converge.
        interval: the fit's 95% interval for this number.
    """

    label: str
    values: Float[np.ndarray, " points"]
    loss: Float[np.ndarray, " points"]
    interval: tuple[float, float]

    def __repr__(self) -> str:
        rows = [("values", spread(self.values)), ("loss", extremes(self.loss))]
        rows.append(("interval", extremes(np.array(self.interval))))
        return summary(f"Profile of {self.label}", rows)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the loss, with the interval shaded. `style` goes to `ax.plot`."""
        names, style = ["loss / loss at the estimate"], {"marker": "."} | style
        ax = figures.curves(ax, self.label, self.values, names, [self.loss], style)
        ax.locator_params("x", nbins=5)  # Close values have long labels.
        if np.isfinite(self.interval).all():
            low, high = np.clip(self.interval, self.values.min(), self.values.max())
            band = ax.axvspan(low, high, color="0.9", zorder=0, label="95% interval")
            ax.legend(handles=[band], loc="upper center")
        return ax


def at_order_one(
    searcher: Searcher, fitted: Finished, systems: list[System]
) -> tuple[Finished, list[System]]:
    """The fit with whole orders, and `systems` with those orders."""
    study, theta = fitted.objective.study, fitted.point.theta
    orders = study.unknowns.roots == "order"
    whole = systems[0].left_side.whole_orders(theta)
    theta = np.where(orders, whole, theta)
    searcher.box = searcher.box.pinned(orders, whole)
    study = study._replace(
        experiments=[
            one._replace(system=_whole(one.system)) for one in study.experiments
        ],
        unknowns=study.unknowns._replace(start=theta),
    )
    coarse = fitted.objective.stepping._replace(refinement=1)
    objective = fitted.objective.changed(study=study, stepping=coarse)
    objective, _ = searcher.runnable(objective, theta)
    point = searcher.explore(objective, [theta]).point
    # The weights and the gain stay, so that the two losses can be compared.
    finished = finish(searcher, objective, point)
    return finished, list(map(_whole, systems))


def _whole(system: System) -> System:
    if form_of(system.order) is not None:
        raise ValueError(
            "A VariableOrder has no one way to become 1. Call fit again with "
            "system.replace(order=1)."
        )
    whole = system.left_side.whole_orders
    return system.replace(order=jax.tree.map(whole, system.order))


def profile(
    searcher: Searcher,
    fitted: Finished,
    stderr: Vector,
    intervals: tuple[Vector, Vector],
    label: str,
    values: Any,
) -> Profile:
    """Search outward from the estimate, each value starting from its neighbour."""
    box, best = searcher.box, fitted.point
    labels = fitted.objective.study.unknowns.labels
    if label not in labels:
        raise ValueError(
            f"{label!r} is not one number of this fit. Use one of {labels}."
        )
    index = labels.index(label)
    limits, centre = (box.lower[index], box.upper[index]), best.theta[index]
    if values is None:
        reach = np.fmin(
            _PROFILE_ERRORS * stderr[index], box.size(best.theta)[index] / 2
        )
        ends = np.clip([centre - reach, centre + reach], *limits)
        values = np.linspace(ends[0], ends[1], _PROFILE_POINTS)
    values = np.ravel(np.asarray(values, float))
    if not np.all((limits[0] <= values) & (values <= limits[1])):
        raise ValueError(f"values must lie within the bounds of {label}, {limits}.")
    held, loss = np.arange(len(labels)) == index, np.full(len(values), np.nan)
    starts = dict.fromkeys([True, False], best.theta)
    for place in np.argsort(np.abs(values - centre)):
        value, side = values[place], bool(values[place] > centre)
        searcher.box = box.pinned(held, value)
        start = np.where(held, value, starts[side])
        objective, _ = searcher.runnable(fitted.objective, start)
        found = searcher.search(objective, [start])
        if found.failure is None:
            loss[place], starts[side] = found.point.loss / best.loss, found.point.theta
    low, high = (float(ends[index]) for ends in intervals)
    return Profile(label, values, loss, (low, high))
