"""A function whose forward and reverse modes are those of two other programs.

diffrax's good adjoints serve one mode each. `DirectAdjoint` serves both, but takes four
times as long to compile. JAX makes reverse mode by transposing forward mode, so here
the derivative is a linear primitive whose transpose is the other program's.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from .platform import on_cpu

# Of the arrays that the derivative is taken at, and of tangents or a cotangent.
Linear = Callable[[Sequence[Array], Sequence[Array]], list[Array]]
# Of those arrays: a program as a function of the ones that move, and their values.
Restricted = Callable[[Sequence[Array]], tuple[Callable[..., Array], list[Array]]]


@eqx.filter_custom_jvp
def either_mode(
    x: Any, *, plain: Callable, forward: Callable, reverse: Callable
) -> tuple[Array, Any]:
    """`plain(x)`, an array and a part without slope, differentiated as the other two.

    The functions must not close over traced values.
    """
    arrays, rebuilt = _split(x)
    return _in_turn(lambda arrays: plain(rebuilt(arrays)))(arrays)


@either_mode.def_jvp
def _either_mode_jvp(
    primals: Any,
    tangents: Any,
    *,
    plain: Callable,
    forward: Callable,
    reverse: Callable,
) -> Any:
    (x,), (dx,) = primals, tangents
    value, rest = either_mode(x, plain=plain, forward=forward, reverse=reverse)
    arrays, rebuilt = _split(x)
    leaves, structure = jax.tree.flatten(x)
    pairs = zip(leaves, structure.flatten_up_to(dx), strict=True)
    slopes = [slope for leaf, slope in pairs if eqx.is_array(leaf)]
    moving = [i for i, slope in enumerate(slopes) if slope is not None]

    def of_moving(program: Callable) -> Restricted:
        return lambda at: restricted(lambda xs: program(rebuilt(xs))[0], at, moving)

    push, pull = _push(of_moving(forward)), _pull(*map(of_moving, (forward, reverse)))
    like = ShapedArray(value.shape, value.dtype)
    inputs = *arrays, *(slopes[i] for i in moving)
    slope = _derivative.bind(
        *inputs, push=push, pull=pull, count=len(arrays), like=like
    )
    return (value, rest), (slope, jax.tree.map(lambda _: None, rest))


def _split(x: Any) -> tuple[list[Array], Callable[[Sequence[Array]], Any]]:
    """The arrays of a tree, and a function that puts others in their places."""
    arrays, rest = eqx.partition(x, eqx.is_array)
    leaves, structure = jax.tree.flatten(arrays)
    return leaves, lambda new: eqx.combine(jax.tree.unflatten(structure, new), rest)


def _push(forward: Restricted) -> Linear:
    return _in_turn(lambda at, slopes: [jax.jvp(*forward(at), list(slopes))[1]])


def _pull(forward: Restricted, reverse: Restricted) -> Linear:
    """Reverse mode, whose own derivative, as in a Hessian, is that of forward mode."""

    def backward(at: Sequence[Array], cotangent: Sequence[Array]) -> list[Array]:
        function, moving = reverse(at)
        return list(jax.vjp(function, *moving)[1](*cotangent))

    def by_columns(at: Sequence[Array], cotangent: Sequence[Array]) -> list[Array]:
        function, moving = forward(at)
        return jax.jacfwd(lambda xs: (function(*xs) * cotangent[0]).sum())(moving)

    pull = jax.custom_jvp(lambda *inputs: _in_turn(backward)(*inputs))
    pull.defjvp(functools.partial(jax.jvp, by_columns))
    return pull


def _in_turn(function: Callable) -> Callable:
    """`function`, which on a CPU takes a batch in its first argument run by run.

    Side by side, all runs would take the steps and the Jacobians that any one needs.
    """
    mapped = jax.custom_batching.custom_vmap(function)

    @mapped.def_vmap
    def rule(_size: int, batched: Any, *inputs: Any) -> Any:
        own, shared = eqx.partition(inputs, tuple(batched))
        in_turn = on_cpu() and jax.tree.leaves(own[0])

        def alone(own: Any) -> Any:
            return (mapped if in_turn else function)(*eqx.combine(own, shared))

        outputs = jax.lax.map(alone, own) if in_turn else jax.vmap(alone)(own)
        return outputs, jax.tree.map(lambda _: True, outputs)

    return mapped


def _evaluate(*inputs: Array, push: Linear, count: int, **_: Any) -> Array:
    return push(inputs[:count], inputs[count:])[0]


def _differentiate(primals: Any, tangents: Any, **parameters: Any) -> Any:
    tangents = tuple(map(ad.instantiate_zeros, tangents))
    return jax.jvp(functools.partial(_evaluate, **parameters), tuple(primals), tangents)


def _transpose(cotangent: Any, *inputs: Any, pull: Linear, count: int, **_: Any) -> Any:
    pulled = pull(inputs[:count], [ad.instantiate_zeros(cotangent)])
    pairs = zip(inputs[count:], pulled, strict=True)
    return [None] * count + [c if ad.is_undefined_primal(x) else None for x, c in pairs]


def _batch(
    inputs: Any, axes: Any, *, push: Linear, pull: Linear, count: int, like: Any
) -> tuple[Array, int]:
    pairs = list(zip(inputs, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    slopes = [batching.bdim_at_front(x, axis, size) for x, axis in pairs[count:]]
    push, pull = (jax.vmap(f, (tuple(axes[:count]), 0)) for f in (push, pull))
    like = like.update(shape=(size, *like.shape))
    inputs = *inputs[:count], *slopes
    return _derivative.bind(*inputs, push=push, pull=pull, count=count, like=like), 0


_derivative = Primitive("fracjax_derivative")
_derivative.def_impl(_evaluate)
_derivative.def_abstract_eval(lambda *_, like, **__: like)
mlir.register_lowering(_derivative, mlir.lower_fun(_evaluate, multiple_results=False))
ad.primitive_jvps[_derivative] = _differentiate
ad.primitive_transposes[_derivative] = _transpose
batching.primitive_batchers[_derivative] = _batch


def restricted(
    function: Callable[[list[Any]], Any], inputs: Sequence[Any], moving: Sequence[int]
) -> tuple[Callable[..., Any], list[Any]]:
    """`function(inputs)` as a function of the inputs that move, and their values."""

    def of_moving(*moved: Any) -> Any:
        new = dict(zip(moving, moved, strict=True))
        return function([new.get(i, x) for i, x in enumerate(inputs)])

    return of_moving, [inputs[i] for i in moving]
