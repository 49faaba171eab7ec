"""Runs that are nudged toward oscillating data: their targets, gain and bias.

A strength is a rate of nudging, in units of the data's angular frequency.
"""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float

from .._equation.curve import curve_through_grid
from .._simulate.problem import Problem
from .diagnostics import smooth_share
from .experiments import Mask, Series, Table
from .linearisation import linearise
from .nudge import Nudge
from .objective import NudgedRun, Objective, Point
from .search_space import SearchSpace, Vector
from .series import Oscillation, distinct, usual_gap

AtNodes = Float[np.ndarray, "nodes channels"]

_WEAKEST, _STRONGEST = 0.125, 16.0
_ALIKE = 1.003  # Losses within this ratio do not tell two strengths apart.
_SETTLING_CYCLES = 2
# Samples a cycle from which lines through half of them make a fair first target.
_ENOUGH_TO_SPLIT = 16
_NOISE_DRAWS = 2


class Nudging:
    """Makes nudged objectives from a free one.

    Attributes:
        nodes: for each experiment, the even times at which its target is given.
    """

    def __init__(self, free: Objective, oscillations: Sequence[Oscillation]):
        self.free, self.study, self.oscillations = free, free.study, oscillations
        pairs = zip(self.study.experiments, free.discretisation.steps, strict=True)
        self.nodes = [
            np.linspace(self.study.t0, experiment.ts[-1], max(steps, 3) + 1)
            for experiment, steps in pairs
        ]

    def first(self, theta: Vector, strength: float) -> Objective:
        """Return the first objective, whose targets are lines between the samples."""
        free, indices = self.free, range(len(self.nodes))
        return dataclasses.replace(
            free,
            times=[self._times(i) for i in indices],
            weights=[free.weights[i] * self._settled(i)[:, None] for i in indices],
            discretisation=free.discretisation.for_nudging(),
            nudged=[self._runs(i, theta, None, strength) for i in indices],
        )

    def guided(self, objective: Objective, guide: Point, strength: float) -> Objective:
        """Return `objective` at this strength, with targets shaped by earlier runs."""
        indices = range(len(self.nodes))
        runs = [self._runs(i, guide.theta, guide, strength) for i in indices]
        return dataclasses.replace(objective, nudged=runs)

    def best_strength(self, objective: Objective, point: Point, start: float) -> float:
        """Return about the strength at which half the samples best predict the rest."""

        @functools.cache
        def error(strength: float) -> float:
            return self.guided(objective, point, strength).at(point.theta).loss

        # Of two that do alike the stronger is further from losing the data.
        best, strongest = start, min(self._strongest(), _STRONGEST)
        while best > _WEAKEST and error(best / 2) * _ALIKE < error(best):
            best /= 2
        while 2 * best <= strongest and error(2 * best) <= error(best) * _ALIKE:
            best *= 2
        return best

    def without_noise_bias(
        self, objective: Objective, point: Point, space: SearchSpace
    ) -> Vector:
        """Return where `point`, a minimum of `objective`, would be without the bias.

        Nudging feeds the noise into the run, so the search favours values that pass on
        less of it. The bias is in proportion to the variance of the noise. Adding as
        much noise again adds as much bias again, which is measured and taken off.
        """
        if not point.has_jacobian:
            return point.theta
        white = np.sqrt(1 - smooth_share(objective, point))
        pairs = zip(objective.tables(point.residuals), objective.weights, strict=True)
        misses = [white * table / np.where(w > 0, w, 1) for table, w in pairs]
        rng, gradients = np.random.default_rng(0), []
        for _ in range(_NOISE_DRAWS):
            noise = [table * rng.choice([-1, 1], table.shape) for table in misses]
            # What is linear in the noise cancels between the two signs.
            for sign in (1, -1):
                noisier = self._with_noise(objective, [sign * table for table in noise])
                if not (moved := noisier.at(point.theta)).ok:
                    return point.theta
                gradients.append(moved.sensitivities.T @ moved.residuals)
        change = np.mean(gradients, 0) - point.sensitivities.T @ point.residuals
        bias = -linearise(point, space).inverse() @ change
        return np.clip(point.theta - bias, space.lower, space.upper)

    def at_nodes(self, index: int, ys: Table, guide: Table | None = None) -> AtNodes:
        """Carry values at an experiment's samples over to its nodes.

        Lines between samples would cut the corners of the orbit and bias the estimate.
        So only their departures from a `guide`, an earlier run, are joined by lines.
        """
        experiment, nodes = self.study.experiments[index], self.nodes[index]
        table = np.zeros((len(nodes), ys.shape[1]))
        if guide is not None:
            ys, table = ys - guide[: len(ys)], table + guide[-len(nodes) :]
        for channel in np.flatnonzero(self.oscillations[index].dense):
            samples = distinct(experiment.ts, ys[:, channel])
            table[:, channel] += np.interp(nodes, *samples)
        return table

    def covers(self, index: int, ts: Series) -> Bool[np.ndarray, " samples"]:
        """Tell which times lie in a stretch of data, and not in a long gap."""
        begins, ends = self._stretches(index)
        stretch = np.searchsorted(begins, ts, "right") - 1
        return (stretch >= 0) & (ts <= ends[stretch])

    def _runs(
        self, index: int, theta: Vector, guide: Point | None, strength: float
    ) -> list[NudgedRun]:
        """Return two runs that see alternate samples, or at first one if too few."""
        experiment, nodes = self.study.experiments[index], self.nodes[index]
        period, dense = self.oscillations[index]
        order = Problem(self.study.system_at(theta, index)).order_at(nodes[0])
        # A rate to the power of the order has the units of the field.
        gains = (2 * np.pi * strength / period) ** np.asarray(order, float)
        used, gains = jax.device_put((1.0 * dense, gains))

        def run(shown: Mask, which: int) -> NudgedRun:
            earlier = guide.runs[index][which] if guide and guide.ok else None
            ys = self.at_nodes(index, np.where(shown, experiment.ys, np.nan), earlier)
            return NudgedRun(
                Nudge(curve_through_grid(nodes, ys), used, gains), ys, shown
            )

        present = experiment.present
        if guide is None and period < _ENOUGH_TO_SPLIT * usual_gap(experiment.ts):
            return [run(present, 0)]
        odd = np.cumsum(present, 0) % 2 == 1
        return [run(present & odd, 0), run(present & ~odd, -1)]

    def _with_noise(self, objective: Objective, noise: list[Table]) -> Objective:
        """Add noise both to the data that are scored and to the targets."""

        def noisier(index: int, run: NudgedRun) -> NudgedRun:
            added = self.at_nodes(index, np.where(run.shown, noise[index], np.nan))
            ys = run.target + added
            nudge = run.nudge._replace(target=curve_through_grid(self.nodes[index], ys))
            return NudgedRun(nudge, ys, run.shown)

        assert objective.nudged is not None
        pairs = zip(objective.study.experiments, noise, strict=True)
        experiments = [one._replace(ys=one.ys + added) for one, added in pairs]
        return dataclasses.replace(
            objective,
            study=objective.study._replace(experiments=experiments),
            nudged=[
                [noisier(index, run) for run in runs]
                for index, runs in enumerate(objective.nudged)
            ],
        )

    def _strongest(self) -> float:
        """Return the strength beyond which a run would follow its guide alone."""
        parts = zip(self.study.experiments, self.oscillations, self.nodes, strict=True)
        return min(
            oscillation.period / (np.pi * max(usual_gap(one.ts), nodes[1] - nodes[0]))
            for one, oscillation, nodes in parts
        )

    def _times(self, index: int) -> Series:
        """Return the samples and then the nodes, unless the samples are the nodes."""
        ts, nodes = self.study.experiments[index].ts, self.nodes[index]
        slack = 1e-3 * (nodes[1] - nodes[0])
        same = len(ts) == len(nodes) and np.abs(ts - nodes).max() < slack
        return ts if same else np.concatenate([ts, nodes])

    def _stretches(self, index: int) -> tuple[Series, Series]:
        """Return where the data begin and end, between gaps of over half a cycle."""
        experiment = self.study.experiments[index]
        period, dense = self.oscillations[index]
        ts = experiment.ts[experiment.present[:, dense].any(1)]
        breaks = np.flatnonzero(np.diff(ts) > max(period / 2, 8 * usual_gap(ts)))
        return ts[np.append(0, breaks + 1)], ts[np.append(breaks, -1)]

    def _settled(self, index: int) -> Bool[np.ndarray, " samples"]:
        """Tell which samples count: after a gap a run needs time to find the data."""
        ts, period = self.study.experiments[index].ts, self.oscillations[index].period
        begins, ends = self._stretches(index)
        waits = np.minimum(_SETTLING_CYCLES * period, (ends - begins) / 3)
        waits[0] *= begins[0] > self.study.t0 + period / 2
        stretch = np.searchsorted(begins, ts, "right") - 1
        return self.covers(index, ts) & (ts >= (begins + waits)[stretch])
