"""Taking over a `vmap`, and sizing the chunks in which a batch is run.

`vmap` by itself puts its axis first, where the arithmetic of a step does not vectorise,
and works on all members at once, which overflows the cache.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.core import ShapedArray
from jaxtyping import Array, PyTree

from .operation import Arrays, Axes, Operation
from .platform import on_cpu
from .programs import Static, split
from .tracers import is_traced

_VECTOR_WIDTH = 8
_CPU_MEMBERS = 64
_CPU_VALUES = 1024  # A wider state no longer keeps its modes in a core's cache.
_DEVICE_MEMBERS = 2**16  # Bounds the memory, and what an interruption loses.
# With fewer members side by side, one run after another is faster on a CPU.
_FEWEST_SIDE_BY_SIDE = 16


def widest_chunk(size: int) -> int:
    """How many members the device best steps together, each of `size` components."""
    if not on_cpu():
        return _DEVICE_MEMBERS
    return min(_CPU_MEMBERS, max(_VECTOR_WIDTH, _CPU_VALUES // size))


def runs_side_by_side(members: int) -> bool:
    """Whether so many members are faster together than one after another."""
    return members >= _FEWEST_SIDE_BY_SIDE or not on_cpu()


def even_width(members: int, most: int, at_once: int = 1) -> int:
    """A width of at most `most` that leaves little padding in the last round."""
    rounds = math.ceil(members / (at_once * most))
    width = math.ceil(members / (at_once * rounds))
    return min(most, _VECTOR_WIDTH * math.ceil(width / _VECTOR_WIDTH))


def in_chunks[T, R](function: Callable[[T], R], batch: T, most: int) -> R:
    """Apply `function` to equal chunks of a batch, whose members are on axis 0."""
    members = len(jax.tree.leaves(batch)[0])
    width = even_width(members, most)
    slots = jnp.minimum(jnp.arange(-(-members // width) * width), members - 1)
    found = lax.map(
        function, jax.tree.map(lambda x: x[slots.reshape(-1, width)], batch)
    )
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:])[:members], found)


def in_turn[R](function: Callable[..., R]) -> Callable[..., R]:
    """`function`, which on a CPU takes a batch in its first argument run by run.

    That suits adaptive runs: side by side, all would take the steps and the Jacobians
    that any one needs.
    """
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def rule(_size: int, batched: PyTree[bool], *inputs: PyTree) -> tuple[R, PyTree]:
        varying, shared = eqx.partition(inputs, tuple(batched))
        one_by_one = on_cpu() and jax.tree.leaves(varying[0])

        def alone(varying: PyTree) -> R:
            return (mapped if one_by_one else function)(*eqx.combine(varying, shared))

        outputs = lax.map(alone, varying) if one_by_one else jax.vmap(alone)(varying)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return mapped


def with_batch_rule[T, R](
    single: Callable[[T], R], many: Callable[[T, T], R], x: T
) -> R:
    """`single(x)`, which under `vmap` becomes `many(varying, shared)`.

    `varying` has the arrays of `x` that are mapped, with the members on axis 0, and
    `shared` the rest; each has None for the other's. `many` gives its results with the
    members on axis 0, or without that axis if all members share them.
    """
    static, arrays = split(x)
    flat = jax.make_jaxpr(lambda *xs: single(static.join(xs)), return_shape=True)
    traced, like = flat(*arrays)
    # An operation would hide these from JAX: values that a function in `x` closes over,
    # and effects such as printing.
    if traced.effects or is_traced(traced.consts):
        return single(x)
    outputs = _Call(single, many, static, tuple(traced.out_avals))(*arrays)
    return jax.tree.unflatten(jax.tree.structure(like), outputs)


@dataclasses.dataclass(frozen=True)
class _Call(Operation):
    single: Callable[[PyTree], PyTree]
    many: Callable[[PyTree, PyTree], PyTree]
    static: Static
    outputs: tuple[Any, ...]

    def evaluate(self, *inputs: Array) -> Arrays:
        return jax.tree.leaves(self.single(self.static.join(inputs)))

    def shapes(self, *inputs: ShapedArray) -> tuple[ShapedArray, ...]:
        return self.outputs

    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        pairs = list(zip(inputs, axes, strict=True))
        varying = [
            None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs
        ]
        shared = [x if axis is None else None for x, axis in pairs]
        mapped = eqx.filter(self.static.join(varying), eqx.is_array)
        found = jax.tree.leaves(self.many(mapped, self.static.join(shared)))
        ranks = zip(found, self.outputs, strict=True)
        return found, [0 if x.ndim > single.ndim else None for x, single in ranks]
