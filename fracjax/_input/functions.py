"""Calling users' functions, and explaining what is wrong with them."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from .._jax.platform import exact_products
from .arrays import as_inexact, describe, is_scalar, parts_like
from .states import Time

Function = Callable[..., PyTree]
# A state, or a function of time that gives one.
History = PyTree[Array] | Function


def check_signatures(f: object, history: object, region: object, delayed: bool) -> None:
    """Refuse functions that cannot take the arguments that they will be given."""
    if delayed:
        check_signature("f", f, "t, y, y_lag, args", when="With a delay, ")
    else:
        check_signature("f", f, "t, y, args", when="Without a delay, ")
    if callable(history):
        check_signature("history", history, "t")
    if region is not None:
        check_signature("region", region, "t, y, args")


def check_signature(name: str, function: object, *forms: str, when: str = "") -> None:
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


def call_with(function: Function, t: Time, *rest: PyTree) -> PyTree:
    """Call a function that takes the time alone, or the time and `rest`."""
    return function(t) if _takes(function, [t]) else function(t, *rest)


def _takes(function: Function, arguments: Sequence[object]) -> bool:
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        return False
    return True


def field_at(
    f: Function, t: Time, y: PyTree[Array], lagged: PyTree[Array] | None, args: PyTree
) -> PyTree[Array]:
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


def _about(args: PyTree) -> str:
    if args is None:
        return ", and args is None, as the System was given none"
    if isinstance(args, Mapping):
        return f", and args is a dict with the keys {list(args)}"
    return ""


def history_at(
    history: History, t: Time | None, y0: PyTree[Array], name: str = "history"
) -> PyTree[Array]:
    """The state that `history` gives at `t`. One number stands for every component."""
    value = history(t) if callable(history) else history
    if is_scalar(value):
        level = as_inexact(name, value)
        value = jax.tree.map(lambda leaf: jnp.full(leaf.shape, level), y0)
    return shaped_like(name, y0, value)


def region_at(
    region: Function, t: Time, y: PyTree[Array], args: PyTree
) -> Bool[Array, ""]:
    """Whether every condition that `region` returns holds."""
    conditions = [jnp.asarray(c) for c in jax.tree.leaves(region(t, y, args))]
    if not conditions or any(condition.dtype != bool for condition in conditions):
        raise TypeError("region must return booleans, as `y >= 0` does.")
    return functools.reduce(jnp.logical_and, map(jnp.all, conditions))


def shaped_like(name: str, state: PyTree[Array], value: PyTree) -> PyTree[Array]:
    """`value` as arrays with the structure and shapes of `state`.

    A row, a column and a flat vector stand for each other.
    """
    leaves, structure = jax.tree.flatten(state)
    parts = zip(parts_like(name, state, value), leaves, strict=True)
    return jax.tree.unflatten(structure, (_shaped(name, *pair) for pair in parts))


def _shaped(name: str, value: PyTree, like: Array) -> Array:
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


def _squeezed_entries(value: PyTree) -> PyTree:
    """A list without unit axes: a column's `y[0]` has one, and a constant has none."""
    if type(value) not in (list, tuple):
        return value
    entries = [x.squeeze() if eqx.is_array(x) else _squeezed_entries(x) for x in value]
    return entries[0] if len(entries) == 1 else entries


@contextlib.contextmanager
def explained(subject: str) -> Iterator[None]:
    """Say what to change in a user's function that JAX cannot trace."""
    try:
        yield
    except jax.errors.TracerArrayConversionError as error:
        raise TypeError(
            f"{subject} compiled, so NumPy cannot be handed t, y or args. Use "
            "jax.numpy in its place: jnp.sin, jnp.array and so on."
        ) from error
    except jax.errors.ConcretizationTypeError as error:
        raise TypeError(
            f"{subject} compiled, so Python's `if`, `max`, `float` and `math` cannot "
            "read t, y or args. Use jnp.where, jnp.maximum, jnp.sin and so on."
        ) from error
    except ValueError as error:
        if not isinstance(error.__cause__, jax.errors.ConcretizationTypeError):
            raise
        raise TypeError(
            f"{subject} compiled, so t, y or args cannot be stored in a NumPy array. "
            "Return a list of the components, as in [y[1], -y[0]]."
        ) from error
