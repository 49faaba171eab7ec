"""Reading and writing the rows of an array at a traced position, in place.

Plain reads and writes are the fastest in forward mode. But for their transposes XLA
copies the whole array in every iteration, and a gradient then takes quadratic time. So
they are linear operations with transposes of their own.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jaxtyping import Array, Int

from .operation import Arrays, Axes, LinearOperation, batch_in_front, with_zeros


def rows(x: Array, start: Int[Array, ""], count: int) -> Array:
    """`x[start : start + count]` for a non-negative `start`."""
    return _slice(x, start, count, 0)


def set_rows(x: Array, start: Int[Array, ""], new: Array) -> Array:
    """`x` with `new` in the rows from `start`, whatever they held."""
    return _Write(axis=0, count=len(new), blank=False)(x, start, new)[0]


def fill_rows(x: Array, start: Int[Array, ""], new: Array) -> Array:
    """`set_rows` for rows that still hold zeros, which reverse mode need not clear."""
    return _Write(axis=0, count=len(new), blank=True)(x, start, new)[0]


def take_rows(x: Array, slots: Int[Array, " count"]) -> tuple[Array, Array]:
    """`x` and `x[slots]`. Go on with this `x`, whose cotangent is updated in place."""
    x, taken = _Read()(x, slots)
    return x, taken


@dataclasses.dataclass(frozen=True)
class _Write(LinearOperation):
    """Takes an array, the first row to write, and the new rows."""

    axis: int
    count: int
    blank: bool

    def evaluate(self, *inputs: Array) -> Arrays:
        return [_update(*inputs, axis=self.axis)]

    def shapes(self, *inputs: ShapedArray) -> list[ShapedArray]:
        return [inputs[0]]

    def jvp(self, inputs: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        dx, d_new = with_zeros(tangents[::2])
        slope = self(dx, inputs[1], d_new)
        return self(*inputs), slope

    def transpose(self, cotangents: Arrays, *inputs: Array) -> list[Array | None]:
        (rest,), start = cotangents, inputs[1]
        written = _slice(rest, start, self.count, self.axis)
        if not self.blank:
            # Since this depends on the rows that were read, XLA needs no copy of them.
            slots = start + jnp.arange(self.count, dtype=start.dtype)
            rest = _added(rest, slots, -written, self.axis)
        return [rest, None, written]

    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        if axes[1] is not None:
            write = jax.vmap(functools.partial(_update, axis=self.axis), tuple(axes))
            return [write(*inputs)], [0]
        # In front, where a loop carries its batch axis: moving it would copy the array.
        x, new = batch_in_front(inputs, axes, (0, 2))
        return dataclasses.replace(self, axis=self.axis + 1)(x, inputs[1], new), [0]


@dataclasses.dataclass(frozen=True)
class _Read(LinearOperation):
    """Takes an array and the rows to read."""

    def evaluate(self, *inputs: Array) -> Arrays:
        x, slots = inputs
        return x, x.at[slots].get(mode="promise_in_bounds")

    def shapes(self, *inputs: ShapedArray) -> list[ShapedArray]:
        x, slots = inputs
        return [x, x.update(shape=(*slots.shape, *x.shape[1:]))]

    def jvp(self, inputs: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        return self(*inputs), self(tangents[0], inputs[1])

    def transpose(self, cotangents: Arrays, *inputs: Array) -> list[Array | None]:
        rest, taken = cotangents
        return [_added(rest, inputs[1], taken, 0), None]

    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        found = None if axes[0] is None else 0, 0
        return jax.vmap(self.evaluate, tuple(axes), found)(*inputs), found


def _added(x: Array, slots: Int[Array, " count"], new: Array, axis: int) -> Array:
    """`x` with `new` added to the rows at `slots` along `axis`."""
    return x.at[*(slice(None),) * axis, slots].add(new, mode="promise_in_bounds")


def _slice(x: Array, start: Array, count: int, axis: int) -> Array:
    return lax.dynamic_slice_in_dim(x, start, count, axis, allow_negative_indices=False)


def _update(x: Array, start: Array, new: Array, *, axis: int) -> Array:
    return lax.dynamic_update_slice_in_dim(
        x, new, start, axis, allow_negative_indices=False
    )
