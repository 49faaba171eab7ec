"""Runs that are pulled toward oscillating data: their targets, and the gain."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Bool, Float

from .._simulate.problem import Problem
from .box import Vector
from .data import Table
from .objective import Half, Objective, Point
from .pull import Pull
from .series import Rhythm, distinct, usual_gap

Times = Float[np.ndarray, " times"]

# Strengths are rates of pull, in units of the data's angular frequency.
_WEAKEST, _STRONGEST, _ALIKE = 0.125, 16.0, 1.003
_SETTLING_CYCLES = 2
# Samples a cycle from which lines through half of them make a fair first target.
_ENOUGH_TO_SPLIT = 16


class Nudging:
    """Makes pulled objectives from a free one."""

    def __init__(self, free: Objective, rhythms: Sequence[Rhythm]):
        self.free, self.study, self.rhythms = free, free.study, rhythms
        self.nodes = [
            np.linspace(self.study.t0, experiment.ts[-1], max(steps, 3) + 1)
            for experiment, steps in zip(
                self.study.experiments, free.stepping.steps, strict=True
            )
        ]
        self.indices = range(len(self.nodes))

    def first(self, theta: Vector, strength: float) -> Objective:
        """The objective to begin with, whose targets are lines between the samples."""
        weights = [
            w * self._settled(i)[:, None] for i, w in enumerate(self.free.weights)
        ]
        objective = self.free.changed(
            times=[self._times(i) for i in self.indices],
            weights=weights,
            stepping=self.free.stepping.for_pulling(),
        )
        return self.pulled(objective, theta, None, strength)

    def pulled(
        self, objective: Objective, theta: Vector, guide: Point | None, strength: float
    ) -> Objective:
        """`objective` at this strength, with targets that follow a `guide`."""
        pulls = [self._halves(i, theta, guide, strength) for i in self.indices]
        return objective.changed(pulls=pulls)

    def best_strength(self, objective: Objective, point: Point, start: float) -> float:
        """About the one at which each half of the samples best predicts the other."""

        @functools.cache
        def error(strength: float) -> float:
            return (
                self.pulled(objective, point.theta, point, strength)
                .at(point.theta)
                .loss
            )

        # Of two that do alike the stronger is further from losing the data.
        best, strongest = start, min(self._strongest(), _STRONGEST)
        while best > _WEAKEST and error(best / 2) * _ALIKE < error(best):
            best /= 2
        while 2 * best <= strongest and error(2 * best) <= error(best) * _ALIKE:
            best *= 2
        return best

    def _strongest(self) -> float:
        """A pull much faster than the samples come would follow the guide alone."""
        pairs = zip(self.study.experiments, self.rhythms, strict=True)
        return min(
            rhythm.period / (np.pi * max(usual_gap(one.ts), nodes[1] - nodes[0]))
            for (one, rhythm), nodes in zip(pairs, self.nodes, strict=True)
        )

    def table(self, index: int, ys: Table, guide: Table | None = None) -> Table:
        """Values at the samples, carried over to the nodes.

        Lines between samples would cut the corners of the orbit and bias the estimate.
        So only their departures from a `guide`, an earlier run, are joined by lines.
        """
        experiment, nodes = self.study.experiments[index], self.nodes[index]
        table = np.zeros((len(nodes), ys.shape[1]))
        if guide is not None:
            ys, table = ys - guide[: len(ys)], table + guide[-len(nodes) :]
        for channel in np.flatnonzero(self.rhythms[index].dense):
            samples = distinct(experiment.ts, ys[:, channel])
            table[:, channel] += np.interp(nodes, *samples)
        return table

    def covers(self, index: int, ts: Times) -> Bool[np.ndarray, " times"]:
        """Which times lie in a stretch of data, and not in a long gap."""
        begins, ends = self._stretches(index)
        stretch = np.searchsorted(begins, ts, "right") - 1
        return (stretch >= 0) & (ts <= ends[stretch])

    def _halves(
        self, index: int, theta: Vector, guide: Point | None, strength: float
    ) -> list[Half]:
        experiment, rhythm = self.study.experiments[index], self.rhythms[index]
        nodes, present = self.nodes[index], experiment.present
        order = Problem(self.study.system(theta, index)).order_at(nodes[0])
        # A rate to the power of the order has the units of the field.
        gains = (2 * np.pi * strength / rhythm.period) ** np.asarray(order, float)

        def half(shown: np.ndarray, which: int) -> Half:
            run = guide.runs[index][which] if guide and guide.ok else None
            table = self.table(index, np.where(shown, experiment.ys, np.nan), run)
            parts = nodes[0], nodes[1] - nodes[0], table, rhythm.dense * 1.0, gains
            return Half(Pull(*jax.device_put(parts)), shown)

        sparse = rhythm.period < _ENOUGH_TO_SPLIT * usual_gap(experiment.ts)
        if guide is None and sparse:
            return [half(present, 0)]
        odd = np.cumsum(present, 0) % 2 == 1
        return [half(present & odd, 0), half(present & ~odd, -1)]

    def _times(self, index: int) -> Times:
        """The samples and then the nodes, unless the samples are the nodes."""
        ts, nodes = self.study.experiments[index].ts, self.nodes[index]
        slack = 1e-3 * (nodes[1] - nodes[0])
        same = len(ts) == len(nodes) and np.abs(ts - nodes).max() < slack
        return ts if same else np.concatenate([ts, nodes])

    def _stretches(self, index: int) -> tuple[Times, Times]:
        """Where the data begin and end, between gaps of over half a cycle."""
        experiment, rhythm = self.study.experiments[index], self.rhythms[index]
        ts = experiment.ts[experiment.present[:, rhythm.dense].any(1)]
        breaks = np.flatnonzero(np.diff(ts) > max(rhythm.period / 2, 8 * usual_gap(ts)))
        return ts[np.append(0, breaks + 1)], ts[np.append(breaks, -1)]

    def _settled(self, index: int) -> Bool[np.ndarray, " samples"]:
        """Which samples count: after a gap the run needs time to find the data."""
        ts, period = self.study.experiments[index].ts, self.rhythms[index].period
        begins, ends = self._stretches(index)
        waits = np.minimum(_SETTLING_CYCLES * period, (ends - begins) / 3)
        waits[0] *= begins[0] > self.study.t0 + period / 2
        stretch = np.searchsorted(begins, ts, "right") - 1
        return self.covers(index, ts) & (ts >= (begins + waits)[stretch])
