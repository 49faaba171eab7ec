"""Removing the bias that noise in the data gives a pulled fit.

The pull feeds the noise into the run, so the search favours values that pass on less of
it. The bias is in proportion to the variance of the noise. Adding as much noise again
therefore adds as much bias again, and that can be measured and taken off.
"""

import numpy as np

from .box import Box, Vector
from .data import Table
from .linear import reduce
from .misfit import smooth_share
from .nudging import Nudging
from .objective import Half, Objective, Point

_DRAWS = 2


def without_noise_bias(
    nudging: Nudging, objective: Objective, point: Point, box: Box
) -> Vector:
    """Where `point`, a minimum of `objective`, would be without the bias."""
    if point.jacobian is None:
        return point.theta
    rng, shifts = np.random.default_rng(0), []
    white = np.sqrt(1 - smooth_share(objective, point))
    misses = [
        white * table / np.where(weights > 0, weights, 1)
        for table, weights in zip(
            objective.tables(point.residuals), objective.weights, strict=True
        )
    ]
    for _ in range(_DRAWS):
        noise = [table * rng.choice([-1, 1], table.shape) for table in misses]
        # What is linear in the noise cancels between the two signs.
        for sign in (1, -1):
            noisier = _with_noise(nudging, objective, [sign * table for table in noise])
            if not (moved := noisier.at(point.theta)).ok:
                return point.theta
            gradient = moved.slopes.T @ moved.residuals
            shifts.append(gradient - point.slopes.T @ point.residuals)
    bias = -reduce(point, box).inverse() @ np.mean(shifts, 0)
    return np.clip(point.theta - bias, box.lower, box.upper)


def _with_noise(
    nudging: Nudging, objective: Objective, noise: list[Table]
) -> Objective:
    assert objective.pulls is not None

    def noisier(index: int, half: Half) -> Half:
        added = nudging.table(index, np.where(half.shown, noise[index], np.nan))
        return half._replace(pull=half.pull._replace(table=half.pull.table + added))

    pairs = zip(objective.study.experiments, noise, strict=True)
    experiments = [one._replace(ys=one.ys + added) for one, added in pairs]
    pulls = [
        [noisier(i, half) for half in own] for i, own in enumerate(objective.pulls)
    ]
    study = objective.study._replace(experiments=experiments)
    return objective.changed(study=study, pulls=pulls)
