"""Flat states, as the solvers hold them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Inexact, Int, PyTree

# A flat state, or a batch of them with the members last.
State = Inexact[Array, "size *members"]
Lagged = Inexact[Array, "delays size *members"]
Vector = Float[Array, "size *members"]  # Real unknowns: see `to_real`.
Time = Float[Array, ""]
Node = Int[Array, ""]  # A place on the grid, in steps.
Nodes = Int[Array, " nodes"]


def flatten(state: PyTree[Array]) -> Inexact[Array, " size"]:
    """The components of a state, in the order of its leaves."""
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(state)])


def unflatten(like: PyTree[Array], flat: Inexact[Array, "*lead size"]) -> PyTree[Array]:
    """Give the last axis the structure of the state `like`."""
    leaves, structure = jax.tree.flatten(like)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = (
        (part if jnp.iscomplexobj(leaf) else part.real).reshape(
            flat.shape[:-1] + leaf.shape
        )
        for part, leaf in zip(jnp.split(flat, ends[:-1], -1), leaves, strict=True)
    )
    return jax.tree.unflatten(structure, parts)


def leading(x: Array, ndim: int) -> Array:
    """Append unit axes, so that `x` broadcasts along the leading axes of an array."""
    return x.reshape(x.shape + (1,) * (ndim - x.ndim))


def to_real(x: Inexact[Array, "size *members"]) -> Float[Array, "parts *members"]:
    """Real and imaginary parts as unknowns of their own: f need not be analytic."""
    return jnp.concatenate([x.real, x.imag]) if jnp.iscomplexobj(x) else x


def from_real(parts: Float[Array, "parts *members"], like: Array) -> Array:
    """The inverse of `to_real`."""
    return lax.complex(*jnp.split(parts, 2)) if jnp.iscomplexobj(like) else parts
