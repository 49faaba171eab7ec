"""The covariance of the estimates, and the quantities that the data leave open."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Float, Int
from scipy import special

from .._jax.platform import rounding
from .experiments import Series
from .linearisation import Directions, Square, directions, triangle_of
from .noise import Columns, fit_noise, local_sizes
from .objective import Objective, Point
from .refinement import Estimate
from .search_space import Flags, SearchSpace, Vector
from .series import oscillation_of
from .weights import SPARE_VALUES

_FEWEST_DEGREES = 4
# An unknown takes part in a direction from this share of it on.
_INVOLVED = 0.05


class Uncertainty(NamedTuple):
    """How well the data fix the estimates.

    Attributes:
        degrees: of freedom, for Student's t.
        confounded: groups of unknowns that can change together without effect.
        correlated: whether the errors have been widened for correlated residuals.
    """

    covariance: Square
    degrees: float
    confounded: list[Int[np.ndarray, " group"]]
    correlated: bool

    @property
    def stderr(self) -> Vector:
        return np.sqrt(np.diag(self.covariance))

    def reach(self, level: float) -> Vector:
        """Return half the width of the confidence intervals."""
        return special.stdtrit(self.degrees, (1 + level) / 2) * self.stderr


def uncertainty_of(estimate: Estimate, space: SearchSpace) -> Uncertainty:
    """Return (JᵀJ)⁻¹ Var(Jᵀr) (JᵀJ)⁻¹, or NaN where that would mean nothing."""
    objective, point, failure, bias, _ = estimate
    if failure or not point.has_jacobian or len(point.residuals) <= space.movable.sum():
        return Uncertainty(np.broadcast_to(np.nan, 2 * point.theta.shape), 1, [], False)
    effects = np.linalg.norm(point.sensitivities, axis=0) * space.size(point.theta)
    levels = (
        np.nansum((w * one.ys) ** 2)
        for w, one in zip(objective.weights, objective.study.experiments, strict=True)
    )
    felt = effects > 10 * rounding() * np.sqrt(sum(levels))
    point = point._replace(sensitivities=point.sensitivities * (space.movable & felt))
    if objective.nudged is None:
        spread, degrees, correlated = _by_noise_model(objective, point, space)
    else:
        spread, degrees, correlated = *_by_scores(objective, point), False
    found = directions(triangle_of(point.sensitivities))
    covariance = found.inverse() @ spread @ found.inverse()
    unseen = space.movable & (np.sum(found.axes[found.seen] ** 2, 0) < 1 - 1e-4)
    vague = np.sqrt(np.abs(np.diag(covariance))) > space.size(point.theta) / 2
    groups = _groups(found, unseen, vague & space.movable)
    if not objective.discretisation.given:
        covariance += np.diag(np.broadcast_to(bias, len(covariance)) ** 2)
    covariance[unseen, unseen] = np.inf
    return Uncertainty(covariance, degrees, groups, correlated)


def _by_noise_model(
    objective: Objective, point: Point, space: SearchSpace
) -> tuple[Square, float, bool]:
    """Return Var(Jᵀr) for a free run, with noise that is fitted to each channel."""
    unknowns = int(space.movable.sum())
    degrees = len(point.residuals) - unknowns
    pooled, spread, correlated = point.loss / degrees, 0.0, False
    records = zip(
        objective.study.experiments,
        objective.weights,
        objective.tables(point.residuals),
        objective.tables(point.sensitivities),
        strict=True,
    )
    for experiment, weights, shocks, exposures in records:
        modelled = np.count_nonzero(weights, 0) >= unknowns + SPARE_VALUES
        exposures[:, ~modelled] *= np.sqrt(pooled)
        for channel in np.flatnonzero(modelled):
            counted = weights[:, channel] > 0, channel
            found = _modelled(
                experiment.ts[counted[0]], shocks[counted], exposures[counted]
            )
            shocks[counted], exposures[counted] = found.shocks, found.exposures
            degrees = min(degrees, max(found.independent - unknowns, _FEWEST_DEGREES))
            correlated |= found.correlated
        mixed = np.einsum("cd,tdp->tcp", _correlation(shocks * modelled), exposures)
        spread += np.tensordot(exposures, mixed, ([0, 1], [0, 1]))
    return np.asarray(spread), degrees, correlated


class _Channel(NamedTuple):
    """Residuals as independent shocks, and what each of unit size adds to Jᵀr.

    Attributes:
        independent: how many alike and independent values the channel is worth, if
            that is fewer than it has.
    """

    shocks: Series
    exposures: Columns
    independent: float
    correlated: bool


def _modelled(ts: Series, residuals: Series, jacobian: Columns) -> _Channel:
    noise, variance = fit_noise(ts, residuals, jacobian)
    shocks, count = noise.whiten(residuals[:, None])[:, 0], len(ts)
    sizes = local_sizes(shocks, noise.whiten(jacobian))
    correlated = bool(noise.decays.any())
    uneven = np.var(sizes**2) / np.mean(sizes**2) ** 2
    worth = count**2 / np.sum(noise.exposure(np.ones((count, 1))) ** 2)
    worth = worth / (1 + uneven) if correlated or uneven else np.inf
    exposures = np.sqrt(variance) * sizes[:, None] * noise.exposure(jacobian)
    return _Channel(shocks, exposures, float(worth), correlated)


def _correlation(shocks: np.ndarray) -> Float[np.ndarray, "channels channels"]:
    lengths = np.linalg.norm(shocks, axis=0)
    unit = shocks / np.where(lengths > 0, lengths, 1)
    correlation = unit.T @ unit
    np.fill_diagonal(correlation, 1)
    return correlation


def _by_scores(objective: Objective, point: Point) -> tuple[Square, int]:
    """Return Var(Jᵀr) for a nudged run, whose residuals are filtered unevenly.

    Its terms soon forget each other. So sums of them under the slowest cosines scatter
    as their plain sum does, and each cosine gives one degree of freedom.
    """
    tables = objective.tables(point.sensitivities * point.residuals[:, None])
    terms = np.vstack([table.sum(1) for table in tables])
    cycles = sum(
        (one.ts[-1] - one.ts[0]) / oscillation.period
        for one in objective.study.experiments
        if (oscillation := oscillation_of(one))
    )
    count = int(np.clip(cycles / 2, _FEWEST_DEGREES, 50))
    phases = np.pi * (np.arange(len(terms)) + 0.5) / len(terms)
    sums = np.array([np.cos(k * phases) @ terms for k in range(1, count + 1)])
    return 2 * sums.T @ sums / count, count


def _groups(
    found: Directions,
    unseen: Flags,
    vague: Flags,
) -> list[Int[np.ndarray, " group"]]:
    """Return the groups of unknowns that directions hardly seen link together."""
    weak = found.axes[found.values < _INVOLVED]
    open_ = unseen | vague & (np.sum(weak**2, 0) > _INVOLVED**2)
    linked = (np.abs(weak.T @ weak) > _INVOLVED**2) & open_[:, None] & open_[None]
    _, labels = scipy.sparse.csgraph.connected_components(linked)
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels[open_])]
    return [group for group in groups if len(group) > 1 or unseen[group].all()]
