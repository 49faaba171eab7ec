"""Telling values that JAX is tracing from those that can be seen."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Bool


def concrete(x: Any) -> np.ndarray | None:
    """The value of `x` if it can be seen now, as it can under a bare `jax.grad`."""
    if isinstance(x, Tracer):
        x = x.to_concrete_value()
    return None if x is None else np.asarray(x)


@jax.custom_batching.custom_vmap
def any_in_batch(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """One flag for a whole `vmap`, under which `cond` would run both its branches."""
    return flag


@any_in_batch.def_vmap
def _any_in_batch_vmap(_size: int, _batched: list[bool], flags: Array) -> tuple:
    return any_in_batch(jnp.any(flags)), False
