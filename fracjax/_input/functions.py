"""Calling the user's field, history and region, and explaining misuse."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from .._jax.platform import exact_products
from .arrays import as_inexact, describe, is_scalar, parts_like


def check_signatures(f: Any, history: Any, region: Any, delayed: bool) -> None:
    """Refuse functions that cannot take the arguments that they will be given."""
    if delayed:
        check_signature("f", f, "t, y, y_lag, args", when="With a delay, ")
    else:
        check_signature("f", f, "t, y, args", when="Without a delay, ")
    if callable(history):
        check_signature("history", history, "t")
    if region is not None:
        check_signature("region", region, "t, y, args")


def check_signature(name: str, function: Any, *forms: str, when: str = "") -> None:
    """Refuse a function that takes none of these lists of arguments."""
    calls = " or ".join(f"{name}({arguments})" for arguments in forms)
    remedy = f"{when}{name} must take the arguments {calls}"
    if not callable(function):
        raise TypeError(f"{remedy}, but it is {function!r}. Pass a function.")
    if not any(_takes(function, arguments.split(", ")) for arguments in forms):
        raise TypeError(
            f"{remedy}, but it takes {inspect.signature(function)}. Change it to take "
            "those, used or not."
        )
    # SciPy's odeint and Julia put the time later, and a scalar equation would run so.
    names = list(inspect.signature(function).parameters)
    late = "t" in names[1:] and names[0] in ("y", "u", "x", "state")
    if late and forms[0].startswith("t,"):
        raise TypeError(
            f"{remedy}, but it takes ({', '.join(names)}). Put the time first."
        )


def call_with(function: Callable, t: Any, *rest: Any) -> Any:
    """Call a function that takes the time alone, or the time and `rest`."""
    return function(t) if _takes(function, [t]) else function(t, *rest)


def _takes(function: Callable, arguments: list[Any]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def field_at(f: Callable, t: Any, y: PyTree[Array], lagged: Any, args: Any) -> Any:
    """The vector field, as arrays with the structure and shapes of `y`."""
    try:
        with exact_products():
            value = f(t, y, args) if lagged is None else f(t, y, lagged, args)
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        error.add_note(
            f"This was raised inside f, which is given JAX arrays: y has {describe(y)}"
            f"{_about(args)}. Build the result with jax.numpy or as a list, not by "
            "assigning to elements. Numbers in args arrive as floats: for indices, put "
            "an integer NumPy array there."
        )
        raise
    return shaped_like("The output of f", y, value)


def _about(args: Any) -> str:
    if args is None:
        return ", and args is None, as the System was given none"
    if isinstance(args, Mapping):
        return f", and args is a dict with the keys {list(args)}"
    return ""


def history_at(
    history: Any, t: Any, y0: PyTree[Array], name: str = "history"
) -> PyTree[Array]:
    """The past state, or the like. A single number stands for every component."""
    value = history(t) if callable(history) else history
    if is_scalar(value):
        level = as_inexact(name, value)
        value = jax.tree.map(lambda leaf: jnp.full(leaf.shape, level), y0)
    return shaped_like(name, y0, value)


def region_at(region: Callable, t: Any, y: PyTree[Array], args: Any) -> Bool[Array, ""]:
    """Whether every condition that `region` returns holds."""
    conditions = [jnp.asarray(c) for c in jax.tree.leaves(region(t, y, args))]
    if not conditions or any(condition.dtype != bool for condition in conditions):
        raise TypeError("region must return booleans, as `y >= 0` does.")
    return functools.reduce(jnp.logical_and, map(jnp.all, conditions))


def shaped_like(name: str, state: PyTree[Array], value: Any) -> PyTree[Array]:
    """`value` as arrays with the structure and shapes of `state`.

    A row, a column and a flat vector stand for each other.
    """
    leaves, structure = jax.tree.flatten(state)
    parts = zip(parts_like(name, state, value), leaves, strict=True)
    return jax.tree.unflatten(structure, (_shaped(name, *pair) for pair in parts))


def _shaped(name: str, value: Any, like: Array) -> Array:
    is_vector = len(_long_axes(like)) <= 1
    array = as_inexact(name, _squeezed_entries(value) if is_vector else value)
    if array.shape == like.shape:
        return array
    if is_vector and _long_axes(array) == _long_axes(like):
        return array.reshape(like.shape)
    remedy = "Make the two agree: one value for each component."
    if like.shape == (like.size, 1):
        remedy += " A column and a flat array broadcast to a matrix, so make y0 flat."
    raise ValueError(
        f"{name} has shape {array.shape}, but the state y0 has shape {like.shape}. "
        + remedy
    )


def _long_axes(array: Array) -> list[int]:
    return [length for length in array.shape if length != 1]


def _squeezed_entries(value: Any) -> Any:
    """A list without unit axes: a column's `y[0]` has one, and a constant has none."""
    if type(value) not in (list, tuple):
        return value
    entries = [x.squeeze() if eqx.is_array(x) else _squeezed_entries(x) for x in value]
    return entries[0] if len(entries) == 1 else entries
