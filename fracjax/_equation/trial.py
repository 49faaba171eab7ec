"""Trying a system's functions once, on shapes alone, when it is made."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PyTree

from .._input.functions import field_at, history_at, region_at
from .._jax.jaxprs import constants_of, reads_input, whole_powers
from .delays import delays_at
from .orders import orders_at
from .reset import resets_of

Shapes = tuple[Any, ...]  # The leaves of a tree, with the shapes of its arrays.


class Parts(NamedTuple):
    """The fields of a system that hold functions, or that bear on their output."""

    f: Any
    args: Any
    variable_order: Any
    delay: Any
    history: Any
    dy0: Any
    reset: Any
    region: Any


def probe(y0: PyTree[Array], parts: Parts) -> tuple[PyTree[Array], Any]:
    """Check the functions' outputs, and give `y0` and `args` the types that suit them.

    `y0` becomes complex wherever they are. Arrays of integers, whose products would
    overflow, become floats unless they are needed as integers.
    """
    leaves, structure = jax.tree.flatten((y0, parts))
    shapes = tuple(map(_shape_of, leaves))
    suited = _suited(structure, shapes, jnp.result_type(float))
    if suited == shapes:
        return y0, parts.args
    with jax.ensure_compile_time_eval():
        leaves = [
            leaf if old == new else jnp.asarray(leaf.astype(new.dtype))
            for leaf, old, new in zip(leaves, shapes, suited, strict=True)
        ]
    y0, parts = jax.tree.unflatten(structure, leaves)
    return y0, parts.args


@contextlib.contextmanager
def explained(subject: str) -> Iterator[None]:
    """Say what to change in a user's function that JAX cannot trace."""
    try:
        yield
    except jax.errors.TracerArrayConversionError as error:
        raise TypeError(
            f"{subject} compiled, so NumPy cannot be handed t, y or args. Use "
            "jax.numpy in its place: jnp.sin, jnp.array and so on."
        ) from error
    except jax.errors.ConcretizationTypeError as error:
        raise TypeError(
            f"{subject} compiled, so Python's `if`, `max`, `float` and `math` cannot "
            "read t, y or args. Use jnp.where, jnp.maximum, jnp.sin and so on."
        ) from error
    except ValueError as error:
        if not isinstance(error.__cause__, jax.errors.ConcretizationTypeError):
            raise
        raise TypeError(
            f"{subject} compiled, so t, y or args cannot be stored in a NumPy array. "
            "Return a list of the components, as in [y[1], -y[0]]."
        ) from error


def _shape_of(leaf: Any) -> Any:
    if not eqx.is_array(leaf):
        return leaf
    return jax.ShapeDtypeStruct(
        leaf.shape, jax.dtypes.canonicalize_dtype(leaf.dtype, True)
    )


@functools.lru_cache(maxsize=256)
def _suited(structure: Any, shapes: Shapes, real: Any) -> Shapes:
    trace = functools.partial(_traced, structure, real)
    closed, promoted = trace(shapes)
    if promoted != shapes:  # One complex part can make another complex.
        return _suited(structure, promoted, real)
    _check_repeatable(closed, trace(shapes)[0])
    return _with_floats(trace, closed.jaxpr, shapes, real)


def _with_floats(trace: Callable, jaxpr: Any, shapes: Shapes, real: Any) -> Shapes:
    """Make floats of the integer arrays that `jaxpr` uses as plain numbers."""
    arrays = [i for i, x in enumerate(shapes) if isinstance(x, jax.ShapeDtypeStruct)]
    for place, i in enumerate(arrays, start=1):  # The time is input 0.
        if jnp.issubdtype(shapes[i].dtype, jnp.integer) and reads_input(jaxpr, place):
            floats = jax.ShapeDtypeStruct(shapes[i].shape, real)
            floated = *shapes[:i], floats, *shapes[i + 1 :]
            with contextlib.suppress(Exception):  # They may be indices, or a key.
                # With a float exponent, y**0 has no slope at zero.
                if whole_powers(trace(floated)[0].jaxpr) == whole_powers(jaxpr):
                    shapes = floated
    return shapes


def _traced(structure: Any, real: Any, shapes: Shapes) -> tuple[Any, Shapes]:
    """A new trace of the functions, and the shapes with the types that y0 needs."""
    t = jax.ShapeDtypeStruct((), real)
    y0, parts = jax.tree.unflatten(structure, shapes)
    with explained("The system's functions are"):
        closed, y, _ = eqx.filter_make_jaxpr(functools.partial(_promoted))(t, y0, parts)
    y = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), y)
    return closed, tuple(jax.tree.leaves((y, parts)))


def _check_repeatable(first: Any, second: Any) -> None:
    """Refuse two traces whose numbers differ by more than an iteration leaves."""
    for a, b in zip(constants_of(first), constants_of(second), strict=False):
        size = np.max(abs(1.0 * a), initial=0, where=np.isfinite(a))
        if a.shape != b.shape or not np.allclose(a, b, 0, 1e-5 * size, equal_nan=True):
            raise ValueError(
                "A function of the system gives other numbers at each call, as "
                "np.random does. It is compiled once, so one draw would serve every "
                "step. Draw the noise beforehand, and put Signal(ts, noise) in args."
            )


def _promoted(t: Any, y: Any, parts: Parts) -> PyTree[Array]:
    args, lagged = parts.args, None
    for name, value in (("history", parts.history), ("dy0", parts.dy0)):
        if value is not None:
            y = jax.tree.map(jnp.add, y, history_at(value, t, y, name))
    if parts.variable_order is not None:
        orders_at(parts.variable_order, t, args, y)
    if parts.region is not None:
        region_at(parts.region, t, y, args)
    for reset in resets_of(parts.reset):
        if reset.when is not None:
            reset.levels(t, y, args)
        y = jax.tree.map(jnp.add, y, reset.landing(t, y, args))
    if parts.delay is not None:
        shape = delays_at(parts.delay, t, y, args).shape
        lagged = jax.tree.map(lambda x: jnp.broadcast_to(x, shape + x.shape), y)
    slope = field_at(parts.f, t, y, lagged, args)
    _check_indices(parts.f, t, y, lagged, args)
    return jax.tree.map(jnp.add, y, slope)


def _check_indices(f: Any, t: Any, *inputs: Any) -> None:
    """Refuse an index past the end, which JAX reads as the last. NumPy notices it."""

    def blank(x: Any) -> Any:
        if not eqx.is_inexact_array(x):
            return x
        return np.broadcast_to(np.array(np.nan, x.dtype), x.shape)

    try:
        with np.errstate(all="ignore"):
            field_at(f, t, *jax.tree.map(blank, inputs))
    except Exception as error:
        # Nothing else counts, since f need not work on NumPy's arrays. An index that
        # was computed from the NaN has more digits.
        if re.match(r"index -?\d{1,9} is out of bounds", str(error)):
            raise IndexError(
                f"In f, {error}. Count from 0: the first component is y[0]."
            ) from error
