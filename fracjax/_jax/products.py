"""A constant matrix times each of a few rows, without leaving the loop's kernel.

XLA compiles a product with one row into the loop, but calls a library for a product of
two matrices. `vmap`, and with it `jacfwd`, would turn the first into the second. So
this is a linear primitive, for which a batch is only more rows.
"""

import dataclasses
import functools
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Inexact

from .kernel import NEEDS_HINT

# So few rows are written out. Later JAX would then judge some loops too large to be one
# kernel.
_UNROLLED = 8 if NEEDS_HINT else 0
_MOST_ROWS = 64  # Beyond this the library is the faster.


@dataclasses.dataclass(frozen=True, eq=False)
class _Constant:
    """A parameter of the primitive, which must have a hash."""

    matrix: Float[np.ndarray, "p q"]


def each_row(
    matrix: Float[np.ndarray, "p q"], x: Inexact[Array, "*rows q"]
) -> Inexact[Array, "*rows p"]:
    """`x @ matrix.T`."""
    lines = x.reshape(-1, x.shape[-1])
    if 0 < len(lines) <= _MOST_ROWS:
        products = _product.bind(lines, by=_Constant(matrix))
    else:
        products = lines @ jnp.asarray(matrix.T, x.dtype)
    return products.reshape(*x.shape[:-1], len(matrix))


def _evaluate(lines: Array, *, by: _Constant) -> Array:
    if lines.shape[1] <= 8:  # So short a sum is best written out.
        columns = jnp.asarray(by.matrix.T, lines.dtype)
        terms = [lines[:, k, None] * column[None] for k, column in enumerate(columns)]
        return functools.reduce(jnp.add, terms)
    # Row times matrix vectorises, where matrix times column is one long chain of
    # additions. Only in float32 under JAX 0.10 is the latter the faster.
    by_column = NEEDS_HINT and lines.dtype == jnp.float32
    constant = jnp.asarray(by.matrix if by_column else by.matrix.T.copy(), lines.dtype)

    def product(line: Array) -> Array:
        return constant @ line if by_column else line @ constant

    if len(lines) <= _UNROLLED:
        return jnp.stack([product(line) for line in lines])
    return lax.map(product, lines)


def _shape(lines: Any, *, by: _Constant) -> Any:
    return lines.update(shape=(lines.shape[0], len(by.matrix)))


def _transpose(cotangent: Any, lines: Any, *, by: _Constant) -> list[Array]:
    return [each_row(by.matrix.T, ad.instantiate_zeros(cotangent))]


def _batch(inputs: Any, axes: Any, *, by: _Constant) -> tuple[Array, int]:
    return each_row(by.matrix, jnp.moveaxis(inputs[0], axes[0], 0)), 0


_product = Primitive("fracjax_product")
_product.def_impl(_evaluate)
_product.def_abstract_eval(_shape)
mlir.register_lowering(_product, mlir.lower_fun(_evaluate, multiple_results=False))
ad.deflinear2(_product, _transpose)
batching.primitive_batchers[_product] = _batch
