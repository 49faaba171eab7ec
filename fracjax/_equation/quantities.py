"""Naming the quantities of a system: "order", "y0[0]", "a1", "B[1,1]"."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from operator import attrgetter, itemgetter

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .._input.arrays import as_inexact, is_scalar
from .._input.checks import Numeric
from .._jax.tracers import is_traced
from .orders import form_of

Fields = dict[str, PyTree]

_NAME = re.compile(r"\s*([^\[\]]+?)\s*((?:\[[^\[\]]+\])*)\s*")


def assign(fields: Fields, name: str, value: PyTree) -> Fields:
    """The arguments of a `System`, with the quantity `name` set to `value`."""
    root, old, keys = _locate(fields, name)
    return fields | {root: _set(name, old, keys, value)}


def value_of(fields: Fields, name: str) -> PyTree:
    """The quantity `name`, in the shape that `assign` takes."""
    _, node, keys = _locate(fields, name)
    while keys and not eqx.is_array(node):
        node, keys = _selector(name, node, keys[0])(node), keys[1:]
    return np.asarray(node)[_element(name, node, keys)] if keys else node


def _locate(fields: Fields, name: str) -> tuple[str, PyTree, list[str]]:
    """The field that `name` lies in, that field's value, and the keys within it."""
    root, *keys = path_to(fields, name)
    old = fields[root]
    if root == "order" and keys and fields["left_side"].orders_by_component:
        old = old if form_of(old) else _spread(old, fields["y0"])
    if root == "dy0" and keys:
        old = _spread(as_inexact(name, 0) if old is None else old, fields["y0"])
    if root in ("order", "y0", "dy0", "delay") and keys == ["0"] and is_scalar(old):
        keys = []  # A single component or delay is its own first element.
    return root, old, keys


def path_to(fields: Fields, name: str) -> list[str]:
    """The field that `name` lies in, followed by the keys that lead to it."""
    entries, aliases = _entries(fields["args"]), dict(fields["aliases"] or ())
    if name in entries and name not in fields:
        return ["args", name]
    stem, bracket, index = str(name).partition("[")
    match = _NAME.fullmatch(
        aliases.get(name, aliases.get(stem, stem) + bracket + index)
    )
    root = match[1] if match else None
    keys = re.findall(r"[^\[\],'\"\s]+", match[2]) if match else []
    if root in fields and root in entries:
        raise ValueError(
            f"{root!r} names both a field of the system and an entry of args. Rename "
            f"the entry, or reach it as 'args[{root}]'."
        )
    if root in fields:
        return [root, *_numbered(fields, root, keys)]
    if root in entries:
        return ["args", root, *keys]
    delay = ["delay"] if fields["delay"] is not None else []
    known = ["order", "order[i]", "y0", "y0[i]", *delay, *entries, *aliases]
    raise ValueError(
        f"Unknown name {name!r}. Use one of: {', '.join(map(repr, known))}."
    )


def _numbered(fields: Fields, root: str, keys: list[str]) -> list[str]:
    """The keys, with an index for a component's name, as in "y0[x]"."""
    names, flat = fields["names"] or (), getattr(fields["y0"], "ndim", None) in (0, 1)
    if (
        root not in ("y0", "dy0", "order")
        or not fields["left_side"].orders_by_component
    ):
        return keys
    if flat and keys and keys[0] in names and not keys[0].isdigit():
        return [str(names.index(keys[0])), *keys[1:]]
    return keys


def _entries(node: PyTree) -> list[str]:
    if isinstance(node, Mapping):
        return list(node)
    if dataclasses.is_dataclass(node):
        return [field.name for field in dataclasses.fields(node)]
    return list(getattr(node, "_fields", ()))


def _spread(order: PyTree, y0: PyTree) -> PyTree:
    """One value for each component."""
    if eqx.is_array(order) and order.ndim == 0:
        order = jax.tree.map(lambda _: order, y0)
    return jax.tree.map(lambda q, y: jnp.broadcast_to(q, jnp.shape(y)), order, y0)


def _set(name: str, node: PyTree, keys: list[str], value: PyTree) -> PyTree:
    if not keys:
        return value
    if eqx.is_array(node):
        return _set_element(name, node, keys, value)
    select = _selector(name, node, keys[0])
    new = _set(name, select(node), keys[1:], value)
    if isinstance(node, Mapping):
        return {**node, keys[0]: new}
    return eqx.tree_at(select, node, new, is_leaf=_is_none)


def _selector(name: str, node: PyTree, key: str) -> Callable[[PyTree], PyTree]:
    if key in _entries(node):
        return (itemgetter if isinstance(node, Mapping) else attrgetter)(key)
    if isinstance(node, list | tuple):
        return itemgetter(*_indices(name, [key], (len(node),)))
    raise ValueError(
        f"Unknown name {name!r}: there is no entry {key!r}. The entries there are "
        f"{_entries(node)}."
    )


def _element(name: str, array: Numeric, keys: list[str]) -> tuple[int, ...]:
    if array.ndim == 0:
        raise ValueError(
            f"{name} has no elements: the quantity is one number. Name it without an "
            "index, or first replace it with an array."
        )
    return _indices(name, keys, array.shape)


def _set_element(name: str, array: Numeric, keys: list[str], value: PyTree) -> PyTree:
    index = _element(name, array, keys)
    value = as_inexact(name, value)
    if value.shape not in ((), array.shape[len(index) :]):
        raise ValueError(
            f"{name} has shape {array.shape[len(index) :]}, but was given shape "
            f"{value.shape}. Give a value of its own shape."
        )
    dtype = jnp.result_type(array, value)
    if is_traced((array, value)):
        return jnp.asarray(array, dtype).at[index].set(value)
    # In NumPy the result stays concrete under `jit`, and nothing is compiled.
    changed = np.array(array, dtype)
    changed[index] = value
    return changed


def _indices(name: str, keys: list[str], shape: tuple[int, ...]) -> tuple[int, ...]:
    index = tuple(int(key) for key in keys if re.fullmatch(r"-?\d+", key))
    within = all(-size <= i < size for i, size in zip(index, shape, strict=False))
    if len(index) != len(keys) or len(index) > len(shape) or not within:
        raise ValueError(
            f"Unknown name {name!r}: the quantity has shape {shape}. Use whole-number "
            "indices within that, counting from 0."
        )
    return index


def _is_none(node: object) -> bool:
    return node is None
