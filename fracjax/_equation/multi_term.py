"""Stating an equation with several derivatives."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jaxtyping import Array, Inexact

from .._input.arrays import as_function, as_inexact
from .._input.functions import check_signature
from .._jax.tracers import concrete
from .left_side import MultiTermField, constant_orders
from .system import System

_HIGHEST_ORDER = 100


def multi_term(
    f: Callable, orders: Any, coefficients: Any, initial: Any, args: Any = None
) -> System:
    """The equation Σ coefficients[k] D^orders[k] y = f(t, y, args), as a `System`.

    Its state is y, y′, … and then each fractional lower term. The terms keep their
    places in the names `"order[k]"` and `"coefficients[k]"`. An order can change
    between the whole numbers around it; a whole order below the highest is fixed.

    Args:
        f: the right-hand side `f(t, y, args)`, which may be nonlinear in y.
        orders: the order of each term, in any sequence. Order 0 is y itself.
        coefficients: the number in front of each term.
        initial: (y, y′, …) at t0: as many as the highest order, rounded up. Each is a
            number or an array.
        args: parameters for `f`.
    """
    check_signature("f", f, "t, y, args")
    values, traced = _values(orders)
    highest = int(np.argmax(values))
    fractional = tuple(
        k
        for k, order in enumerate(values)
        if k != highest and order > 0 and (order % 1 or traced[k])
    )
    ceilings = tuple(map(math.ceil, values))
    field = MultiTermField(as_function(f), coefficients, highest, ceilings, fractional)
    y0 = _initial_state(initial, field.depth, len(fractional))
    names = ["y" + "′" * j for j in range(field.depth)]
    names += [f"D^order[{k}] y" for k in fractional]
    aliases = {"orders": "order", "coefficients": "f[coefficients]"}
    names = names if y0.ndim == 1 else None
    return System(field, y0, orders, args, names=names, aliases=aliases)


def _values(orders: Any) -> tuple[list[float], list[bool]]:
    """The orders, and which of them are being differentiated."""
    seen = concrete(constant_orders(orders))
    if seen is None:
        raise TypeError(
            "orders fix the structure of a multi-term equation, so they cannot be "
            "traced. Build it outside jit and vmap, and inside call "
            "system.replace(order=orders)."
        )
    in_range = (seen >= 0) & (seen <= _HIGHEST_ORDER)
    if seen.ndim != 1 or not seen.any() or not in_range.all():
        raise ValueError(
            f"orders is {seen}. Give a flat sequence of orders from 0 to "
            f"{_HIGHEST_ORDER}, of which at least one is above 0."
        )
    if np.sum(seen == seen.max()) > 1:
        raise ValueError(
            f"Two terms have the highest order, {seen.max():g}. Merge them, by adding "
            "their coefficients."
        )
    parts = orders if isinstance(orders, Sequence) else [orders] * len(seen)
    return seen.tolist(), [isinstance(part, Tracer) for part in parts]


def _initial_state(initial: Any, depth: int, zeros: int) -> Inexact[Array, "parts *y"]:
    values = as_inexact("initial", initial)
    values = values if values.ndim else values[None]
    if len(values) != depth:
        raise ValueError(
            f"initial has {len(values)} entries, but the highest order needs {depth}. "
            f"Give (y, y′, …) at t0, up to the derivative of order {depth - 1}."
        )
    with jax.ensure_compile_time_eval():
        return jnp.pad(values, [(0, zeros)] + [(0, 0)] * (values.ndim - 1))
