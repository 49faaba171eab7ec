"""The bounds of a free quantity: the user's, within those of the equation."""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Float

from .._equation.delays import is_derived
from .._equation.quantities import path_to, value_of
from .._equation.system import System

Entries = Float[np.ndarray, " entries"]

_ORDER_MARGIN = 0.01
_DELAY_GROWTH = 4


def read_bounds(
    system: System, name: str, start: Entries, given: Any
) -> tuple[Entries, Entries, Entries]:
    """The lower and upper bounds, and where the user gave both."""
    lower, upper = _given(system, name, len(start), given)
    wrong = ~((lower <= start) & (start <= upper))
    # The slack admits a start on a bound that float32 has rounded.
    wrong &= ~np.isclose(start, np.clip(start, lower, upper), rtol=1e-7, atol=0)
    if wrong.any():
        i = np.argmax(wrong)
        raise ValueError(
            f"{name} starts at {start[i]:g}, outside its bounds ({lower[i]:g}, "
            f"{upper[i]:g}). Widen them, or change the start with system.replace."
        )
    root = path_to(system.fields(), name)[0]
    least, most = (
        _entries(system, name, root, limit, len(start))
        for limit in _limits(system, root, upper.max())
    )
    if (least == most).all():
        raise ValueError(
            f"{name} is fixed by the structure of this multi-term equation. To fit a "
            "whole lower order, build the equation with a fractional one."
        )
    return (
        np.minimum(np.maximum(lower, least), start),
        np.maximum(np.minimum(upper, most), start),
        np.isfinite(lower) & np.isfinite(upper),
    )


def _given(system: System, name: str, size: int, pair: Any) -> tuple[Entries, Entries]:
    shape = getattr(value_of(system.fields(), name), "shape", (size,))
    try:
        lower, upper = (
            np.broadcast_to(np.asarray(bound, float), shape).ravel()
            for bound in ((None, None) if pair is None else pair)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The bounds of {name} must be (lower, upper), each None, a number or an "
            f"array of shape {shape}, but are {pair!r}."
        ) from error
    if (lower > upper).any():
        raise ValueError(f"The bounds of {name} are reversed. Give (lower, upper).")
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)  # None has become NaN.


def _limits(system: System, root: str, highest: float) -> tuple[Any, Any]:
    """What the equation allows in one of its fields: two numbers, or two arrays."""
    if root in ("order", "y0"):
        return system.left_side.bounds(system.y0, _ORDER_MARGIN)[root]
    if root == "delay":
        return 0.0, _longest_delay(system, highest)
    return -np.inf, np.inf


def _longest_delay(system: System, highest: float) -> float:
    assert system.max_delay is not None
    if not is_derived(system.max_delay) or not eqx.is_array(system.delay):
        return system.max_delay
    if highest < math.inf:
        return highest
    return _DELAY_GROWTH * float(np.max(system.delay)) or math.inf


def _entries(system: System, name: str, root: str, limit: Any, size: int) -> Entries:
    if np.ndim(limit) == 0:
        return np.full(size, limit)
    return np.ravel(jax.device_get(value_of(system.fields() | {root: limit}, name)))
