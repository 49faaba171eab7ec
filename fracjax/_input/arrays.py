"""Turning what users pass into arrays and PyTrees of one precision."""

import enum
import functools
import inspect
import numbers
import textwrap
from collections.abc import Callable, Mapping
from typing import cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, PyTree

from .._jax.tracers import is_traced


def as_inexact(name: str, value: PyTree) -> Inexact[Array, "..."]:
    """A real or complex array in JAX's current precision.

    Plain values stay concrete under `jit`, so that they can still be inspected.
    """
    traced = is_traced(value)
    try:
        array = jnp.asarray(value) if traced else with_nan_for_gaps(value)
        if not (jnp.issubdtype(array.dtype, jnp.number) or array.dtype.kind in "bM"):
            raise TypeError(f"its type is {array.dtype}")
    except (TypeError, ValueError) as error:
        shown = textwrap.shorten(repr(value), 200)
        raise TypeError(
            f"{name} must be a number or an array of numbers, but is {shown}."
        ) from error
    # NumPy counts a duration as an integer, in whatever unit it happens to have.
    if array.dtype.kind in "mM":
        raise TypeError(
            f"{name} must be a number, but is a date or a duration. Count in your unit "
            "of time, as in (dates - dates[0]) / np.timedelta64(1, 's')."
        )
    dtype = jnp.result_type(complex if array.dtype.kind == "c" else float)
    if isinstance(value, jax.Array) and value.dtype == dtype and not value.weak_type:
        return value
    if traced:
        return jnp.asarray(array, dtype)
    with jax.ensure_compile_time_eval():
        # `jnp.asarray` would compile a program for each new shape.
        return jax.device_put(array.astype(dtype))


def with_nan_for_gaps(value: PyTree) -> np.ndarray:
    """A NumPy array, with NaN where NumPy's masks or pandas mark a gap."""
    if isinstance(value, np.ma.MaskedArray):
        return (value * 1.0).filled(np.nan)
    array = np.asarray(value)
    if array.dtype == object and hasattr(value, "notna"):  # pandas has its own NA.
        return np.where(value.notna(), array, np.nan).astype(float)
    return array


def as_real(name: str, value: PyTree) -> Float[Array, "..."]:
    """As `as_inexact`, for a quantity that cannot be complex."""
    array = as_inexact(name, value)
    if jnp.iscomplexobj(array):
        raise TypeError(f"{name} must be real, but is complex. Pass its real part.")
    return array


def as_state(name: str, value: PyTree) -> PyTree[Array]:
    """A PyTree of arrays, in which a list or tuple of numbers is one vector."""
    return jax.tree.map(lambda x: as_inexact(name, x), value, is_leaf=_is_written_array)


def as_args(args: PyTree) -> PyTree:
    """Make the numbers in `args` array leaves, and keep flags, text and functions.

    Integer arrays stay integer, since they may be indices.
    """
    if hasattr(args, "to_dict") and all(isinstance(key, str) for key in dict(args)):
        args = dict(args)  # A pandas Series or DataFrame with labels.
    if isinstance(args, Mapping):
        args = {key: as_function(value) for key, value in args.items()}
    return jax.tree.map(
        _as_arg, args, is_leaf=lambda x: isinstance(x, list) and _is_written_array(x)
    )


def _as_arg(leaf: PyTree) -> PyTree:
    if isinstance(leaf, bool | str | enum.Enum) or callable(leaf):
        return leaf
    if eqx.is_array(leaf) and not eqx.is_inexact_array(leaf):
        one_integer = leaf.ndim == 0 and jnp.issubdtype(leaf.dtype, jnp.integer)
        return as_inexact("args", leaf) if one_integer else leaf
    if hasattr(leaf, "__array__") or isinstance(leaf, numbers.Number | list):
        return as_inexact("args", leaf)
    # Its numbers would be compiled in as constants, and later changes to them ignored.
    raise TypeError(
        f"args holds a {type(leaf).__name__}, which JAX cannot look into. Use a dict, "
        "a NamedTuple or an equinox.Module of numbers and arrays."
    )


def as_function[T](value: T) -> T:
    """Make a bare function a PyTree without leaves, so that it can pass `jax.jit`."""
    if not (callable(value) and jax.tree_util.all_leaves([value])):
        return value
    function: Callable[..., object] = value
    if inspect.ismethod(value) or inspect.isfunction(type(value).__call__):
        # An object need not have a hash, and may equal one that computes other values.
        function = functools.partial(function)
    return cast(T, jax.tree_util.Partial(function))


def parts_like(name: str, state: PyTree[Array], value: PyTree) -> list[PyTree]:
    """Split `value` into one part for each array of `state`."""
    structure = jax.tree.structure(state)
    if isinstance(state, list | tuple) and type(value) in (list, tuple):
        structure, value = jax.tree.structure(list(state)), list(value)
    try:
        return structure.flatten_up_to(value)
    except ValueError as error:
        raise ValueError(
            f"{name} must have the structure of y0, {describe(state)}, but is "
            f"{describe(value)}."
        ) from error


def describe(tree: PyTree) -> str:
    """The structure and shapes of a PyTree, for a message."""
    return str(jax.tree.map(lambda x: f"shape {np.shape(x)}", tree)).replace("'", "")


def is_scalar(value: object) -> bool:
    return isinstance(value, numbers.Number) or getattr(value, "shape", None) == ()


def _is_written_array(value: object) -> bool:
    """Whether `value` is an array written out as nested lists or tuples of numbers."""
    return _written_shape(value) is not None


def _written_shape(value: PyTree) -> tuple[int, ...] | None:
    if is_scalar(value):
        return ()
    if type(value) not in (list, tuple):
        return None
    shapes = {_written_shape(item) for item in value}
    inner = shapes.pop() if len(shapes) == 1 else None
    return None if inner is None else (len(value), *inner)
