"""Reading and writing the rows of an array at a traced position, in place.

Plain reads and writes are the fastest in forward mode. But for their transposes XLA
copies the whole array in every iteration, and a gradient then takes quadratic time, or
it scatters, which JAX 0.10 cannot do within one kernel. So they are linear primitives
with transposes of their own.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Int

from .kernel import NEEDS_HINT
from .platform import on_cpu

_FEW_VALUES = 256  # More than a loop of one kernel is likely to move at once.


def rows(x: Array, start: Int[Array, ""], count: int) -> Array:
    """`x[start : start + count]` for a non-negative `start`."""
    return _slice(x, start, count, 0)


def set_rows(x: Array, start: Int[Array, ""], new: Array) -> Array:
    """`x` with `new` in the rows from `start`, whatever they held."""
    return _write.bind(x, start, new, axis=0, count=len(new), blank=False)


def fill_rows(x: Array, start: Int[Array, ""], new: Array) -> Array:
    """`set_rows` for rows that still hold zeros, which reverse mode need not clear."""
    return _write.bind(x, start, new, axis=0, count=len(new), blank=True)


def take_rows(x: Array, slots: Int[Array, " count"]) -> tuple[Array, Array]:
    """`x` and `x[slots]`. Go on with this `x`, whose cotangent is updated in place."""
    x, taken = _read.bind(x, slots)
    return x, taken


def _added(x: Array, slots: Int[Array, " count"], new: Array, axis: int) -> Array:
    """`x` with `new` added to the rows at `slots` along `axis`."""
    if not (NEEDS_HINT and on_cpu() and new.size <= _FEW_VALUES):
        index = *(slice(None),) * axis, slots
        return x.at[index].add(new, mode="promise_in_bounds")

    def add_row(i: Array, x: Array) -> Array:
        row = _slice(x, slots[i], 1, axis) + _slice(new, i, 1, axis)
        return _evaluate(x, slots[i], row, axis=axis)

    return lax.fori_loop(0, len(slots), add_row, x)


def _slice(x: Array, start: Array, count: int, axis: int) -> Array:
    return lax.dynamic_slice_in_dim(x, start, count, axis, allow_negative_indices=False)


def _evaluate(x: Array, start: Array, new: Array, *, axis: int, **_: Any) -> Array:
    return lax.dynamic_update_slice_in_dim(
        x, new, start, axis, allow_negative_indices=False
    )


def _differentiate(primals: Any, tangents: Any, **parameters: Any) -> Any:
    dx, d_new = map(ad.instantiate_zeros, tangents[::2])
    slope = _write.bind(dx, primals[1], d_new, **parameters)
    return _write.bind(*primals, **parameters), slope


def _transpose(cotangent: Any, *inputs: Any, axis: int, count: int, blank: bool) -> Any:
    rest, start = ad.instantiate_zeros(cotangent), inputs[1]
    written = _slice(rest, start, count, axis)
    if not blank:
        # Since this depends on the rows that were read, XLA needs no copy of them.
        rest = _added(
            rest, start + jnp.arange(count, dtype=start.dtype), -written, axis
        )
    pairs = zip(inputs, (rest, None, written), strict=True)
    return [part if ad.is_undefined_primal(given) else None for given, part in pairs]


def _batch(
    inputs: Any, axes: Any, *, axis: int, **parameters: Any
) -> tuple[Array, int]:
    if axes[1] is not None:
        write = jax.vmap(functools.partial(_evaluate, axis=axis), tuple(axes))
        return write(*inputs), 0
    size = next(x.shape[a] for x, a in zip(inputs, axes, strict=True) if a is not None)
    # In front, where a loop carries its batch axis: moving it would copy the array.
    x, new = (batching.bdim_at_front(inputs[i], axes[i], size) for i in (0, 2))
    return _write.bind(x, inputs[1], new, axis=axis + 1, **parameters), 0


_write = Primitive("fracjax_write")
_write.def_impl(_evaluate)
_write.def_abstract_eval(lambda x, *_, **__: x)
mlir.register_lowering(_write, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_write] = _differentiate
ad.primitive_transposes[_write] = _transpose
batching.primitive_batchers[_write] = _batch


def _gathered(x: Array, slots: Array) -> tuple[Array, Array]:
    return x, x.at[slots].get(mode="promise_in_bounds")


def _read_shapes(x: Any, slots: Any) -> tuple[Any, Any]:
    return x, x.update(shape=(*slots.shape, *x.shape[1:]))


def _differentiate_read(primals: Any, tangents: Any) -> Any:
    return _read.bind(*primals), _read.bind(tangents[0], primals[1])


def _transpose_read(cotangents: Any, x: Any, slots: Array) -> Any:
    rest, taken = map(ad.instantiate_zeros, cotangents)
    return _added(rest, slots, taken, 0), None


def _batch_read(inputs: Any, axes: Any) -> Any:
    kept = None if axes[0] is None else 0
    return jax.vmap(_gathered, tuple(axes), (kept, 0))(*inputs), (kept, 0)


_read = Primitive("fracjax_read")
_read.multiple_results = True
_read.def_impl(_gathered)
_read.def_abstract_eval(_read_shapes)
mlir.register_lowering(_read, mlir.lower_fun(_gathered))
ad.primitive_jvps[_read] = _differentiate_read
ad.primitive_transposes[_read] = _transpose_read
batching.primitive_batchers[_read] = _batch_read
