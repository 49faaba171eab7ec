"""Calling the user's field, history and region, and explaining misuse."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from ._trees import as_inexact, is_scalar, parts_like


def check_signatures(f: Any, history: Any, region: Any, delayed: bool) -> None:
    """Refuse functions that cannot take the arguments that they will be given."""
    if delayed:
        _check_signature("f", f, "t, y, y_lag, args", "With a delay")
    else:
        _check_signature("f", f, "t, y, args", "Without a delay")
    if callable(history):
        _check_signature("history", history, "t", "As a function")
    if region is not None:
        _check_signature("region", region, "t, y, args", "As a function")


def _check_signature(name: str, function: Any, arguments: str, when: str) -> None:
    remedy = f"{when}, {name} must take the arguments {name}({arguments})"
    if not callable(function):
        raise TypeError(f"{remedy}, but it is {function!r}. Pass a function.")
    signature = inspect.signature(function)
    try:
        signature.bind(*arguments.split(", "))
    except TypeError:
        raise TypeError(
            f"{remedy}, but it takes {signature}. Change it to take those, used or not."
        ) from None


def field_at(f: Callable, t: Any, y: PyTree[Array], lagged: Any, args: Any) -> Any:
    """The vector field, as arrays with the structure and shapes of `y`."""
    try:
        value = f(t, y, args) if lagged is None else f(t, y, lagged, args)
    except (TypeError, ValueError, IndexError) as error:
        error.add_note(
            "This was raised inside f, which is given JAX arrays. Build its result "
            "with jax.numpy or as a list, not by assigning to elements. Numbers in "
            "args arrive as floats: for indices, put an integer NumPy array there."
        )
        raise
    return _shaped_like("The output of f", y, value)


def history_at(history: Any, t: Any, y0: PyTree[Array]) -> PyTree[Array]:
    """The past state. A single number stands for every component."""
    value = history(t) if callable(history) else history
    if is_scalar(value):
        level = as_inexact("history", value)
        value = jax.tree.map(lambda leaf: jnp.full(leaf.shape, level), y0)
    return _shaped_like("history", y0, value)


def region_at(region: Callable, t: Any, y: PyTree[Array], args: Any) -> Bool[Array, ""]:
    """Whether every condition that `region` returns holds."""
    conditions = [jnp.asarray(c) for c in jax.tree.leaves(region(t, y, args))]
    if not conditions or any(condition.dtype != bool for condition in conditions):
        raise TypeError("region must return booleans, as `y >= 0` does.")
    return functools.reduce(jnp.logical_and, map(jnp.all, conditions))


def _shaped_like(name: str, state: PyTree[Array], value: Any) -> PyTree[Array]:
    leaves, structure = jax.tree.flatten(state)
    parts = [as_inexact(name, part) for part in parts_like(name, state, value)]
    for part, leaf in zip(parts, leaves, strict=True):
        if part.shape != leaf.shape:
            raise ValueError(
                f"{name} has shape {part.shape}, but the state y0 has shape "
                f"{leaf.shape}. Make the two agree: one value for each component."
            )
    return jax.tree.unflatten(structure, parts)


def probe(
    f: Callable, y0: PyTree[Array], args: Any, delay: Any, history: Any, region: Any
) -> PyTree[Array]:
    """Check the functions' outputs, and make `y0` complex wherever they are."""
    leaves, structure = jax.tree.flatten((f, y0, args, delay, history, region))
    shapes = tuple(
        jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if eqx.is_array(leaf) else leaf
        for leaf in leaves
    )
    dtypes = _state_dtypes(structure, shapes, jnp.result_type(float))
    with jax.ensure_compile_time_eval():
        return jax.tree.map(lambda y, t: y if y.dtype == t else y.astype(t), y0, dtypes)


@functools.lru_cache(maxsize=256)
def _state_dtypes(structure: Any, shapes: tuple[Any, ...], real: Any) -> Any:
    f, y0, *rest = jax.tree.unflatten(structure, shapes)
    try:
        y = eqx.filter_eval_shape(
            _promoted, jax.ShapeDtypeStruct((), real), f, y0, *rest
        )
    except jax.errors.TracerArrayConversionError as error:
        raise TypeError(
            "The system's functions are compiled, so they cannot hand t, y or args to "
            "NumPy. Use jax.numpy in its place: jnp.sin, jnp.array and so on."
        ) from error
    except jax.errors.ConcretizationTypeError as error:
        raise TypeError(
            "The system's functions are compiled, so Python's `if`, `max`, `float` and "
            "`math` cannot read t, y or args. Use jnp.where, jnp.maximum, jnp.sin and "
            "so on."
        ) from error
    promoted = jax.tree.map(lambda a, b: a.dtype != b.dtype, y0, y)
    if any(jax.tree.leaves(promoted)):  # One complex part can make another complex.
        leaves, structure = jax.tree.flatten((f, y, *rest))
        return _state_dtypes(structure, tuple(leaves), real)
    return jax.tree.map(lambda leaf: leaf.dtype, y)


def _promoted(
    t: Any, f: Callable, y: Any, args: Any, delay: Any, history: Any, region: Any
) -> PyTree[Array]:
    if history is not None:
        y = jax.tree.map(jnp.add, y, history_at(history, t, y))
    if region is not None:
        region_at(region, t, y, args)
    lagged = None
    if delay is not None:
        lagged = jax.tree.map(lambda x: jnp.broadcast_to(x, delay.shape + x.shape), y)
    return jax.tree.map(jnp.add, y, field_at(f, t, y, lagged, args))
