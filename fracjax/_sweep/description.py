"""The settings of a sweep, in words and numbers that do not depend on the process."""

import dataclasses
import enum
import numbers
import zlib
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from .._equation.delays import varies
from .._equation.system import System
from .._jax.jaxprs import Numbers, as_numbers
from .._memory.grid import Grid
from .chunks import Changes

Description = dict[str, str | Numbers]


def describe(
    axes: Changes, system: System, solver: Any, grid: Grid, measure: Any
) -> Description:
    """Each setting by name. Of a function it says only that there is one."""
    settings = {
        "precision": jnp.result_type(float).name,
        "names in over": repr(list(axes)),
        "over": axes,
        "t0": grid.origin,
        "t1": grid.end,
        "dt": grid.dt,
        "solver": solver,
        "measure": measure,
    }
    parts = vars(system) | {
        # Labels change no result, and nor does the bound on a constant delay.
        "names": None,
        "trace_key": None,
        "left_side": None if system.left_side.orders_by_component else system.left_side,
        "max_delay": system.max_delay if varies(system.delay) else None,
    }
    named = (settings | parts).items()
    return dict(entry for name, value in named for entry in _entries(name, value))


def checksum(description: Description) -> int:
    """A number that hosts can compare, rounded so that their last digits can differ."""
    total = 0
    for name, value in sorted(description.items()):
        with np.errstate(over="ignore"):
            data = value.encode() if isinstance(value, str) else np.complex64(value)
        total = zlib.crc32(name.encode() + np.asarray(data).tobytes(), total)
    return total


def _entries(name: str, node: Any) -> Iterator[tuple[str, str | Numbers]]:
    if isinstance(node, str | bool | enum.Enum):
        yield name, str(node)
    elif eqx.is_array(node) or isinstance(node, numbers.Number):
        yield name, as_numbers(node)
    elif dataclasses.is_dataclass(node):
        # By field and not by leaf, since static fields count too.
        yield name, type(node).__name__
        for field in dataclasses.fields(node):
            yield from _entries(f"{name}.{field.name}", getattr(node, field.name))
    elif callable(node):
        yield name, "a function"
    elif jax.tree_util.all_leaves([node]):
        yield name, type(node).__name__
    else:
        children = jax.tree.leaves_with_path(node, is_leaf=lambda x: x is not node)
        for path, child in children:
            yield from _entries(name + jax.tree_util.keystr(path), child)
