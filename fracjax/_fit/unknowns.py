"""The free quantities as one vector, with its bounds."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, Int, PyTree, Shaped

from .._equation.quantities import path_to, value_of
from .._equation.system import System
from .search_space import SearchSpace, Vector, read_bounds

Values = dict[str, PyTree]
Names = str | Sequence[str]

# An array with more entries is taken for weights that share one scale.
_DISTINCT_ENTRIES = 16
# The relative change that counts as much as a factor e in a parameter.
_UNITS = {"order": 0.2, "delay": 0.3}


class Unknowns(NamedTuple):
    """The numbers that a fit estimates, as the entries of one vector θ.

    Attributes:
        like: the free quantities of one experiment, which give their shapes.
        separate: the names for which each experiment has entries of its own.
        labels: for each entry, a name such as "order[1]".
        fields: for each entry, the field of the system that it lies in.
        places: for each experiment, the entries that it sees.
    """

    like: Values
    separate: list[str]
    labels: list[str]
    fields: Shaped[np.ndarray, " unknowns"]
    places: Int[np.ndarray, "experiments free"]
    start: Vector
    space: SearchSpace

    def values(self, theta: Vector, experiment: int) -> Values:
        """Return the quantities of one experiment, for `System.replace`."""
        return unpack(self.like, theta[self.places[experiment]])

    def by_name(self, theta: Vector) -> Values:
        """Return all quantities, with a leading axis for those that are separate."""
        each = [self.values(theta, index) for index in range(len(self.places))]
        stacked = {
            name: jax.tree.map(_stack, *(values[name] for values in each))
            for name in self.separate
        }
        return dict(jax.tree.map(_plain, each[0])) | stacked


def read_unknowns(
    systems: Sequence[System], free: Names, separate: Names, bounds: object
) -> Unknowns:
    """Check the names and the bounds, and number the entries."""
    separate = _name_list("separate", separate)
    names = _name_list("free", free)
    names = [name for name in names if name not in separate] + separate
    paths = _paths(systems[0], names)
    bounds = _named_bounds(bounds, names)
    labels, fields, columns, places = [], [], [], []
    for name in names:
        owners = systems if name in separate else systems[:1]
        size = len(_start(systems, name))
        first = len(labels) + size * (np.arange(len(systems)) % len(owners))
        places.append(first[:, None] + np.arange(size))
        for index, system in enumerate(owners):
            value = value_of(system.fields(), name)
            suffix = f" #{index}" if name in separate else ""
            labels += [label + suffix for label in _labels(name, value)]
            fields += [paths[name][0]] * size
            limits = read_bounds(system, name, pack(value), bounds.get(name))
            columns.append([pack(value), _scales(value), *limits])
    start, scales, lower, upper, bounded = np.hstack(columns)
    units = np.array([_UNITS.get(root, 1.0) for root in fields])
    space = SearchSpace(lower, upper, bounded > 0, scales, units)
    like = quantities_of(systems[0], names)
    return Unknowns(
        like, separate, labels, np.array(fields), np.hstack(places), start, space
    )


def quantities_of(system: System, names: Iterable[str]) -> Values:
    """Return the named quantities, in an order that JAX keeps, unlike a dict's."""
    return OrderedDict((name, value_of(system.fields(), name)) for name in names)


def pack(tree: PyTree) -> Vector:
    """Return the numbers of a tree, in one vector."""
    leaves = filter(eqx.is_inexact_array, jax.tree.leaves(tree))
    return np.concatenate([np.zeros(0), *(np.ravel(leaf) for leaf in leaves)])


def unpack(like: PyTree, vector: Float[np.ndarray | Array, " free"]) -> PyTree:
    """Undo `pack`, in NumPy or JAX as `vector` is."""
    numbers, rest = eqx.partition(like, eqx.is_inexact_array)
    leaves, structure = jax.tree.flatten(numbers)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = [
        vector[end - leaf.size : end].reshape(leaf.shape)
        for leaf, end in zip(leaves, ends, strict=True)
    ]
    return eqx.combine(jax.tree.unflatten(structure, parts), rest)


def _name_list(argument: str, names: Names) -> list[str]:
    names = [names] if isinstance(names, str) else list(names or ())
    if not all(isinstance(name, str) for name in names):
        raise TypeError(f"{argument} must be a list of names, as in ['order', 'y0'].")
    return list(dict.fromkeys(names))


def _paths(system: System, names: list[str]) -> dict[str, list[str]]:
    if not names:
        raise ValueError("free is empty. Name what to estimate, as in ['order'].")
    paths = {name: path_to(system.fields(), name) for name in names}
    for name, path in paths.items():
        for other in (other for other in names if other != name):
            if paths[other][: len(path)] == path:
                raise ValueError(
                    f"{other!r} is already part of {name!r}. Free only one of them."
                )
    return paths


def _named_bounds(bounds: object, names: list[str]) -> Mapping[str, object]:
    if bounds is None:
        return {}
    if not isinstance(bounds, Mapping) or not set(bounds) <= set(names):
        raise ValueError(
            f"bounds must map names from free, {names}, to pairs, as in "
            f"{{{names[0]!r}: (0, None)}}, but is {bounds!r}."
        )
    return bounds


def _start(systems: Sequence[System], name: str) -> Vector:
    first, *others = (pack(value_of(system.fields(), name)) for system in systems)
    if not first.size or np.iscomplexobj(first) or not np.isfinite(first).all():
        raise ValueError(
            f"{name!r} cannot be fitted: it must hold finite real numbers to start "
            "from. Give it some with system.replace, or free entries of args that it "
            "is computed from."
        )
    if any(other.shape != first.shape for other in others):
        raise ValueError(f"{name!r} must have the same shape in every experiment.")
    return first


def _labels(name: str, value: PyTree) -> list[str]:
    return [
        name + jax.tree_util.keystr(path).replace("'", "") + _index(index)
        for path, leaf in jax.tree.leaves_with_path(value)
        if eqx.is_inexact_array(leaf)
        for index in np.ndindex(leaf.shape)
    ]


def _index(index: tuple[int, ...]) -> str:
    return f"[{','.join(map(str, index))}]" if index else ""


def _scales(value: PyTree) -> Vector:
    """Return the size below which an entry moves in equal steps, not by factors."""
    sizes = np.abs(pack(value))
    if len(sizes) > _DISTINCT_ENTRIES:
        return np.full_like(sizes, sizes.mean())
    return sizes / 4


def _stack(*leaves: PyTree) -> PyTree:
    return np.stack(leaves) if eqx.is_inexact_array(leaves[0]) else leaves[0]


def _plain(leaf: object) -> object:
    return leaf[()] if isinstance(leaf, np.ndarray) else leaf
