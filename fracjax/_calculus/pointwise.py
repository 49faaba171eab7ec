"""Evaluating a costly scalar function on arrays, in float64 and in bounded memory."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Inexact

Values = Inexact[Array, "..."]

# The working arrays of this many points stay in a core's cache.
_CHUNK = 2048


@functools.cache
def pointwise(function: Callable[..., Array]) -> Callable[..., Values]:
    """Broadcast a function of scalars whose result has the type of its first argument.

    It must be holomorphic in any complex argument. Its partial derivatives are taken in
    forward mode, point by point. So reverse mode stores one number per point and
    argument, and a NaN in a branch that was not selected reaches no derivative.
    """
    evaluate = jax.jit(functools.partial(_in_float64, function))
    differentiable = jax.custom_jvp(lambda *args: evaluate(*args))

    def jvp(
        args: tuple[Values, ...], tangents: tuple[Values | SymbolicZero, ...]
    ) -> tuple[Values, Values]:
        value = differentiable(*args)
        change = jnp.zeros_like(value)
        for index, tangent in enumerate(tangents):
            if not isinstance(tangent, SymbolicZero):
                slope = pointwise(_partial(function, index))(*args)
                change += slope * jnp.broadcast_to(tangent, value.shape)
        return value, change

    differentiable.defjvp(jvp, symbolic_zeros=True)
    return differentiable


@functools.cache
def _partial(function: Callable[..., Array], index: int) -> Callable[..., Array]:
    """Return the partial derivative of `function` in its argument number `index`."""

    def derivative(*args: Array) -> Array:
        def of_one(x: Array) -> Array:
            return function(*args[:index], x, *args[index + 1 :])

        return jax.jvp(of_one, (args[index],), (jnp.ones_like(args[index]),))[1]

    return derivative


def _in_float64(function: Callable[..., Array], *args: Values) -> Values:
    # The code is lowered outside this context, which `argmax` and so `jnp.select` do
    # not survive when float64 is off.
    with jax.enable_x64(True):
        wide = [x.astype(jnp.promote_types(x.dtype, jnp.float64)) for x in args]
        return _in_chunks(function, *wide).astype(args[0].dtype)


def _in_chunks(function: Callable[..., Array], *args: Values) -> Values:
    """Map `function` over the broadcast arguments, one chunk of points at a time."""
    shape = jnp.broadcast_shapes(*(x.shape for x in args))
    size = math.prod(shape)
    if size == 0:
        return jnp.zeros(shape, args[0].dtype)
    count = math.ceil(size / _CHUNK)
    width = math.ceil(size / count)

    def chunked(x: Values) -> Values:
        # What all points share stays a scalar, and is worked on once.
        if x.size == 1:
            return jnp.broadcast_to(x.ravel(), count)
        flat = jnp.broadcast_to(x, shape).ravel()
        return jnp.pad(flat, (0, count * width - size)).reshape(count, width)

    axes = [None if x.size == 1 else 0 for x in args]
    on_chunk = jax.vmap(function, axes, axis_size=width)
    values = lax.map(lambda chunk: on_chunk(*chunk), [chunked(x) for x in args])
    return values.ravel()[:size].reshape(shape)
