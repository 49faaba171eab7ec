"""The least-squares problem, linearised at a point."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._jax.platform import rounding
from .objective import Point
from .search_space import SearchSpace, Vector

Matrix = Float[np.ndarray, "rows unknowns"]
Square = Float[np.ndarray, "unknowns unknowns"]

# A search that can go no further counts as converged within so many standard errors.
NEAR = 0.3


class Directions(NamedTuple):
    """The singular values of a Jacobian whose columns are scaled to length 1.

    Attributes:
        axes: one row for each value, in the scaled unknowns.
        lengths: the length of each column, or 1 where a column is zero.
    """

    values: Float[np.ndarray, " directions"]
    axes: Float[np.ndarray, "directions unknowns"]
    lengths: Vector

    @property
    def seen(self) -> Bool[np.ndarray, " directions"]:
        """Which directions change the predictions by more than rounding does."""
        return self.values > 0.3 * np.sqrt(rounding())

    def inverse(self) -> Square:
        """Return the pseudo-inverse of JᵀJ."""
        half = (self.axes / self.lengths)[self.seen] / self.values[self.seen, None]
        return half.T @ half


class Linearisation(NamedTuple):
    """The linear problem, reduced by QR to one more row than it has unknowns.

    Attributes:
        jacobian: with zero columns for the unknowns that a bound holds.
        degrees: the degrees of freedom of the residuals.
        size: what a change of each unknown is relative to.
    """

    jacobian: Matrix
    residuals: Float[np.ndarray, " rows"]
    degrees: int
    size: Vector

    def inverse(self) -> Square:
        """Return the pseudo-inverse of JᵀJ."""
        return directions(self.jacobian).inverse()

    def newton_step(self) -> Vector:
        """Return the step to the minimum of the linear problem."""
        return -self.inverse() @ (self.jacobian.T @ self.residuals)

    def noise(self) -> float:
        """Return the standard deviation of a residual."""
        return float(np.linalg.norm(self.residuals) / np.sqrt(max(self.degrees, 1)))

    def stderr(self) -> Vector:
        """Return the standard errors, as if the residuals were independent."""
        return self.noise() * np.sqrt(np.diag(self.inverse()))

    def is_within(self, errors: float, share: float = 0) -> bool:
        """Tell whether the minimum is within so many standard `errors`.

        Exact data have no errors, so a step of a small `share` of each unknown counts.
        """
        step = self.newton_step()
        distance = np.linalg.norm(self.jacobian @ step)
        is_tiny = np.all(abs(step) <= share * self.size)
        return bool(distance <= errors * self.noise() or is_tiny)

    def is_minimum(self) -> bool:
        """Tell whether a search that can go no further has come close enough."""
        return self.is_within(NEAR, max(1e-5, 1e3 * rounding()))


def linearise(point: Point, space: SearchSpace) -> Linearisation:
    """Return the linear problem at a point that has a Jacobian."""
    count = len(point.theta)
    triangle = triangle_of(np.column_stack([point.sensitivities, point.residuals]))
    triangle = np.pad(triangle, [(0, count + 1 - len(triangle)), (0, 0)])
    jacobian, residuals = triangle[:, :-1], triangle[:, -1]
    gradient, (lowest, highest) = jacobian.T @ residuals, space.sides(point.theta)
    held = lowest & (gradient >= 0) | highest & (gradient <= 0)
    degrees = len(point.residuals) - count
    return Linearisation(jacobian * ~held, residuals, degrees, space.size(point.theta))


def directions(matrix: Matrix) -> Directions:
    lengths = np.linalg.norm(matrix, axis=0)
    lengths = np.where(lengths > 0, lengths, 1)
    _, values, axes = np.linalg.svd(matrix / lengths, full_matrices=False)
    return Directions(values, axes, lengths)


def triangle_of(matrix: Matrix) -> Matrix:
    """Return R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, "r"))
