"""How much each value counts."""

import dataclasses

import numpy as np
from jaxtyping import Float

from .experiments import Experiment, Mask, Table
from .objective import Objective, Point

# A channel's own variance is trusted from this many values beyond the unknowns.
SPARE_VALUES = 10
# No channel is taken to be more than this many times as precise as another.
_WIDEST_RATIO = 1e3


def first_weights(experiment: Experiment) -> Table:
    """Return 1/sigma, or without it weights under which all channels count alike."""
    if experiment.sigma is not None:
        return experiment.present / experiment.sigma
    spreads = _root_mean_square(
        deviations(experiment, experiment.present * 1.0), experiment.present
    )
    levels = _root_mean_square(np.nan_to_num(experiment.ys), experiment.present)
    spreads = np.where(spreads > 1e-9 * levels, spreads, levels)
    return experiment.present / np.where(spreads > 0, spreads, spreads.max() or 1)[None]


def reweighted(objective: Objective, point: Point) -> Objective:
    """Without `sigma`, weigh each channel by its residuals: the likeliest weights."""
    experiments = objective.study.experiments
    counted = [weights > 0 for weights in objective.weights]
    counts = np.hstack([where.sum(0) for where in counted])
    too_few = counts[counts > 0].min() < 2 * len(point.theta) + SPARE_VALUES
    if too_few or point.loss == 0 or any(e.sigma is not None for e in experiments):
        return objective
    weights, misses = [], []
    tables = zip(experiments, counted, point.predictions, strict=True)
    for experiment, where, predicted in tables:
        weights.append(first_weights(experiment) * where)
        miss = np.where(where, predicted - experiment.ys, 0)
        misses.append(_root_mean_square(weights[-1] * miss, where))
    worst = max(miss.max() for miss in misses)
    ratios = [np.maximum(miss / worst, 1 / _WIDEST_RATIO) for miss in misses]
    return dataclasses.replace(
        objective,
        weights=[w / ratio[None] for w, ratio in zip(weights, ratios, strict=True)],
    )


def deviations(experiment: Experiment, weights: Table) -> Table:
    """Return the weighted residuals of the best constant for each channel."""
    ys, total = np.nan_to_num(experiment.ys), np.sum(weights**2, 0)
    means = np.sum(weights**2 * ys, 0) / np.where(total > 0, total, 1)
    return weights * (ys - means[None])


def _root_mean_square(table: Table, where: Mask) -> Float[np.ndarray, " channels"]:
    return np.sqrt(np.sum(table**2, 0) / np.maximum(np.sum(where, 0), 1))
