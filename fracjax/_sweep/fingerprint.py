"""Telling whether two sweeps are the same, across processes and releases of JAX.

The names in a description are part of the format of a sweep's directory. So are the
names of the classes and fields that they come from.
"""

import dataclasses
import enum
import numbers
import re
import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .._equation.delays import varies
from .._equation.system import System
from .._input.arrays import as_state
from .._jax.jaxprs import Numbers, as_numbers
from ..measures import Custom
from .probes import Output, probe_outputs, system_constants
from .request import Changes, MeasureRequest

Description = dict[str, str | Numbers]

_ROUNDINGS = 4  # By which a setting can differ, as `linspace` may between machines.


class Fingerprint(NamedTuple):
    """A sweep's settings, and what can be seen of its functions.

    Attributes:
        outputs: of each function on the probes, named as in "f 0" for its first array.
        constants: the numbers in the system's functions, as JAX `release` traced them.
    """

    settings: Description
    outputs: dict[str, Output]
    constants: Numbers
    release: str


def fingerprint(request: MeasureRequest, axes: Changes) -> Fingerprint:
    """What a directory keeps in order to recognise this sweep."""
    outputs, constants = probe_outputs(request, axes), system_constants(request, axes)
    return Fingerprint(describe(request, axes), outputs, constants, jax.__version__)


def describe(request: MeasureRequest, axes: Changes) -> Description:
    """Each setting by name. Of a function it says only that there is one."""
    settings = {
        "precision": jnp.result_type(float).name,
        "names in over": repr(list(axes)),
        "over": axes,
        "t0": request.grid.origin,
        "t1": request.grid.end,
        "dt": request.grid.dt,
        "solver": request.solver,
        "measure": request.measure,
    }
    return _described(settings) | _describe_system(request.system)


def _describe_system(system: System) -> Description:
    # Labels change no result, and nor does the bound on a constant delay.
    max_delay = system.max_delay if varies(system.delay) else None
    entries = _described(system.fields() | {"names": None, "max_delay": max_delay})
    if entries["left_side"] == "SingleTerm":
        del entries["left_side"]
    elif entries["left_side"] == "MultiTerm":
        return _as_one_field(entries)
    return entries


def _as_one_field(entries: Description) -> Description:
    """Format 1 names a multi-term left side `f`, and the right side `f.f`."""
    renamed: Description = {}
    for name, value in entries.items():
        if name.startswith("aliases"):
            value = re.sub(r"^left_side\b", "f", str(value))
        name = re.sub(r"^f\b", "f.f", name)
        renamed[re.sub(r"^left_side\b", "f", name)] = value
    return renamed | {"f": "MultiTermField"}


def _described(parts: Mapping[str, PyTree]) -> Description:
    return dict(entry for part in parts.items() for entry in _entries(*part))


def _entries(name: str, node: PyTree) -> Iterator[tuple[str, str | Numbers]]:
    if isinstance(node, str | bool | enum.Enum):
        yield name, str(node)
    elif eqx.is_array(node) or isinstance(node, numbers.Number):
        yield name, as_numbers(node)
    elif dataclasses.is_dataclass(node):
        # By field and not by leaf, since static fields count too.
        yield name, type(node).__name__
        fields = {f.name: getattr(node, f.name) for f in dataclasses.fields(node)}
        if isinstance(node, Custom):  # Format 1 has any list of numbers as one array.
            fields["initial"] = as_state("initial", node.initial)
        for field, value in fields.items():
            yield from _entries(f"{name}.{field}", value)
    elif callable(node):
        yield name, "a function"
    elif jax.tree_util.all_leaves([node]):
        yield name, type(node).__name__
    else:
        children = jax.tree.leaves_with_path(node, is_leaf=lambda x: x is not node)
        for path, child in children:
            yield from _entries(name + jax.tree_util.keystr(path), child)


def checksum(description: Description) -> int:
    """A number that hosts can compare, rounded so that their last digits can differ."""
    total = 0
    for name, value in sorted(description.items()):
        with np.errstate(over="ignore"):
            data = value.encode() if isinstance(value, str) else np.complex64(value)
        total = zlib.crc32(name.encode() + np.asarray(data).tobytes(), total)
    return total


def difference(old: Fingerprint, new: Fingerprint) -> str | None:
    """The first way in which two sweeps differ, as a clause, if there is any."""
    for name in new.settings | old.settings:
        before, now = (f.settings.get(name, "absent") for f in (old, new))
        if not _same_setting(before, now):
            return f"{name} was {_brief(before)} and is now {_brief(now)}"
    for name in new.outputs | old.outputs:
        if not _same_output(old.outputs.get(name), new.outputs.get(name)):
            return f"its {name.split()[0]} computed other values"
    if old.release == new.release and not _same_setting(old.constants, new.constants):
        return "the functions of its system held other numbers"
    return None


def _same_setting(a: str | Numbers, b: str | Numbers) -> bool:
    if isinstance(a, str) or isinstance(b, str):
        return isinstance(a, str) and isinstance(b, str) and a == b
    rounding = np.finfo(a.dtype).eps if a.dtype.kind in "fc" else 0
    return a.shape == b.shape and np.allclose(a, b, _ROUNDINGS * rounding, 0, True)


def _same_output(a: Output | None, b: Output | None) -> bool:
    if a is None or b is None or a.values.shape != b.values.shape:
        return False
    finite = np.isfinite(a.values), np.isfinite(b.values)
    with np.errstate(all="ignore"):
        apart = abs(a.values - b.values) > a.slack + b.slack
    return np.array_equal(*finite) and not apart.any()


def _brief(value: str | Numbers) -> str:
    if isinstance(value, str):
        return value
    return " ".join(np.array2string(value, precision=16, threshold=6).split())
