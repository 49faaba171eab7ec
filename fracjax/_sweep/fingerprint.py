"""Telling whether two sweeps are the same, across processes and releases of JAX."""

from typing import NamedTuple

import jax
import numpy as np

from .._equation.system import System
from .._jax.jaxprs import Numbers
from .._memory.grid import Grid
from ..measures import AbstractMeasure
from .chunks import Changes
from .description import Description
from .probes import Output, measure_outputs, system_constants, system_outputs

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


def fingerprint(
    settings: Description,
    axes: Changes,
    system: System,
    grid: Grid,
    measure: AbstractMeasure,
) -> Fingerprint:
    outputs = system_outputs(axes, system, grid)
    # A measure without a function of the user's is known by its settings alone.
    if any(map(callable, jax.tree.leaves(measure, is_leaf=callable))):
        outputs |= measure_outputs(axes, system, grid, measure)
    constants = system_constants(axes, system, grid)
    return Fingerprint(settings, outputs, constants, jax.__version__)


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
