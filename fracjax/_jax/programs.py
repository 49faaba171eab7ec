"""Keeping compiled code in step with the variables that users' functions read.

JAX compiles those in as constants. In a notebook, where a cell sets `k = 2` and solves
again, it would give the result for the old `k`.
"""

import contextlib
import dataclasses
import functools
import inspect
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import jax

from .identity import Place, Surroundings, is_users, surroundings, users_methods


@dataclasses.dataclass
class _Record:
    """What is known of one function.

    Attributes:
        values: those that any compiled code holds.
        own: the places that the function writes to, as a counter of calls does.
    """

    attributes: set[str] = dataclasses.field(default_factory=set)
    values: Surroundings | None = None
    own: set[Place] = dataclasses.field(default_factory=set)

    def changes(self, function: Any) -> set[Place]:
        """Bring `values` up to date, and say where that changed them."""
        old, new = self.values, surroundings(function, self.attributes)
        self.values = new
        if old is None or old == new:
            return set()
        return {at for at in old.keys() | new.keys() if old.get(at) != new.get(at)}


_records: weakref.WeakKeyDictionary[Any, _Record] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def current_values(*trees: Any) -> Iterator[None]:
    """Have the functions in `trees` compiled again if what they read has changed."""
    to_trace = {}
    for function in _users_functions(trees):
        record = _records.setdefault(function, _Record())
        is_new = record.values is None
        if is_stale := bool(record.changes(function) - record.own):
            # Every cache, since it is in many programs, the user's own among them.
            jax.clear_caches()
        if is_new or is_stale:
            # Set aside, or a nested call would take its writes for the user's.
            to_trace[function] = _records.pop(function, record)
    try:
        yield
    finally:
        for function, record in to_trace.items():
            record.own |= record.changes(function)
            _records[function] = record


def _users_functions(tree: Any) -> set[Callable]:
    leaves, structure = jax.tree.flatten(tree)
    return {*_within(structure), *filter(_may_be_users, filter(callable, leaves))}


@functools.lru_cache(maxsize=256)
def _within(structure: Any) -> list[Callable]:
    """Those that the nodes of a tree hold."""
    kind, held = structure.node_data() or (type(None), None)
    found: list[Any] = [held] if issubclass(kind, jax.tree_util.Partial) else []
    found += [
        x for name, x in users_methods(kind) if name == "__call__" or name[:2] != "__"
    ]
    below = (function for child in structure.children() for function in _within(child))
    return [*filter(_may_be_users, found), *below]


def _may_be_users(function: Callable) -> bool:
    if inspect.isfunction(function):
        return is_users(function.__globals__) or hasattr(function, "__wrapped__")
    try:
        hash(weakref.ref(function))
    except TypeError:  # As for NumPy's ufuncs, which can have no record.
        return False
    return True
