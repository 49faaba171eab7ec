"""The figure of a fit."""

import itertools
from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from .._input.components import component_indices
from .._plot import figures
from .finishing import Finished

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHOWN = 10


def data_and_fit(
    axes: "Sequence[Axes] | None", finished: Finished, channels: Any
) -> "list[Axes]":
    """Dots for the data and lines for the model, above the residuals."""
    if axes is not None and not (isinstance(axes, Sized) and len(axes) == 2):
        raise ValueError("axes must be two Axes: for the fit, and for its residuals.")
    upper, lower = figures.panels(2) if axes is None else axes
    records, colours = finished.records(), map("C{}".format, itertools.count())
    for index, (experiment, predicted) in enumerate(records):
        ts, ys, names = experiment.ts, experiment.ys, experiment.names
        size = np.clip(80 / np.sqrt(len(ts)), 1.5, 7)
        for channel in _chosen(names, np.asarray(experiment.present.any(0)), channels):
            style: figures.Style = {"color": next(colours)}
            dots = style | {"linestyle": "", "marker": ".", "markersize": size}
            dots |= {"markeredgewidth": 0, "alpha": 0.5, "rasterized": True}
            label = names[channel] + f" #{index}" * (len(records) > 1)
            upper.plot(ts, ys[:, channel], **dots)
            upper.plot(ts, predicted[:, channel], linewidth=1, label=label, **style)
            lower.plot(ts, ys[:, channel] - predicted[:, channel], **dots)
    run = "fit" if finished.objective.pulls is None else "nudged run"
    figures.label_axes(upper, "", f"data and {run}")
    figures.label_axes(lower, "t", "residual")
    figures.zero_line(lower)
    if len(upper.lines) <= 2 * _MOST_SHOWN:
        figures.legend(upper, "upper right")
    if finished.failure is not None:
        upper.set_title("NOT CONVERGED", color="tab:red")
    return [upper, lower]


def _chosen(names: list[str], measured: np.ndarray, channels: Any) -> list[int]:
    if channels is None:
        return np.flatnonzero(measured)[:_MOST_SHOWN].tolist()
    return component_indices(names, channels)
