"""The weighted residuals of all experiments, and their Jacobian."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import jax
import numpy as np
from jaxtyping import Float

from .._jax.batching import runs_side_by_side, widest_chunk
from .._output.results import RESULTS
from .discretisation import Discretisation, shared_length
from .experiments import Mask, Series, Table
from .nudge import Nudge
from .prediction import Simulation, predict_with_derivatives
from .search_space import Vector
from .study import MOST_COLUMNS, Study

_BATCH_VALUES = 2**24  # Bounds the memory that a batch's predictions take.


class Point(NamedTuple):
    """The residuals at `theta`.

    Attributes:
        residuals: model minus data, weighted, for the values that count.
        sensitivities: their Jacobian or, for very many unknowns, a sum of its columns.
        predictions: for each experiment, at its samples.
        runs: for each experiment, those that the predictions are taken from.
    """

    theta: Vector
    residuals: Float[np.ndarray, " values"]
    sensitivities: Float[np.ndarray, "values columns"]
    predictions: Sequence[Table] = ()
    runs: Sequence[Sequence[Table]] = ()
    result: RESULTS = RESULTS.successful

    @property
    def ok(self) -> bool:
        return self.result == RESULTS.successful

    @property
    def loss(self) -> float:
        return float(self.residuals @ self.residuals) if self.ok else np.inf

    @property
    def has_jacobian(self) -> bool:
        return self.sensitivities.shape[1] == len(self.theta)

    def checked(self) -> Self:
        """Mark the point as failed if squares of its numbers would not be finite."""
        arrays = self.residuals, self.sensitivities
        if self.ok and not all(np.abs(x).max(initial=0) < 1e100 for x in arrays):
            return self._replace(result=RESULTS.non_finite)
        return self


class ResidualFunction(Protocol):
    """What a search minimises the squares of."""

    def __call__(self, thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
        """Return the residuals and their Jacobian at each of `thetas`.

        `starts` is how many searches run in step. It fixes the width of a batch, so
        that nothing is compiled again as they end one by one.
        """
        ...


class Outcome(NamedTuple):
    """The best point of a search, and why that is no minimum, if it is none.

    Attributes:
        blocked: whether the search stopped because the runs beyond it fail.
    """

    point: Point
    failure: str | None
    blocked: bool = False


class NudgedRun(NamedTuple):
    """A run that is nudged toward the values that it is `shown`.

    Attributes:
        target: those values, carried over to even times.
    """

    nudge: Nudge
    target: Float[np.ndarray, "nodes channels"]
    shown: Mask


class _Run(NamedTuple):
    """One simulation at one θ, with the values that it is `scored` on."""

    values: Float[np.ndarray, "times channels"]
    derivatives: Float[np.ndarray, "times channels columns"]
    code: int
    scored: Mask


@dataclasses.dataclass(frozen=True)
class Objective:
    """One way of running the model, and of weighing what it misses.

    Attributes:
        weights: for each experiment, with zero for the values that do not count.
        times: for each experiment, its own and then any further times to predict at.
        nudged: for each experiment one run or two, or None for free runs. Of two, each
            predicts what the other was shown, so that none gains by copying the noise.
    """

    study: Study
    weights: list[Table]
    discretisation: Discretisation
    times: list[Series]
    nudged: list[list[NudgedRun]] | None = None
    # One stage often begins where the last ended.
    _latest: dict[bytes, Point] = dataclasses.field(default_factory=dict, init=False)

    def with_discretisation(self, discretisation: Discretisation) -> Self:
        return dataclasses.replace(self, discretisation=discretisation)

    def at(self, theta: Vector) -> Point:
        return self([theta])[0]

    def __call__(self, thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
        """Evaluate in batches whose width, and so whose program, `starts` fixes."""
        if len(thetas) == 1 and thetas[0].tobytes() in self._latest:
            return [self._latest[thetas[0].tobytes()]]
        width = self._width(starts)
        batches = (thetas[i : i + width] for i in range(0, len(thetas), width))
        points = [point for batch in batches for point in self._points(batch, width)]
        self._latest.clear()
        self._latest[points[0].theta.tobytes()] = points[0]
        return points

    def simulations(
        self, index: int, forward: bool = True
    ) -> list[tuple[Simulation, Mask]]:
        """Return the runs of an experiment, each with the values that it predicts."""
        free = self._free_simulation(index, forward)
        every = np.ones_like(self.weights[index], bool)
        if self.nudged is None:
            return [(free, every)]
        first, *second = self.nudged[index]
        if not second:
            return [(free._replace(nudge=first.nudge), every)]
        return [
            (free._replace(nudge=first.nudge), ~first.shown),
            (free._replace(nudge=second[0].nudge), first.shown),
        ]

    def tables(self, values: np.ndarray) -> list[np.ndarray]:
        """Lay out residuals or sensitivities as the data are, with zeros in gaps."""
        counts = np.cumsum([np.count_nonzero(weights) for weights in self.weights])
        tables = [np.zeros(w.shape + values.shape[1:]) for w in self.weights]
        parts = np.split(values, counts[:-1])
        for table, weights, part in zip(tables, self.weights, parts, strict=True):
            table[weights > 0] = part
        return tables

    def _free_simulation(self, index: int, forward: bool) -> Simulation:
        model, times, t0 = self.study.models[index], self.times[index], self.study.t0
        padding = shared_length(len(times), list(map(len, self.times))) - len(times)
        return Simulation(
            model,
            jax.device_put(np.pad(times, (0, padding), "edge")),
            self.discretisation.steps_for(index, model.system, t0, times, forward),
        )

    def _width(self, starts: int) -> int:
        """Return how many points to run at once. Each takes a member per unknown."""
        if not runs_side_by_side(starts):
            return 1
        size = max(one.system.size for one in self.study.experiments)
        values = size * sum(map(len, self.times))
        members = min(widest_chunk(size), _BATCH_VALUES // values)
        return max(1, min(starts, members // self.study.unknowns.places.shape[1]))

    def _points(self, thetas: Sequence[Vector], width: int) -> list[Point]:
        padded = np.take(thetas, np.arange(width), axis=0, mode="clip")
        runs = [self._runs(index, padded) for index in range(len(self.times))]
        return [
            self._point(theta, [experiment[row] for experiment in runs])
            for row, theta in enumerate(thetas)
        ]

    def _runs(
        self, index: int, thetas: Float[np.ndarray, "points unknowns"]
    ) -> list[list[_Run]]:
        """Return, for each point, the runs of one experiment."""
        members = directions = thetas[:, self.study.unknowns.places[index]]
        columns = 1
        if thetas.shape[1] <= MOST_COLUMNS:
            columns = members.shape[1]
            members = members.repeat(columns, 0)
            directions = np.tile(np.eye(columns), (len(thetas), 1))
        # All are begun before any is waited for.
        begun = [
            (predict_with_derivatives(simulation, members, directions), scored)
            for simulation, scored in self.simulations(index)
        ]
        ended = jax.device_get(begun)
        return [
            [
                _Run(ys[..., i], slopes[..., i : i + columns], int(codes[i]), scored)
                for (ys, slopes, codes), scored in ended
            ]
            for i in range(0, len(members), columns)
        ]

    def _point(self, theta: Vector, runs: list[list[_Run]]) -> Point:
        residuals, sensitivities, predictions, whole = [], [], [], []
        for index, pair in enumerate(runs):
            ys, weights = self.study.experiments[index].ys, self.weights[index]
            predicted, derivatives = _merged(pair[0], pair[-1])
            counted = np.flatnonzero(weights)
            scale = weights.ravel()[counted]
            derivatives = derivatives.reshape(predicted.size, -1).take(counted, 0)
            with np.errstate(all="ignore"):
                residuals.append(scale * (predicted - ys).ravel()[counted])
                sensitivities.append(self._widened(index, scale[:, None] * derivatives))
            predictions.append(predicted)
            whole.append([run.values[: len(self.times[index])] for run in pair])
        result = RESULTS(max(run.code for pair in runs for run in pair))
        stacked = np.hstack(residuals), np.vstack(sensitivities)
        return Point(theta, *stacked, predictions, whole, result).checked()

    def _widened(self, index: int, jacobian: np.ndarray) -> np.ndarray:
        """Add zero columns for the unknowns that only other experiments see."""
        unknowns = self.study.unknowns
        if len(unknowns.start) > MOST_COLUMNS or not unknowns.separate:
            return jacobian
        widened = np.zeros((len(jacobian), len(unknowns.start)))
        widened[:, unknowns.places[index]] = jacobian
        return widened


def _merged(first: _Run, last: _Run) -> tuple[Table, np.ndarray]:
    """Return predictions and derivatives, each from the run that is scored there."""
    scored, rows = first.scored, slice(len(first.scored))
    return (
        np.where(scored, first.values[rows], last.values[rows]),
        np.where(scored[..., None], first.derivatives[rows], last.derivatives[rows]),
    )
