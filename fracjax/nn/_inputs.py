"""What users pass to models and to training: data, counts and keys."""

import textwrap

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from .._input.arrays import as_inexact, describe, is_scalar


def read_data(name: str, data: PyTree) -> PyTree[Array]:
    """A PyTree of arrays, in which a list of numbers is one array."""
    data = jax.tree.map(lambda x: _as_array(name, x), data, is_leaf=_is_list_of_numbers)
    lengths = {leaf.shape[:1] for leaf in jax.tree.leaves(data)}
    if len(lengths) != 1 or lengths & {(), (0,)}:
        raise ValueError(
            f"{name} must hold arrays with one shared leading axis of samples, but is "
            f"{outline(data)}. Give every array one row for each sample, and at least "
            "one row. Join a list of arrays with np.stack."
        )
    return data


def outline(data: PyTree) -> str:
    """The shapes in the data, kept short where it is a long list of arrays."""
    return textwrap.shorten(describe(data), 120)


def sample_count(data: PyTree[Array]) -> int:
    """The length of the leading axis that the arrays share."""
    return len(jax.tree.leaves(data)[0])


def read_key(key: PRNGKeyArray) -> PRNGKeyArray:
    """Refuse a seed in place of a key, which is the usual slip."""
    if not eqx.is_array(key) or (
        key.ndim == 0 and jnp.issubdtype(key.dtype, np.number)
    ):
        raise TypeError(
            f"key must be a JAX key, but is {key!r}. Use jax.random.key(0)."
        )
    return key


def _as_array(name: str, leaf: PyTree) -> Array:
    # Whole numbers stay whole, since they may be labels or indices.
    whole = eqx.is_array(leaf) and np.dtype(leaf.dtype).kind in "biu"
    if whole and not np.ma.is_masked(leaf):
        array = jnp.asarray(leaf)
        # Without float64, JAX cuts integers to 32 bits and says nothing.
        if array.dtype == leaf.dtype or np.array_equal(array, leaf):
            return array
    return as_inexact(name, leaf)


def _is_list_of_numbers(node: PyTree) -> bool:
    return isinstance(node, list) and all(map(is_scalar, jax.tree.leaves(node)))
