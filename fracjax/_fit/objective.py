"""The weighted residuals of all experiments, and their Jacobian."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import jax
import numpy as np
from jaxtyping import Bool, Float

from .._jax.batching import widest_chunk
from .._jax.platform import on_cpu
from .._output.results import RESULTS
from .box import Vector
from .data import Experiment, Table
from .pull import Pull
from .simulation import Simulation, linearised
from .stepping import Stepping
from .unknowns import Unknowns

# The most unknowns for which the Jacobian is formed.
MOST_COLUMNS = 500
# On a CPU, fewer starts than this do not repay compiling a wider run.
_FEWEST_BATCHED = 16
_BATCH_VALUES = 2**24  # Bounds the memory that a batch's predictions take.


class Study(NamedTuple):
    """What the user asked."""

    experiments: list[Experiment]
    unknowns: Unknowns
    observe: Callable | None
    t0: float

    def system(self, theta: Vector, index: int) -> Any:
        changes = self.unknowns.values(theta, index)
        return self.experiments[index].system.replace(**changes)


class Half(NamedTuple):
    """A pull toward the values that are `shown`."""

    pull: Pull
    shown: Bool[np.ndarray, "samples channels"]


class Point(NamedTuple):
    """The objective at `theta`.

    Attributes:
        residuals: model minus data, weighted, for the values that count.
        slopes: their Jacobian or, for very many unknowns, one sum of its columns.
        predictions: for each experiment, at its samples.
        runs: for each experiment, those that the predictions are taken from.
    """

    theta: Vector
    residuals: Float[np.ndarray, " values"]
    slopes: Float[np.ndarray, "values columns"]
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
    def jacobian(self) -> Float[np.ndarray, "values unknowns"] | None:
        return self.slopes if self.slopes.shape[1] == len(self.theta) else None


@dataclasses.dataclass(frozen=True)
class Objective:
    """One way of running the model, and of weighing what it misses.

    Attributes:
        weights: zero for the values that do not count.
        times: for each experiment, its own and any further times to predict at.
        pulls: for each experiment, or None for free runs. Of two, each predicts the
            values that the other was shown, so that no run gains by copying the noise.
    """

    study: Study
    weights: list[Table]
    stepping: Stepping
    times: list[Float[np.ndarray, " times"]]
    pulls: list[list[Half]] | None = None
    # One stage often begins where the last ended.
    _latest: dict[bytes, Point] = dataclasses.field(default_factory=dict, init=False)

    def changed(self, **changes: Any) -> "Objective":
        return dataclasses.replace(self, **changes)

    def at(self, theta: Vector) -> Point:
        return self([theta])[0]

    def __call__(self, thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
        """Evaluate some of a multi-start's `starts` points, in batches of one width."""
        if len(thetas) == 1 and thetas[0].tobytes() in self._latest:
            return [self._latest[thetas[0].tobytes()]]
        width = self._width(starts)
        batches = (thetas[i : i + width] for i in range(0, len(thetas), width))
        points = [point for batch in batches for point in self._batch(batch, width)]
        self._latest.clear()
        self._latest[points[0].theta.tobytes()] = points[0]
        return points

    def simulations(
        self, index: int, forward: bool = True
    ) -> list[tuple[Simulation, Bool[np.ndarray, "samples channels"]]]:
        """The runs of an experiment, each with the values that it predicts."""
        free = self._free_run(index, forward)
        every = np.ones_like(self.weights[index], bool)
        if self.pulls is None:
            return [(free, every)]
        first, *second = self.pulls[index]
        if not second:
            return [(free._replace(pull=first.pull), every)]
        return [
            (free._replace(pull=first.pull), ~first.shown),
            (free._replace(pull=second[0].pull), first.shown),
        ]

    def _free_run(self, index: int, forward: bool) -> Simulation:
        study, times = self.study, self.times[index]
        system, last = study.experiments[index].system, float(times.max())
        # Records of like length are padded to share one compilation.
        length = max(len(other) for other in self.times if len(other) <= 4 * len(times))
        return Simulation(
            system,
            study.unknowns.like,
            study.observe,
            jax.device_put(np.pad(times, (0, length - len(times)), "edge")),
            self.stepping.method(index, system, study.t0, last, forward),
            None,
        )

    def tables(self, values: np.ndarray) -> list[np.ndarray]:
        """Lay out residuals or slopes as the data are, with zeros in the gaps."""
        counts = np.cumsum([np.count_nonzero(weights) for weights in self.weights])
        tables = [np.zeros(w.shape + values.shape[1:]) for w in self.weights]
        parts = np.split(values, counts[:-1])
        for table, weights, part in zip(tables, self.weights, parts, strict=True):
            table[weights > 0] = part
        return tables

    def _width(self, starts: int) -> int:
        if starts < _FEWEST_BATCHED and on_cpu():
            return 1
        size = max(one.system.size for one in self.study.experiments)
        lanes = min(
            widest_chunk(size), _BATCH_VALUES // (size * sum(map(len, self.times)))
        )
        return max(1, min(starts, lanes // self.study.unknowns.places.shape[1]))

    def _batch(self, thetas: Sequence[Vector], width: int) -> list[Point]:
        padded = np.take(thetas, np.arange(width), axis=0, mode="clip")
        runs = [self._runs(index, padded) for index in range(len(self.times))]
        return [
            self._point(theta, [[run[member] for run in own] for own in runs])
            for member, theta in enumerate(thetas)
        ]

    def _runs(self, index: int, thetas: Any) -> list[list["_Run"]]:
        """For each of an experiment's simulations, each member's run."""
        lanes = directions = thetas[:, self.study.unknowns.places[index]]
        if thetas.shape[1] <= MOST_COLUMNS:
            count, size = lanes.shape
            lanes, directions = lanes.repeat(size, 0), np.tile(np.eye(size), (count, 1))
        started = [
            (linearised(simulation, lanes, cast(Any, directions)), scored)
            for simulation, scored in self.simulations(index)
        ]
        return [
            _by_member(len(thetas), jax.device_get(outputs), scored)
            for outputs, scored in started
        ]

    def _point(self, theta: Vector, runs: list[list["_Run"]]) -> Point:
        residuals, slopes, predictions = [], [], []
        for index, own in enumerate(runs):
            ys, weights = self.study.experiments[index].ys, self.weights[index]
            predicted, own_slopes = _merged(own[0], own[-1])
            counted = np.flatnonzero(weights)
            scale = weights.ravel()[counted]
            own_slopes = own_slopes.reshape(predicted.size, -1).take(counted, 0)
            with np.errstate(all="ignore"):
                residuals.append(scale * (predicted - ys).ravel()[counted])
                slopes.append(self._among_all(index, scale[:, None] * own_slopes))
            predictions.append(predicted)
        whole = [
            [run.values[: len(times)] for run in own]
            for own, times in zip(runs, self.times, strict=True)
        ]
        result = RESULTS(max(run.code for own in runs for run in own))
        misses, jacobian = np.hstack(residuals), np.vstack(slopes)
        return checked(Point(theta, misses, jacobian, predictions, whole, result))

    def _among_all(self, index: int, slopes: np.ndarray) -> np.ndarray:
        unknowns = self.study.unknowns
        if len(unknowns.start) > MOST_COLUMNS or not unknowns.separate:
            return slopes
        spread = np.zeros((len(slopes), len(unknowns.start)))
        spread[:, unknowns.places[index]] = slopes
        return spread


def checked(point: Point) -> Point:
    """Mark a point as failed if squares of its numbers would not be finite."""
    sizes = (np.abs(array).max(initial=0) for array in (point.residuals, point.slopes))
    if point.ok and not all(size < 1e100 for size in sizes):
        return point._replace(result=RESULTS.non_finite)
    return point


class _Run(NamedTuple):
    values: Float[np.ndarray, "times channels"]
    slopes: Float[np.ndarray, "times channels columns"]
    code: int
    scored: Bool[np.ndarray, "samples channels"]


def _by_member(width: int, outputs: Any, scored: Any) -> list[_Run]:
    """Gather the lanes of each member, which differ only in their directions."""
    values, slopes, codes = outputs
    lanes = len(codes) // width
    return [
        _Run(values[..., i], slopes[..., i : i + lanes], int(codes[i]), scored)
        for i in range(0, len(codes), lanes)
    ]


def _merged(first: _Run, last: _Run) -> tuple[Table, np.ndarray]:
    """The predictions and their slopes, each from the run that is scored there."""
    samples = len(first.scored)
    return (
        np.where(first.scored, first.values[:samples], last.values[:samples]),
        np.where(
            first.scored[..., None], first.slopes[:samples], last.slopes[:samples]
        ),
    )
