"""Dense linear algebra for Newton's method, with a batch on the last axis."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from .._input.states import Vector, leading
from .._jax.platform import full_precision, on_cpu
from .._jax.rows import rows

Matrix = Float[Array, "size size *members"]

# Up to this size, plain array operations beat a call of LAPACK, and they let the
# whole loop compile into one kernel.
SMALL = 24


def matrix_of(linear: Callable[[Vector], Vector], like: Vector) -> Matrix:
    """The matrix of a linear map that keeps members apart."""
    if on_cpu() and like.ndim == 1 and len(like) <= SMALL:
        # Mapped at once, a field's `A @ y` is a library call, which ends the kernel.
        return lax.map(linear, identity(like)).T
    return jax.vmap(linear, 1, 1)(identity(like))


def identity(like: Vector) -> Matrix:
    unit = leading(jnp.eye(len(like), dtype=like.dtype), like.ndim + 1)
    return jnp.broadcast_to(unit, (len(like), *like.shape))


def times(matrix: Matrix, x: Vector) -> Vector:
    if len(x) > SMALL:
        return jnp.einsum("ij...,j...->i...", matrix, x, precision=full_precision())
    return (matrix * x[None]).sum(1)


def inverse(matrix: Matrix) -> Matrix:
    """The inverse, which is not finite if there is none."""
    size = len(matrix)
    if size > SMALL:
        stacked = jnp.linalg.inv(jnp.moveaxis(matrix, (0, 1), (-2, -1)))
        return jnp.moveaxis(stacked, (-2, -1), (0, 1))
    augmented = jnp.concatenate([matrix, identity(matrix[0])], 1)
    return lax.fori_loop(0, size, _eliminate, augmented)[:, size:]


def solve(linear: Callable[[Vector], Vector], b: Vector) -> Vector:
    """Solve `linear(x) = b`. Reverse mode forms the matrix again, and stores none."""

    def dense(linear: Callable[[Vector], Vector], b: Vector) -> Vector:
        return times(inverse(matrix_of(linear, b)), b)

    return lax.custom_linear_solve(linear, b, dense, dense)


def _eliminate(k: Array, augmented: Array) -> Array:
    """One column of Gauss-Jordan elimination. Masks pivot each member by itself."""
    row = leading(jnp.arange(len(augmented), dtype=k.dtype), augmented.ndim)
    column = lax.dynamic_slice_in_dim(augmented, k, 1, 1, allow_negative_indices=False)
    sizes = jnp.where(row >= k, abs(column), -1)
    largest = jnp.where(sizes == sizes.max(0, keepdims=True), row, len(row))
    is_pivot = row == largest.min(0, keepdims=True)
    pivot_row = jnp.where(is_pivot, augmented, 0).sum(0, keepdims=True)
    pivot_row /= lax.dynamic_slice_in_dim(pivot_row, k, 1, 1)
    swapped = jnp.where(is_pivot, rows(augmented, k, 1), augmented)
    factors = jnp.where(is_pivot, rows(column, k, 1), column)
    return jnp.where(row == k, pivot_row, swapped - factors * pivot_row)
