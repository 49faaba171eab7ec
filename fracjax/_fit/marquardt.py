"""Levenberg-Marquardt within bounds, from many starts in step.

The damped step and the trust region are Optimistix's. They are driven from here so that
the model compiles once for all of a fit's stages, and each start can stop by itself.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import lineax as lx
import numpy as np
import optimistix as optx

from .._jax.platform import rounding
from .box import Box, Vector
from .linear import Reduced, reduce
from .objective import Point

Evaluate = Callable[[Sequence[Vector], int], list[Point]]

_LONGEST_STEP = 2.0
_MOST_REFUSALS = 12
# In standard errors: close enough to stop, and to count as a minimum at a kink.
_EXACT, _NEAR = 3e-3, 0.3
# A rough search stops when less than this share of the residuals is left to gain.
_ROUGH = 0.01


class Found(NamedTuple):
    """The best point of a search, and why that is no minimum, if it is none.

    Attributes:
        at_wall: whether it stopped because the runs beyond it fail.
    """

    point: Point
    failure: str | None
    at_wall: bool = False


def marquardt(
    evaluate: Evaluate, box: Box, starts: Sequence[Vector], limit: int, rough: bool
) -> list[Found]:
    """Search from each start, with at most `limit` trial points."""
    searches = [_Search(box, point, rough) for point in evaluate(starts, len(starts))]
    for _ in range(limit):
        going = [search for search in searches if search.trial is not None]
        thetas = [box.theta(search.trial) for search in going]
        if not going:
            break
        for search, point in zip(going, evaluate(thetas, len(starts)), strict=True):
            search.tell(point)
    return [search.found(limit) for search in searches]


def is_minimum(reduced: Reduced, box: Box, theta: Vector) -> bool:
    """Whether a search that can go no further has come close enough."""
    tiny = max(1e-5, 1e3 * rounding()) * box.size(theta)
    return reduced.offset() <= _NEAR or bool(np.all(abs(reduced.newton_step()) <= tiny))


class _Search:
    """`trial` is the point to evaluate next, in the box's coordinates."""

    def __init__(self, box: Box, start: Point, rough: bool):
        self.box, self.point, self.rough = box, start, rough
        self.trial: Any = None
        self.arrived, self.blew_up = False, False
        if start.ok:
            self._move_to(start)
            self.unit = 1e3 / (np.sum(self.model[0] ** 2, 0).max() or 1)
            with jax.enable_x64(True):
                self.region = _trust_region().init(self.x, None)
            self._propose(1.0)

    def tell(self, point: Point) -> None:
        self.blew_up = not point.ok
        length = np.abs(self.trial - self.x).max()
        size, accepted = self._judge(point.loss)
        if accepted:
            self._move_to(point)
            return self._propose(size)
        self.refusals += 1
        if self.refusals > _MOST_REFUSALS or self.reduced.offset() < _NEAR / 10:
            self.trial = None
            return None
        # More damping may hardly shorten the step, which is then not worth a run.
        self._propose(size)
        while np.abs(self.trial - self.x).max() > 0.5 * length > 0:
            self._propose(self._judge(np.inf)[0])
        return None

    def found(self, limit: int) -> Found:
        point = self.point
        if not point.ok:
            return Found(point, f"the system cannot be solved there. {point.result}")
        if self.arrived or is_minimum(self.reduced, self.box, point.theta):
            return Found(point, None)
        if self.trial is not None:
            return Found(point, f"it was still moving after {limit} iterations.")
        cause = "the runs beyond it fail" if self.blew_up else "no step lowers the loss"
        return Found(
            point, f"it stopped short of a minimum, where {cause}.", self.blew_up
        )

    def _move_to(self, point: Point) -> None:
        box, self.point, self.refusals = self.box, point, 0
        self.x, self.reduced = box.x(point.theta), reduce(point, box)
        reduced = self.reduced
        self.model = reduced.matrix * box.slope(point.theta), reduced.residuals
        close = _ROUGH * np.sqrt(max(reduced.degrees, 1)) if self.rough else _EXACT
        tiny = max(1e-9, 10 * rounding()) * box.size(point.theta)
        self.arrived = reduced.offset() <= close or bool(
            np.all(abs(reduced.newton_step()) <= tiny)
        )

    def _judge(self, loss: float) -> tuple[float, bool]:
        loss = loss if loss < self.point.loss else np.inf
        with jax.enable_x64(True):
            size, accepted, self.region = _judged(
                self.x, self.trial, *self.model, loss, self.region
            )
        return float(size), bool(accepted)

    def _propose(self, size: float) -> None:
        if self.arrived:
            self.trial = None
            return
        with jax.enable_x64(True):
            matrix, residuals = (part * np.sqrt(self.unit) for part in self.model)
            step = np.asarray(_damped_step(matrix, residuals, size))
        step = step / max(1, np.abs(step).max() / _LONGEST_STEP)
        sides = self.box.x(self.box.lower), self.box.x(self.box.upper)
        self.trial = np.clip(self.x + np.nan_to_num(step), *sides)


def _trust_region() -> Any:
    # A bolder region than the default, as each trial costs a run of the model.
    return optx.ClassicalTrustRegion(high_cutoff=0.5, high_constant=8.0)


def _linearisation(matrix: Any, residuals: Any) -> Any:
    return optx.FunctionInfo.ResidualJac(residuals, lx.MatrixLinearOperator(matrix))


@jax.jit
def _judged(
    x: Any, trial: Any, matrix: Any, residuals: Any, loss: Any, state: Any
) -> Any:
    here, there = _linearisation(matrix, residuals), optx.FunctionInfo.Eval(loss / 2)
    size, accepted, _, state = _trust_region().step(False, x, trial, here, there, state)
    return size, accepted, state


@jax.jit
def _damped_step(matrix: Any, residuals: Any, size: Any) -> Any:
    descent: Any = optx.DampedNewtonDescent(lx.QR())
    here, x = _linearisation(matrix, residuals), matrix[0]
    return descent.step(size, descent.query(x, here, descent.init(x, here)))[0]
