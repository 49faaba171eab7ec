"""What the residuals and their sensitivities say of a fit."""

from collections.abc import Iterator

import numpy as np

from .objective import Objective, Point
from .series import distinct, roughness
from .weights import deviations

# The `growth` that is taken for chaos. On a cycle it is about 6.
CHAOTIC_GROWTH = 20.0
# The share of the data's motion that a run may miss and still be said to follow them.
LOST = 0.3
TRY_AGAIN = " Try other starting values, more starts, or another model."


def unexplained(objective: Objective, point: Point) -> float:
    """Return the size of the residuals, as a share of the spread of the data."""
    pairs = zip(objective.study.experiments, objective.weights, strict=True)
    spread = sum(np.sum(deviations(*pair) ** 2) for pair in pairs)
    return float(np.sqrt(point.loss / spread)) if spread else 0.0


def smooth_share(objective: Objective, point: Point) -> float:
    """Return the share of the residuals' variance that is not white noise."""
    rough = sum(white for white, _ in _by_channel(objective, point))
    return float(max(0.0, 1 - rough / point.loss)) if point.loss else 0.0


def smoothest_share(objective: Objective, point: Point) -> float:
    """Return `smooth_share` for the channel in which it is largest."""
    parts = _by_channel(objective, point)
    return max((1 - white / whole for white, whole in parts if whole), default=0.0)


def is_like_noise(objective: Objective, point: Point) -> bool:
    """Tell whether the residuals are too small, or too like noise, to be bettered."""
    share = unexplained(objective, point)
    return share < 1e-3 or (share < 0.3 and smooth_share(objective, point) < 0.3)


def _by_channel(objective: Objective, point: Point) -> Iterator[tuple[float, float]]:
    """Yield the white noise in each channel's sum of squares, and the whole sum."""
    tables = objective.tables(point.residuals)
    for experiment, weights, table in zip(
        objective.study.experiments, objective.weights, tables, strict=True
    ):
        for where, column in zip(weights.T > 0, table.T, strict=True):
            differences = roughness(*distinct(experiment.ts[where], column[where]))
            yield where.sum() * np.mean(differences**2), column @ column


def growth(free: Objective, point: Point) -> float:
    """Return how much more than a free run its sensitivities grow along the record."""
    if not point.ok:
        return np.inf
    largest = np.maximum(np.abs(point.sensitivities).max(0), 1e-300)
    runs = [
        w * np.where(w > 0, ys, 0)
        for w, ys in zip(free.weights, point.predictions, strict=True)
    ]
    return _rise(free.tables(point.sensitivities / largest)) / max(_rise(runs), 1)


def _rise(tables: list[np.ndarray]) -> float:
    """Return the size of the last quarter of the rows over that of the first."""
    early = sum(np.sum(table[: len(table) // 4] ** 2) for table in tables)
    late = sum(np.sum(table[len(table) * 3 // 4 :] ** 2) for table in tables)
    return float(np.sqrt(late / early)) if early else 1.0


def misses_the_data(worst: float, objective: Objective, point: Point) -> str | None:
    """Say why a free run is no fit, if it leaves more than the `worst` share."""
    share = unexplained(objective, point)
    if share > LOST and growth(objective, point) > CHAOTIC_GROWTH**2:
        return "the run is chaotic there, and loses the data. Sample them more densely."
    # Residuals that look like noise may be as large as the data, and by chance larger.
    if smooth_share(objective, point) < 0.5:
        worst = 1.05 + 2 / np.sqrt(len(point.residuals))
    if share > worst:
        return "it ended where the model does not follow the data." + _remedy(objective)
    return None


def _remedy(objective: Objective) -> str:
    ts, t0 = objective.study.experiments[0].ts, objective.study.t0
    if ts[0] - t0 < ts[-1] - ts[0]:
        return TRY_AGAIN
    return (
        f" If the system is at y0 at the first sample, give t0={ts[0]:g}." + TRY_AGAIN
    )
