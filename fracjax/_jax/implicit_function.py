"""Derivatives of a root, by the implicit function theorem.

Under JAX 0.10 `lax.custom_root` gives every constant of the equation a tangent of zero.
That turns to NaN where the slope in it is infinite, as for t in sqrt(max(t - 2, 0)).
"""

from collections.abc import Callable
from typing import TypeVar

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

Notes = TypeVar("Notes")
Residual = Callable[[Array], Array]
Search = Callable[[Array], tuple[Array, Notes]]


def implicit_root(
    residual: Residual,
    guess: Array,
    search: Search[Notes],
    solve: Callable[[Residual, Array], Array],
) -> tuple[Array, Notes]:
    """`search(guess)`: a root, which moves so that `residual` stays zero, and notes.

    `solve(linear_map, b)` inverts a linear map. The notes have no derivative.
    """

    def correction(x: Array, error: Array) -> Array:
        return -solve(jax.linearize(residual, x)[1], error)

    return _root(
        eqx.filter_closure_convert(residual, guess),
        guess,
        eqx.filter_closure_convert(search, guess),
        eqx.filter_closure_convert(correction, guess, guess),
    )


@eqx.filter_custom_jvp
def _root(
    residual: Residual,
    guess: Array,
    search: Search[Notes],
    correction: Callable[[Array, Array], Array],
) -> tuple[Array, Notes]:
    # The search stays differentiable: a Hessian through a scan loses the rule below.
    return search(guess)


@_root.def_jvp
def _root_jvp(primals: PyTree, tangents: PyTree) -> tuple[PyTree, PyTree]:
    (residual, *_, correction), (root, notes) = primals, _root(*primals)
    _, error = eqx.filter_jvp(lambda f: f(root), (residual,), (tangents[0],))
    slope = None if error is None else correction(root, error)
    return (root, notes), (slope, jax.tree.map(lambda _: None, notes))
