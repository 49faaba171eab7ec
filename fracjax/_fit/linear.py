"""The least-squares problem, linearised at a point."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from .._jax.platform import rounding
from .box import Box, Vector
from .objective import Point

Matrix = Float[np.ndarray, "rows unknowns"]


class Directions(NamedTuple):
    """The singular values of a Jacobian whose columns are scaled to length 1.

    Attributes:
        axes: one row for each value, in the scaled unknowns.
        lengths: those of the columns, or 1 where a column is zero.
    """

    values: Float[np.ndarray, " directions"]
    axes: Float[np.ndarray, "directions unknowns"]
    lengths: Vector

    @property
    def seen(self) -> Bool[np.ndarray, " directions"]:
        """Which directions change the predictions by more than rounding does."""
        return self.values > 0.3 * np.sqrt(rounding())

    def inverse(self) -> Float[np.ndarray, "unknowns unknowns"]:
        """The pseudo-inverse of JᵀJ."""
        half = (self.axes / self.lengths)[self.seen] / self.values[self.seen, None]
        return half.T @ half


def directions(matrix: Matrix) -> Directions:
    lengths = np.linalg.norm(matrix, axis=0)
    lengths = np.where(lengths > 0, lengths, 1)
    _, values, axes = np.linalg.svd(matrix / lengths, full_matrices=False)
    return Directions(values, axes, lengths)


class Reduced(NamedTuple):
    """The same problem in as many rows as it has unknowns, and one more.

    Attributes:
        matrix: with zero columns for the unknowns that a bound holds.
        degrees: the degrees of freedom of the residuals.
    """

    matrix: Matrix
    residuals: Float[np.ndarray, " rows"]
    degrees: int

    def inverse(self) -> Float[np.ndarray, "unknowns unknowns"]:
        return directions(self.matrix).inverse()

    def newton_step(self) -> Vector:
        """The step to the minimum of the linearised problem."""
        gradient = self.matrix.T @ self.residuals
        return -self.inverse() @ gradient

    def noise(self) -> float:
        return float(np.linalg.norm(self.residuals) / np.sqrt(max(self.degrees, 1)))

    def offset(self) -> float:
        """How far away that minimum is, in standard errors."""
        distance = np.linalg.norm(self.matrix @ self.newton_step())
        return float(distance / self.noise()) if distance else 0.0

    def stderr(self) -> Vector:
        """The standard errors, if the residuals were independent."""
        return self.noise() * np.sqrt(np.diag(self.inverse()))


def triangle_of(matrix: Matrix) -> Matrix:
    """R of the QR factorisation."""
    return np.asarray(np.linalg.qr(matrix, "r"))


def reduce(point: Point, box: Box) -> Reduced:
    size = len(point.theta)
    triangle = triangle_of(np.column_stack([point.slopes, point.residuals]))
    triangle = np.pad(triangle, [(0, size + 1 - len(triangle)), (0, 0)])
    matrix, residuals = triangle[:, :-1], triangle[:, -1]
    gradient, (lowest, highest) = matrix.T @ residuals, box.sides(point.theta)
    held = lowest & (gradient >= 0) | highest & (gradient <= 0)
    return Reduced(matrix * ~held, residuals, len(point.residuals) - size)
