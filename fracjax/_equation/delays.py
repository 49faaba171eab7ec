"""The delays of a system: constant, or functions of time and state."""

import math

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._input.arrays import as_function, as_real, as_state
from .._input.checks import Check, Numeric, static_number
from .._input.functions import Function, History, call_with, check_signature
from .._input.states import Time
from .._jax.tracers import concrete

# An array of constant delays, or a tree of numbers and functions.
Delays = PyTree[Array | Function]


class _DerivedBound(float):
    """A `max_delay` that the user did not set, and that may therefore grow."""


def is_derived(bound: float) -> bool:
    return isinstance(bound, _DerivedBound)


def read_delays(delay: PyTree) -> Delays | None:
    """An array of constant delays, or as given if some of them are functions."""
    if delay is None:
        return None
    if not any(map(callable, jax.tree.leaves(delay, is_leaf=callable))):
        return _numbers(delay)
    return jax.tree.map(_read_part, delay, is_leaf=callable)


def varies(delay: Delays | None) -> bool:
    return delay is not None and not eqx.is_array(delay)


def delays_at(
    delay: Delays, t: Time, y: PyTree[Array], args: PyTree
) -> Float[Array, "*delays"]:
    """The delays at a time and state."""

    def value(part: Array | Function) -> PyTree:
        return call_with(part, t, y, args) if callable(part) else part

    return _numbers(jax.tree.map(value, delay, is_leaf=callable))


def read_history(history: PyTree, delay: Delays | None) -> History | None:
    if history is not None and delay is None:
        raise ValueError(
            "history is given without a delay, so nothing would read it. Give delay "
            "too, or leave history out: a Caputo derivative remembers only from t0."
        )
    if history is None or callable(history):
        return as_function(history)
    return as_state("history", history)


def delay_bound(delay: Delays | None, given: float | None) -> float | None:
    """The `max_delay` to store."""
    if delay is None:
        return None
    if given is not None and not is_derived(given):
        return static_number("max_delay", given)
    if varies(delay):
        return _DerivedBound(math.inf)
    seen = concrete(delay)
    if seen is None and given is None:
        raise ValueError(
            "delay is traced, so the length of the delay line is unknown. Give "
            "max_delay, a Python number that no delay will exceed."
        )
    longest = 0 if seen is None else np.max(seen, initial=0, where=np.isfinite(seen))
    if given is not None and (seen is None or longest <= given < math.inf):
        return given
    return _DerivedBound(longest and 2 ** math.ceil(math.log2(1.5 * longest)))


def delay_checks(delay: Delays | None, bound: float | None) -> list[Check]:
    """The conditions on constant delays."""
    return [(is_delay, _bad_delay, delay, bound)] if eqx.is_array(delay) else []


def is_delay(delay: Numeric, bound: Numeric | float) -> Numeric:
    # The slack admits a delay that equalled the bound before rounding to float32.
    return (delay >= 0) & (delay <= bound * (1 + 1e-7))


def _read_part(part: object) -> Array | Function:
    if not callable(part):
        return as_real("delay", part)
    check_signature("delay", part, "t", "t, y, args")
    return as_function(part)


def _numbers(delay: PyTree) -> Float[Array, "*delays"]:
    delay = as_real("delay", delay)
    if delay.ndim > 1 or delay.size == 0:
        raise ValueError(
            f"delay has shape {delay.shape}. Give one delay, a flat sequence, or None."
        )
    return delay


def _bad_delay(delay: float, bound: float) -> Exception:
    if bound < delay < math.inf:
        return ValueError(
            f"delay = {delay:g} exceeds max_delay = {bound:g}. Give a larger max_delay."
        )
    return ValueError(
        f"delay must be finite and not negative, but is {delay:g}. Give the time by "
        "which y_lag trails y: zero or more."
    )
