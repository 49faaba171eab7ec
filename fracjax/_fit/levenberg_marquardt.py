"""Optimistix's Levenberg-Marquardt, within bounds, from many starts in step.

The solver is stepped from Python, and shown the linearisation at each point that it
asks for. `optx.least_squares` would compile the runs into its loop. For 600 steps of
Chua's circuit that takes 1.5 times as long as compiling all the programs of a fit, and
it would be paid again at each finer step, with no progress bar and no Ctrl-C.
"""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import lineax as lx
import numpy as np
import optimistix as optx
from jaxtyping import Array, Float, PyTree, Scalar

from .._jax.platform import rounding
from .linearisation import NEAR, Matrix, linearise
from .objective import Outcome, Point, ResidualFunction
from .search_space import SearchSpace, Vector

Coordinates = Float[Array, " unknowns"]
Linear = tuple[Matrix, Float[np.ndarray, " rows"]]  # A Jacobian and residuals.

_LONGEST_STEP = 2.0  # In the coordinates of the search space.
_FIRST_DAMPING = 1e-3  # As a share of the largest curvature.
_MOST_REJECTIONS = 12
_CLOSE = 3e-3  # A search stops within so many standard errors of the minimum.
_ROUGH = 0.01  # A rough one stops when this share of the residuals is left to gain.
# Reverse mode gives the Jacobian as a matrix, so the solver's state is plain arrays.
_OPTIONS = {"jac": "bwd"}


def levenberg_marquardt(
    residuals: ResidualFunction,
    space: SearchSpace,
    starts: Sequence[Vector],
    limit: int,
    rough: bool,
) -> list[Outcome]:
    """Search from each start, with at most `limit` trial points."""
    count = len(starts)
    searches = [_Search(space, point, rough) for point in residuals(starts, count)]
    for _ in range(limit):
        going = [search for search in searches if search.going]
        if not going:
            break
        trials = residuals([space.theta(search.trial) for search in going], count)
        for search, point in zip(going, trials, strict=True):
            search.advance(point)
    return [search.outcome(limit) for search in searches]


class _Search:
    """The solver's progress from one start.

    Attributes:
        point: the best so far, which lies at the coordinates `x`.
        trial: the coordinates that the solver wants evaluated next.
    """

    def __init__(self, space: SearchSpace, start: Point, rough: bool):
        self.space, self.point, self.rough = space, start, rough
        self.going = self.blocked = False
        if not start.ok:
            return
        self.x = self.trial = space.x(start.theta)
        self.linear, self.rejections = linearise(start, space), 0
        jacobian = self.linear.jacobian * space.slope(start.theta)
        # Optimistix begins with a damping of 1, so the problem is scaled to suit that.
        self.scale = (_FIRST_DAMPING * (np.sum(jacobian**2, 0).max() or 1)) ** -0.5
        self.bounds = space.x(space.lower), space.x(space.upper)
        self.state = None
        self.going = not self._has_arrived()
        if self.going:
            self._step((self.scale * jacobian, self.scale * self.linear.residuals))

    def advance(self, point: Point) -> None:
        """Tell the solver what was found at its trial, and take its next."""
        self.blocked, length = not point.ok, self._step_length()
        if point.loss < self.point.loss:
            linear = linearise(point, self.space)
            jacobian = linear.jacobian * self.space.slope(point.theta)
            if self._step((self.scale * jacobian, self.scale * linear.residuals)):
                self.point, self.linear, self.rejections = point, linear, 0
                self.going = not self._has_arrived()
                return
        self.rejections += 1
        near = self.linear.is_within(NEAR / 10)
        self.going = self.rejections <= _MOST_REJECTIONS and not near
        # More damping may hardly shorten the step, which is then not worth a run.
        while self.going and self._step_length() > 0.5 * length > 0:
            self._reject()

    def outcome(self, limit: int) -> Outcome:
        point = self.point
        if not point.ok:
            return Outcome(point, f"the system cannot be solved there. {point.result}")
        if self._has_arrived() or self.linear.is_minimum():
            return Outcome(point, None)
        if self.going:
            return Outcome(point, f"it was still moving after {limit} iterations.")
        cause = "the runs beyond it fail" if self.blocked else "no step lowers the loss"
        failure = f"it stopped short of a minimum, where {cause}."
        return Outcome(point, failure, self.blocked)

    def _reject(self) -> None:
        """Have the solver drop its trial and damp more, as after an infinite loss."""
        jacobian, residuals = self.linear[:2]
        self._step((jacobian, np.full_like(residuals, np.inf)))

    def _step(self, found: Linear) -> bool:
        """Take one step of the solver, and tell whether it accepted its trial."""
        tried = self.trial
        with jax.enable_x64(True):
            if self.state is None:
                self.state = _first_state(self.bounds, self.x, found)
            x, self.state = _solver_step(self.bounds, self.x, found, self.state)
        self.x, self.trial = np.asarray(x), np.asarray(self.state.y_eval)
        # The solver returns its best point, which is the trial only if it accepts that.
        return np.array_equal(self.x, tried)

    def _step_length(self) -> float:
        return np.abs(self.trial - self.x).max()

    def _has_arrived(self) -> bool:
        errors = _ROUGH * max(self.linear.degrees, 1) ** 0.5 if self.rough else _CLOSE
        return self.linear.is_within(errors, max(1e-9, 10 * rounding()))


class _WithinBounds(optx.AbstractDescent):
    """A descent whose steps are cut to a greatest length, and then to the bounds."""

    descent: optx.AbstractDescent
    bounds: tuple[Vector, Vector]

    def init(self, y: Coordinates, f_info_struct: optx.FunctionInfo) -> PyTree:
        return y, self.descent.init(y, f_info_struct)

    def query(self, y: Coordinates, f_info: optx.FunctionInfo, state: PyTree) -> PyTree:
        return y, self.descent.query(y, f_info, state[1])

    def step(
        self, step_size: Scalar, state: PyTree
    ) -> tuple[Coordinates, optx.RESULTS]:
        y, (step, result) = state[0], self.descent.step(step_size, state[1])
        step = jnp.nan_to_num(step / jnp.maximum(1, abs(step).max() / _LONGEST_STEP))
        lower, upper = self.bounds
        room = jnp.minimum(lower - y, 0), jnp.maximum(upper - y, 0)
        return jnp.clip(step, *room), result


def _solver(bounds: tuple[Vector, Vector]) -> optx.LevenbergMarquardt:
    # Its tolerances are not used: a search ends by the standard errors.
    usual = optx.LevenbergMarquardt(rtol=0, atol=0, linear_solver=lx.QR())
    # The region grows more boldly than by default, as each trial costs a run.
    search = optx.ClassicalTrustRegion(high_cutoff=0.5, high_constant=8.0)
    parts = search, _WithinBounds(usual.descent, bounds)
    return eqx.tree_at(lambda solver: (solver.search, solver.descent), usual, parts)


def _linear_model(y: Coordinates, found: Linear) -> tuple[Array, None]:
    """Return the residuals that were found, with the Jacobian as their derivative."""
    jacobian, residuals = found
    return (y - jax.lax.stop_gradient(y)) @ jacobian.T + residuals, None


@jax.jit
def _first_state(bounds: tuple[Vector, Vector], x: Vector, found: Linear) -> PyTree:
    shape, init = jax.eval_shape(_linear_model, x, found)[0], _solver(bounds).init
    return init(_linear_model, x, found, _OPTIONS, shape, None, frozenset())


@jax.jit
def _solver_step(
    bounds: tuple[Vector, Vector], x: Vector, found: Linear, state: PyTree
) -> tuple[Coordinates, PyTree]:
    step = _solver(bounds).step
    return step(_linear_model, x, found, _OPTIONS, state, frozenset())[:2]
