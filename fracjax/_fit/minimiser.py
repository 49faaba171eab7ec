"""Running the searches of a fit: by which method, from where, and with what on show."""

from collections.abc import Sequence
from types import TracebackType
from typing import NamedTuple, Self

import numpy as np
import optax

from .._input.checks import read_count
from .._output.progress import late_bar
from .descent import read_optimiser
from .diagnostics import is_like_noise
from .gradient_search import gradient_search
from .levenberg_marquardt import levenberg_marquardt
from .objective import Objective, Outcome, Point, ResidualFunction
from .search_space import SearchSpace, Vector
from .unknowns import Unknowns

ROUGH_ITERATIONS = 40
_MARQUARDT_ITERATIONS, _OPTAX_ITERATIONS = 200, 3000
_MOST_FOR_MARQUARDT = 100  # Unknowns.
_FURTHER_STARTS = 8


class Settings(NamedTuple):
    """The arguments of `fit` that steer its searches."""

    optimiser: optax.GradientTransformation | None
    starts: int | None
    max_iterations: int | None
    progress: bool

    def checked(self) -> Self:
        optimiser, starts, limit, _ = self
        if optimiser is not None:
            read_optimiser(optimiser)
        starts = None if starts is None else read_count("starts", starts)
        limit = None if limit is None else read_count("max_iterations", limit)
        return self._replace(starts=starts, max_iterations=limit)


class Minimiser:
    """Minimises residuals for the stages of one fit, under one progress bar.

    As a context manager, it adds the best values so far to a `KeyboardInterrupt`.

    Attributes:
        space: where it searches. The first search fills in any missing scales.
        optimiser: one of Optax, or None for Levenberg-Marquardt.
    """

    def __init__(self, unknowns: Unknowns, settings: Settings):
        self.space: SearchSpace = unknowns.space
        self.settings, self.optimiser = settings, settings.optimiser
        if self.optimiser is None and len(unknowns.start) > _MOST_FOR_MARQUARDT:
            self.optimiser = optax.lbfgs()
        self._labels, self._best, self._lowest = unknowns.labels, unknowns.start, np.inf
        self._bar = late_bar(settings.progress, unit=" runs")

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._bar.close()
        if isinstance(error, KeyboardInterrupt):
            reached = dict(zip(self._labels, self._best.tolist(), strict=True))
            error.add_note(f"The fit had reached {reached}.")

    def announce(self, stage: str) -> None:
        self._bar.set_description_str(f"fit: {stage}", refresh=False)

    def runnable(self, objective: Objective, theta: Vector) -> Objective:
        """Return the objective at the longest step at which it runs, if any."""
        tried = objective
        while not tried.at(theta).ok:
            if (finer := tried.discretisation.finer(4, failed=True)) is None:
                return objective
            tried = objective.with_discretisation(finer)
            self._bar.update()
        return tried

    def minimise(
        self, residuals: ResidualFunction, starts: Sequence[Vector], rough: int = 0
    ) -> Outcome:
        """Return the best outcome from these starts, of which the first wins a tie.

        With `rough`, the search is for the basin only, in that many iterations.
        """
        if not self.space.scale.all():
            self._set_scales(residuals(starts[:1])[0])
        first, *_ = outcomes = self._from_each(residuals, starts, rough)
        best = min(outcomes, key=lambda outcome: outcome.point.loss)
        tied = first.point.loss * (1 - 1 / len(best.point.residuals)) <= best.point.loss
        return first if tied and (best.failure or not first.failure) else best

    def explore(self, objective: Objective, starts: Sequence[Vector]) -> Point:
        """Search roughly, and from scattered starts too if asked or if that fails."""
        point, failure, _ = self.minimise(objective, starts, ROUGH_ITERATIONS)
        count = self.settings.starts
        if count is None:
            poor = failure is not None or not is_like_noise(objective, point)
            again = not point.ok or (poor and self.optimiser is None)
            count = 1 + _FURTHER_STARTS * again
        if count == 1:
            return point
        self.announce(f"{count} starts")
        others = self.space.scatter(objective.study.unknowns.start, count - 1)
        return self.minimise(objective, [point.theta, *others], ROUGH_ITERATIONS).point

    def _from_each(
        self, residuals: ResidualFunction, starts: Sequence[Vector], rough: int
    ) -> list[Outcome]:
        def reported(thetas: Sequence[Vector], starts: int = 1) -> list[Point]:
            points = residuals(thetas, starts)
            for point in points:
                self._report(point.theta, point.loss)
            return points

        space, limit = self.space, self.settings.max_iterations
        self._lowest = np.inf
        if self.optimiser is None:
            limit = limit or rough or _MARQUARDT_ITERATIONS
            return levenberg_marquardt(reported, space, starts, limit, rough > 0)
        assert isinstance(residuals, Objective)
        options = self.optimiser, limit or _OPTAX_ITERATIONS, self._report
        return [gradient_search(residuals, space, start, *options) for start in starts]

    def _report(self, theta: Vector, loss: float, runs: int = 1) -> None:
        self._bar.update(runs)
        if loss < self._lowest:
            self._best, self._lowest = theta, loss

    def _set_scales(self, point: Point) -> None:
        reach = np.full(len(point.theta), np.nan)
        if point.ok and point.has_jacobian:
            effects = np.linalg.norm(point.sensitivities, axis=0)
            with np.errstate(all="ignore"):
                reach = np.sqrt(point.loss) / effects
        self.space = self.space.scaled(reach)
