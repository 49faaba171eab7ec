"""Running searches for a fit: by which optimiser, from where, and at what step."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import optax

from .._input.checks import read_count
from .._output.progress import late_bar
from .box import Vector
from .gradient import descend
from .marquardt import Evaluate, Found, marquardt
from .misfit import smooth_share, unexplained
from .objective import Objective, Point
from .unknowns import Unknowns

_MOST_FOR_MARQUARDT = 100
_MARQUARDT_ITERATIONS, _OPTAX_ITERATIONS = 200, 3000
SCOUTING = 40  # Iterations of a rough search.
_RESCUE_STARTS = 8
_LBFGS = optax.lbfgs()


class Settings(NamedTuple):
    """The arguments of `fit` that steer its searches."""

    optimiser: Any
    starts: int | None
    max_iterations: int | None
    progress: bool

    @classmethod
    def read(
        cls, optimiser: Any, starts: Any, limit: Any, progress: bool
    ) -> "Settings":
        if optimiser is not None and not hasattr(optimiser, "update"):
            raise TypeError(
                f"optimiser must be one of Optax, as in optax.adam(0.05), but is "
                f"{optimiser!r}. Leave it out for Levenberg-Marquardt."
            )
        starts = None if starts is None else read_count("starts", starts)
        limit = None if limit is None else read_count("max_iterations", limit)
        return cls(optimiser, starts, limit, progress)


class Searcher:
    """Keeps what the stages of a fit share: the box, and the progress bar."""

    def __init__(self, unknowns: Unknowns, settings: Settings):
        self.box, self.settings, self._labels = unknowns.box, settings, unknowns.labels
        self.optimiser = settings.optimiser
        if self.optimiser is None and len(unknowns.start) > _MOST_FOR_MARQUARDT:
            self.optimiser = _LBFGS
        self._latest, self._lowest = unknowns.start, np.inf
        self._bar = late_bar(settings.progress, unit=" runs")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._bar.close()
        if isinstance(error, KeyboardInterrupt):
            reached = dict(zip(self._labels, self._latest.tolist(), strict=True))
            error.add_note(f"The fit had reached {reached}.")

    def stage(self, name: str) -> None:
        self._bar.set_description_str(f"fit: {name}", refresh=False)

    def runnable(self, objective: Objective, theta: Vector) -> tuple[Objective, Point]:
        """The coarsest stepping at which the run succeeds, or else the one given."""
        point = first = objective.at(theta)
        tried = objective
        while not point.ok and (finer := tried.stepping.finer(4, True)) is not None:
            tried = objective.changed(stepping=finer)
            point = tried.at(theta)
            self._bar.update()
        return (tried, point) if point.ok else (objective, first)

    def search(self, evaluate: Any, starts: Sequence[Vector], rough: int = 0) -> Found:
        """The best result from these starts. The first wins unless another is better.

        With `rough`, the search is for the basin only, in that many iterations.
        """
        if not self.box.scale.all():
            self._set_scales(evaluate(starts[:1])[0])
        results = self._each(evaluate, starts, rough)
        best = min(results, key=lambda found: found.point.loss)
        values = len(best.point.residuals)
        if results[0].point.loss * (1 - 1 / values) <= best.point.loss:
            best = best if results[0].failure and not best.failure else results[0]
        return best

    def explore(self, objective: Objective, starts: Sequence[Vector]) -> Found:
        """Search roughly, and from scattered starts too if asked or if that fails."""
        best, wanted = self.search(objective, starts, SCOUTING), self.settings.starts
        if wanted is None:
            needed = self.optimiser is None and not _convinces(objective, best)
            wanted = 1 + _RESCUE_STARTS * (needed or not best.point.ok)
        if wanted == 1:
            return best
        self.stage(f"{wanted} starts")
        scattered = self.box.scatter(objective.study.unknowns.start, wanted - 1)
        return self.search(objective, [best.point.theta, *scattered], SCOUTING)

    def _each(self, evaluate: Any, starts: Sequence[Vector], rough: int) -> list[Found]:
        limit, self._lowest = self.settings.max_iterations, np.inf
        if self.optimiser is None:
            limit = limit or rough or _MARQUARDT_ITERATIONS
            return marquardt(
                self._counted(evaluate), self.box, starts, limit, rough > 0
            )
        limit = limit or _OPTAX_ITERATIONS
        return [
            descend(evaluate, self.box, start, self.optimiser, limit, self._tick)
            for start in starts
        ]

    def _counted(self, evaluate: Evaluate) -> Evaluate:
        def counted(thetas: Sequence[Vector], starts: int) -> list[Point]:
            points = evaluate(thetas, starts)
            for point in points:
                self._tick(point.theta, point.loss)
            return points

        return counted

    def _tick(self, theta: Vector, loss: float) -> None:
        self._bar.update()
        if loss < self._lowest:
            self._latest, self._lowest = theta, loss

    def _set_scales(self, point: Point) -> None:
        reach = np.full(len(point.theta), np.nan)
        if point.ok and point.jacobian is not None:
            with np.errstate(all="ignore"):
                reach = np.sqrt(point.loss) / np.linalg.norm(point.jacobian, axis=0)
        self.box = self.box.scaled(reach)


def _convinces(objective: Objective, found: Found) -> bool:
    """Whether the residuals are too small, or too like noise, to be bettered."""
    if found.failure is not None:
        return False
    share = unexplained(objective, found.point)
    return share < 1e-3 or (share < 0.3 and smooth_share(objective, found.point) < 0.3)
