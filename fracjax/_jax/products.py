"""A constant matrix times each of a few rows, without leaving the loop's kernel.

XLA compiles a product with one row into the loop, but calls a library for a product of
two matrices. `vmap`, and with it `jacfwd`, would turn the first into the second. So
this is a linear operation, for which a batch is only more rows.
"""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jaxtyping import Array, Float, Inexact

from .operation import Arrays, Axes, LinearOperation, batch_in_front

_MOST_ROWS = 64  # Beyond this the library is the faster.
_SHORT_SUM = 8  # Up to this many terms, a sum is best written out.


def each_row(
    matrix: Float[np.ndarray, "p q"], x: Inexact[Array, "*rows q"]
) -> Inexact[Array, "*rows p"]:
    """`x @ matrix.T`."""
    lines = x.reshape(-1, x.shape[-1])
    if 0 < len(lines) <= _MOST_ROWS:
        (products,) = _Product(matrix)(lines)
    else:
        products = lines @ jnp.asarray(matrix.T, x.dtype)
    return products.reshape(*x.shape[:-1], len(matrix))


@dataclasses.dataclass(frozen=True, eq=False)
class _Product(LinearOperation):
    matrix: Float[np.ndarray, "p q"]

    def evaluate(self, *inputs: Array) -> Arrays:
        return [_multiply(self.matrix, *inputs)]

    def shapes(self, *inputs: ShapedArray) -> list[ShapedArray]:
        (lines,) = inputs
        return [lines.update(shape=(lines.shape[0], len(self.matrix)))]

    def jvp(self, inputs: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        return self(*inputs), self(*tangents)

    def transpose(self, cotangents: Arrays, *inputs: Array) -> Arrays:
        return [each_row(self.matrix.T, *cotangents)]

    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        return [each_row(self.matrix, *batch_in_front(inputs, axes, [0]))], [0]


def _multiply(
    matrix: Float[np.ndarray, "p q"], lines: Inexact[Array, "rows q"]
) -> Inexact[Array, "rows p"]:
    if lines.shape[1] <= _SHORT_SUM:
        columns = jnp.asarray(matrix.T, lines.dtype)
        terms = [lines[:, k, None] * column[None] for k, column in enumerate(columns)]
        return functools.reduce(jnp.add, terms)
    # Row times matrix vectorises, where matrix times column is one long chain of
    # additions.
    constant = jnp.asarray(matrix.T.copy(), lines.dtype)
    return lax.map(lambda line: line @ constant, lines)
