"""Telling values that JAX is tracing from those that can be seen."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer, eval_context
from jax.extend.core import get_opaque_trace_state
from jaxtyping import Array, Bool, PyTree

with eval_context():
    _UNTRANSFORMED = get_opaque_trace_state()


def is_transformed() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    return get_opaque_trace_state() != _UNTRANSFORMED


def is_traced(tree: PyTree) -> bool:
    """Whether a transformation is following any array of `tree`."""
    return any(isinstance(leaf, Tracer) for leaf in jax.tree.leaves(tree))


def concrete(x: object) -> np.ndarray | None:
    """The value of `x` if it can be seen now, as it can under a bare `jax.grad`."""
    if isinstance(x, Tracer):
        x = x.to_concrete_value()
    return None if x is None else np.asarray(x)


@jax.custom_batching.custom_vmap
def any_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """One flag for a whole `vmap`, under which `cond` would run both its branches."""
    return flag


@any_in_batch.def_vmap
def _any_in_batch_vmap(
    _size: int, _batched: list[bool], flags: Bool[Array, " members"]
) -> tuple[Bool[Array, ""], bool]:
    return any_in_batch(jnp.any(flags)), False
