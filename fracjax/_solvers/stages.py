"""Newton's linear systems for a collocation step with many components.

With s stages of n components the matrix I − J·A has s·n rows, and factorising it costs
s³ times as much as one of n. So GMRES solves it, preconditioned by the same matrix
with A = L·U cut down to L. That is exact for slow components, leaves only the unit
triangle U for stiff ones, and allows each component its own order.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import lu_factor, lu_solve
from jax.scipy.sparse.linalg import gmres
from jaxtyping import Array, Float, PyTree

from .._input.states import Vector
from . import linear
from .newton import Inverter, Residual

Weights = Float[Array, "nodes nodes #size"]
Linear = Callable[[Vector], Vector]

_RESTART = 30


def krylov_inverter(
    residual: Residual, jacobian: linear.Matrix, weights: Weights
) -> Inverter:
    """For the stage equations `residual`, whose field has about this Jacobian."""
    precondition = _preconditioner(*lax.stop_gradient((jacobian, weights)))
    precise = float(jnp.finfo(jacobian.dtype).eps) ** 0.75

    def apply(x: Vector, b: Vector) -> Vector:
        return _iterate(precondition, 1e-4, 2, jax.linearize(residual, x)[1], b)

    def solve(matrix: Linear, b: Vector) -> Vector:
        _, transposed = jax.vjp(precondition, jnp.zeros_like(b))
        forward = functools.partial(_iterate, precondition, precise, 10)
        backward = functools.partial(_iterate, lambda x: transposed(x)[0], precise, 10)
        return lax.custom_linear_solve(matrix, b, forward, backward)

    return Inverter(lambda _, x: x, apply, solve)


def _iterate(
    precondition: Linear, tolerance: float, rounds: int, matrix: Linear, b: Vector
) -> Vector:
    start = precondition(b)
    # GMRES takes a vector below machine precision for zero.
    scale = jnp.maximum(abs(start).max(), jnp.finfo(b.dtype).tiny)
    solution, _ = gmres(
        lambda x: precondition(matrix(x)),
        start / scale,
        tol=tolerance,
        restart=_RESTART,
        maxiter=rounds,
        solve_method="incremental",
    )
    return scale * solution


def _preconditioner(jacobian: linear.Matrix, weights: Weights) -> Linear:
    lower = _lower_factor(weights)
    diagonal = jnp.diagonal(lower).T
    blocks = jnp.eye(len(jacobian))[None] - jacobian[None] * diagonal[:, None]
    factors = lax.map(lu_factor, blocks)

    def substitute(sums: Array, stage: PyTree[Array]) -> tuple[Array, Vector]:
        i, factor, column, b = stage
        earlier = sums[i] / column[i]
        x = lu_solve(factor, b + earlier) - earlier
        return sums + column * x[None], x

    def precondition(flat: Vector) -> Vector:
        b = flat.reshape(len(lower), -1)
        stages = jnp.arange(len(b)), factors, jnp.swapaxes(lower, 0, 1), b
        return lax.scan(substitute, jnp.zeros_like(b), stages)[1].ravel()

    return precondition


def _lower_factor(matrix: Weights) -> Weights:
    """L in Crout's factorisation, where U has a unit diagonal."""
    columns = []
    for k in range(len(matrix)):
        columns.append(matrix[:, k])
        matrix -= matrix[:, k, None] * (matrix[k] / matrix[k, k][None])[None]
    return jnp.stack(columns, 1)
