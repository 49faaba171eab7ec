"""Trying a system's functions on shapes alone, to check them or to identify them."""

import contextlib
import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype
from jaxtyping import Array, PyTree

from .._input.functions import (
    Function,
    History,
    explained,
    history_at,
    region_at,
)
from .._input.states import Time
from .._jax.jaxprs import Jaxpr, constants_of, reads_input, whole_powers
from .._jax.programs import Shapes, Static, shapes_of, split
from .delays import Delays, delays_at
from .left_side import AbstractLeftSide
from .orders import Orders, orders_at
from .reset import Resets, resets_of

Traced = Callable[[Shapes], tuple[Jaxpr, Shapes]]


class Parts(NamedTuple):
    """The fields of a system that hold functions, or that bear on their output."""

    f: Function
    left_side: AbstractLeftSide
    args: PyTree
    variable_order: Orders | None
    delay: Delays | None
    history: History | None
    dy0: PyTree[Array] | None
    reset: Resets
    region: Function | None


def call_each(t: Time, y: PyTree[Array], parts: Parts) -> tuple[PyTree[Array], PyTree]:
    """Call every function once.

    Returns:
        A state that is complex wherever any of them makes it so, and all their outputs.
    """
    args, outputs = parts.args, []

    def joined(y: PyTree[Array], state: PyTree[Array]) -> PyTree[Array]:
        outputs.append(state)
        return jax.tree.map(jnp.add, y, state)

    for name, value in (("history", parts.history), ("dy0", parts.dy0)):
        if value is not None:
            y = joined(y, history_at(value, t, y, name))
    if parts.variable_order is not None:
        outputs.append(orders_at(parts.variable_order, t, args, y))
    if parts.region is not None:
        outputs.append(region_at(parts.region, t, y, args))
    for reset in resets_of(parts.reset):
        if reset.when is not None:
            outputs.append(reset.levels(t, y, args))
        y = joined(y, reset.landing(t, y, args))
    if parts.delay is not None:
        outputs.append(delays_at(parts.delay, t, y, args))
    slope = parts.left_side.field(parts.f, t, y, _lagged(t, y, parts), args)
    return joined(y, slope), outputs


def with_suited_types(y0: PyTree[Array], parts: Parts) -> tuple[PyTree[Array], PyTree]:
    """Check the functions' outputs, and give `y0` and `args` the types that suit them.

    `y0` becomes complex wherever they are. Arrays of integers, whose products would
    overflow, become floats unless they are needed as integers.
    """
    static, arrays = split((y0, parts))
    shapes = tuple((x.shape, canonicalize_dtype(x.dtype, True)) for x in arrays)
    suited = _suited(static, shapes, jnp.result_type(float))
    if suited == shapes:
        return y0, parts.args
    with jax.ensure_compile_time_eval():
        y0, parts = static.join(
            [
                x if old == new else jnp.asarray(x.astype(new[1]))
                for x, old, new in zip(arrays, shapes, suited, strict=True)
            ]
        )
    return y0, parts.args


@functools.lru_cache(maxsize=32)
def _suited(static: Static, shapes: Shapes, real: np.dtype) -> Shapes:
    traced = functools.partial(_traced, static, real)
    jaxpr, promoted = traced(shapes)
    if promoted != shapes:  # One complex part can make another complex.
        return _suited(static, promoted, real)
    _check_repeatable(jaxpr, traced(shapes)[0])
    return _with_floats(traced, jaxpr, shapes, real)


def _traced(static: Static, real: np.dtype, shapes: Shapes) -> tuple[Jaxpr, Shapes]:
    """A new trace of the functions, and the shapes with the types that y0 needs."""

    def state(t: Time, *arrays: Array) -> PyTree[Array]:
        y0, parts = static.join(arrays)
        y, _ = call_each(t, y0, parts)
        _check_indices(t, y, parts)
        return y

    inputs = (jax.ShapeDtypeStruct(*shape) for shape in (((), real), *shapes))
    with explained("The system's functions are"):
        jaxpr, y = jax.make_jaxpr(state, return_shape=True)(*inputs)
    promoted = shapes_of(jax.tree.leaves(y))
    return jaxpr, promoted + shapes[len(promoted) :]


def _with_floats(
    traced: Traced, jaxpr: Jaxpr, shapes: Shapes, real: np.dtype
) -> Shapes:
    """Make floats of the integer arrays that `jaxpr` uses as plain numbers."""
    for i, (shape, dtype) in enumerate(shapes):
        # The time is input 0.
        if jnp.issubdtype(dtype, jnp.integer) and reads_input(jaxpr, i + 1):
            floated = *shapes[:i], (shape, real), *shapes[i + 1 :]
            with contextlib.suppress(Exception):  # They may be indices, or a key.
                # With a float exponent, y**0 has no slope at zero.
                if whole_powers(traced(floated)[0]) == whole_powers(jaxpr):
                    shapes = floated
    return shapes


def _lagged(t: Time, y: PyTree[Array], parts: Parts) -> PyTree[Array] | None:
    """Delayed states of the right shapes."""
    if parts.delay is None:
        return None
    shape = delays_at(parts.delay, t, y, parts.args).shape
    # Not `y` itself, or a trace would not tell which of the two the field reads.
    return jax.tree.map(lambda x: jnp.broadcast_to(-x, shape + x.shape), y)


def _check_repeatable(first: Jaxpr, second: Jaxpr) -> None:
    """Refuse two traces whose numbers differ by more than an iteration leaves."""
    for a, b in zip(constants_of(first), constants_of(second), strict=False):
        size = np.max(abs(1.0 * a), initial=0, where=np.isfinite(a))
        if a.shape != b.shape or not np.allclose(a, b, 0, 1e-5 * size, equal_nan=True):
            raise ValueError(
                "A function of the system gives other numbers at each call, as "
                "np.random does. It is compiled once, so one draw would serve every "
                "step. Draw the noise beforehand, and put Signal(ts, noise) in args."
            )


def _check_indices(t: Time, y: PyTree[Array], parts: Parts) -> None:
    """Refuse an index past the end, which JAX reads as the last. NumPy notices it."""

    def blank(x: PyTree) -> PyTree:
        if not eqx.is_inexact_array(x):
            return x
        return np.broadcast_to(np.array(np.nan, x.dtype), x.shape)

    inputs = y, _lagged(t, y, parts), parts.args
    try:
        with np.errstate(all="ignore"):
            parts.left_side.field(parts.f, t, *jax.tree.map(blank, inputs))
    except Exception as error:
        # Nothing else counts, since f need not work on NumPy's arrays. An index that
        # was computed from the NaN has more digits.
        if re.match(r"index -?\d{1,9} is out of bounds", str(error)):
            raise IndexError(
                f"In f, {error}. Count from 0: the first component is y[0]."
            ) from error
