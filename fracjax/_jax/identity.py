"""What a user's function reads besides its arguments: globals, closures, attributes.

The variables that it looks up are followed through containers, objects and the user's
other functions. Installed libraries are taken not to change.
"""

import collections
import contextlib
import enum
import functools
import os
import sysconfig
import weakref
from collections.abc import Mapping
from numbers import Number
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import jax
import numpy as np

from .variables import lookups, variables

Place = tuple[Any, ...]
Surroundings = dict[Place, list[Any]]

_LIBRARIES = (
    sysconfig.get_path("stdlib"),
    str(Path(jax.__file__).parents[1]),
    os.path.join(Path(__file__).parents[1], ""),
)
# How methods, partial functions and JAX's transformations hold a function.
_WRAPPING = "__func__", "__self__", "__wrapped__", "func", "args", "keywords"
_OPERATORS = "__call__", "__getitem__", "__getattr__"
_PLAIN = Number | str | enum.Enum | np.generic | set | slice | range
# A property may make a new object each time, as `.T` does.
_LONGEST_CHAIN = 6


def surroundings(function: Any, attributes: set[str]) -> Surroundings:
    """A summary of each value, which differs once the value has changed.

    An object that one function finds may be read by another. So `attributes` gathers
    the names that any of them reads, and is best kept for the next call.
    """
    while True:
        walk, known = _Walk(attributes), len(attributes)
        walk.visit(function, (), 0)
        if len(attributes) == known:
            return walk.found


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a script, a notebook or a local module."""
    return not (namespace.get("__file__") or "").startswith(_LIBRARIES)


@functools.lru_cache(maxsize=256)
def users_methods(kind: type) -> list[tuple[str, FunctionType]]:
    """Those of a class and of its bases, by name."""
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    functions = ((name, x) for name, x in members if isinstance(x, FunctionType))
    return [(name, x) for name, x in functions if is_users(x.__globals__)]


class _Walk:
    def __init__(self, attributes: set[str]):
        self.attributes, self.seen = attributes, {}
        self.found: Surroundings = collections.defaultdict(list)

    def visit(self, value: Any, place: Place, depth: int) -> None:
        if (summary := _summary(value)) is not None:
            self.found[place].append(summary)
        elif id(value) not in self.seen and depth < _LONGEST_CHAIN:
            self.seen[id(value)] = value  # Held, so that no other object gets its id.
            self._enter(value, place, depth)

    def _enter(self, value: Any, place: Place, depth: int) -> None:
        if type(value) in (list, tuple):
            for item in value:
                self.visit(item, place, depth)
        elif isinstance(value, Mapping) or hasattr(type(value), "columns"):
            for key, item in value.items():
                self.visit(item, (*place, key), depth)
        elif isinstance(value, FunctionType) and is_users(value.__globals__):
            self.found[place].append(value.__code__)
            self.attributes.update(lookups(value.__code__).attributes)
            self.visit(variables(value), place, 0)
        elif not isinstance(value, ModuleType) or is_users(vars(value)):
            # In a place of its own, as a method is a new object at each lookup.
            self.found[(*place, id)].append(place and _identity(value))
            self.visit(self._parts(value), place, depth + 1)

    def _parts(self, value: Any) -> dict[str, Any]:
        is_class = isinstance(value, type)
        called = {*self.attributes, *_OPERATORS, *["__init__"] * is_class}
        methods = users_methods(value if is_class else type(value))
        found: dict[str, Any] = {"()": [x for name, x in methods if name in called]}
        for name in (*_WRAPPING, *self.attributes):
            with contextlib.suppress(Exception):  # A property may raise anything.
                found[name] = getattr(value, name)
        if isinstance(value, list | tuple):
            found["[]"] = list(value)
        return found


def _summary(value: Any) -> tuple[Any, ...] | None:
    """That of a number, a text, or many numbers."""
    if value is None or isinstance(value, _PLAIN):
        return (repr(value),)
    if type(value) in (list, tuple) and set(map(type, value)) <= {int, float}:
        return tuple(value)
    if isinstance(value, jax.Array):  # It cannot change, and may be traced.
        return _identity(value)
    if hasattr(type(value), "to_numpy") and not hasattr(type(value), "columns"):
        value = value.to_numpy()
    if isinstance(value, np.ndarray):
        return value.shape, hash(value.tobytes())
    return None


def _identity(value: Any) -> tuple[Any, ...]:
    try:
        return id(value), weakref.ref(value)
    except TypeError:
        return (repr(value) if callable(value) else type(value),)
