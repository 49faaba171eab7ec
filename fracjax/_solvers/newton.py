"""Newton's method for the equation of one implicit step.

A step's equation differs little from the last one's, so the inverse of the Jacobian is
handed on and renewed only when the iteration slows. Optimistix has no way to hand it
on, and its overhead alone is 30 times a step of PECE.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from .._input.states import Vector
from . import linear

Residual = Callable[[Vector], Vector]

_SLOW = 0.03  # An update that shrinks by less than this asks for a new Jacobian.
_NOISE = 1e3  # Within this many tolerances, an iteration that stalls has converged.


class Inverter(NamedTuple):
    """A way with linear systems: `apply(prepare(f, x), b)` solves f′(x) δ = b."""

    prepare: Callable[[Residual, Vector], Array]
    apply: Callable[[Array, Vector], Vector]
    solve: Callable[[Residual, Vector], Vector]


def _inverse_jacobian(residual: Residual, x: Vector) -> linear.Matrix:
    jacobian = linear.matrix_of(jax.linearize(residual, x)[1], x)
    # An infinite slope, as of √y at 0, would make every update zero.
    return linear.inverse(
        jnp.where(jnp.isfinite(jacobian), jacobian, linear.identity(x))
    )


DENSE = Inverter(_inverse_jacobian, linear.times, linear.solve)


class _Search(NamedTuple):
    """The best point so far, and the update from it that will be tried next.

    Attributes:
        size: of the update, in tolerances. It is infinite until there is one.
        fresh: whether `prepared` was made at this very point.
        stale: whether to make it again.
    """

    x: Vector
    update: Vector
    size: Float[Array, "*members"]
    damping: Float[Array, "*members"]
    prepared: Array
    fresh: Bool[Array, "*members"]
    stale: Bool[Array, "*members"]
    tries: Int[Array, ""]


def find_root(
    residual: Residual,
    guess: Vector,
    prepared: Array | None,
    *,
    inverter: Inverter,
    weights: Callable[[Vector], Vector],
    most: int | Int[Array, ""],
) -> tuple[Vector, Bool[Array, "*members"], Array]:
    """The root, differentiated implicitly; whether it was found; what to hand on.

    Args:
        residual: the function, which must keep members apart.
        guess: where to start.
        prepared: the result of an earlier search, or None to prepare at `guess`.
        inverter: how to solve with the Jacobian.
        weights: of a point, the inverse of the tolerance in each unknown.
        most: the limit on iterations.
    """

    def iterate(_: Residual, x: Vector) -> tuple[Vector, tuple[Array, Array]]:
        method = _Newton(residual, inverter, weights)
        end = lax.while_loop(
            lambda search: (search.size > 1).any() & (search.tries < most),
            method.advance,
            method.begin(x, prepared),
        )
        return end.x - end.update, (end.size, end.prepared)

    root, (size, handed_on) = lax.custom_root(
        residual, guess, iterate, inverter.solve, has_aux=True
    )
    return root, size <= 1, lax.stop_gradient(handed_on)


class _Newton(NamedTuple):
    residual: Residual
    inverter: Inverter
    weights: Callable[[Vector], Vector]

    def begin(self, x: Vector, prepared: Array | None) -> _Search:
        ones, stale = jnp.ones_like(x[0]), jnp.full(x.shape[1:], prepared is None)
        if prepared is None:
            like = jax.eval_shape(lambda: self.inverter.prepare(self.residual, x))
            prepared = jnp.zeros(like.shape, like.dtype)
        update, fresh = jnp.zeros_like(x), jnp.zeros_like(stale)
        return _Search(
            x, update, ones * jnp.inf, ones, prepared, fresh, stale, jnp.int32(0)
        )

    def advance(self, search: _Search) -> _Search:
        """Try the update. If the next is no smaller, renew the Jacobian or damp."""
        search = lax.cond(search.stale.any(), self.renew, lambda same: same, search)
        active, opening = search.size > 1, jnp.isinf(search.size)
        trial = search.x - search.damping[None] * search.update
        update = self.inverter.apply(search.prepared, self.residual(trial))
        size = (abs(update) * self.weights(search.x)).max(0)
        better = active & (size < search.size)
        stuck = active & ~better & search.fresh
        slow = (size > 1) & (size > _SLOW * search.size)
        size = jnp.where(better, size, search.size)
        size = jnp.where(stuck & (size < _NOISE), 0, size)
        return _Search(
            x=jnp.where(better[None], trial, search.x),
            update=jnp.where(better[None], update, search.update),
            size=jnp.where(stuck & opening, jnp.nan, size),
            damping=jnp.minimum(jnp.where(stuck, 0.5, 2) * search.damping, 1),
            prepared=search.prepared,
            fresh=search.fresh & (opening | ~better),
            stale=jnp.where(better, slow, active & ~search.fresh),
            tries=search.tries + 1,
        )

    def renew(self, search: _Search) -> _Search:
        def choose(new: ArrayLike, old: Array) -> Array:
            return jnp.where(jnp.broadcast_to(search.stale, old.shape), new, old)

        return search._replace(
            prepared=choose(
                self.inverter.prepare(self.residual, search.x), search.prepared
            ),
            update=choose(0, search.update),
            size=choose(jnp.inf, search.size),
            fresh=search.fresh | search.stale,
        )
