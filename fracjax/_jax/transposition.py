"""A function whose forward and reverse modes are those of two other programs.

diffrax's good adjoints serve one mode each. `DirectAdjoint` serves both, but takes four
times as long to compile. JAX makes reverse mode by transposing forward mode, so here
the derivative is a linear operation whose transpose is the other program's.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
from jax.core import ShapedArray
from jaxtyping import Array, PyTree

from .batching import in_turn
from .operation import Arrays, Axes, LinearOperation, batch_in_front, restricted
from .programs import split

# From a tree to an array, and a second result that has no derivative.
Program = Callable[[PyTree], tuple[Array, PyTree]]
# Takes the arrays that the derivative is taken at, and tangents or a cotangent.
Linear = Callable[[Arrays, Arrays], Arrays]
# Takes those arrays. Gives a program as a function of the ones that move, and those.
Restricted = Callable[[Arrays], tuple[Callable[..., Array], list[Array]]]


class Programs(NamedTuple):
    """Three ways to compute one function. None may close over traced values."""

    plain: Program
    forward: Program
    reverse: Program


@eqx.filter_custom_jvp
def in_both_modes(x: PyTree, *, programs: Programs) -> tuple[Array, PyTree]:
    """`programs.plain(x)`, differentiated as the program for that mode is."""
    static, arrays = split(x)
    return in_turn(lambda arrays: programs.plain(static.join(arrays)))(arrays)


@in_both_modes.def_jvp
def _in_both_modes_jvp(
    primals: PyTree, tangents: PyTree, *, programs: Programs
) -> tuple[PyTree, PyTree]:
    (x,), (dx,) = primals, tangents
    value, rest = in_both_modes(x, programs=programs)
    static, arrays = split(x)
    pairs = zip(static.leaves, static.structure.flatten_up_to(dx), strict=True)
    slopes = [slope for leaf, slope in pairs if leaf is None]
    moving = [i for i, slope in enumerate(slopes) if slope is not None]

    def of_moving(program: Program) -> Restricted:
        return lambda at: restricted(lambda xs: program(static.join(xs))[0], at, moving)

    forward, reverse = of_moving(programs.forward), of_moving(programs.reverse)
    like = ShapedArray(value.shape, value.dtype)
    derivative = _Derivative(_jvp(forward), _vjp(forward, reverse), len(arrays), like)
    (slope,) = derivative(*arrays, *(slopes[i] for i in moving))
    return (value, rest), (slope, jax.tree.map(lambda _: None, rest))


@dataclasses.dataclass(frozen=True)
class _Derivative(LinearOperation):
    """Takes the `count` arrays that it is the derivative at, and then the tangents."""

    forward: Linear
    reverse: Linear
    count: int
    like: ShapedArray

    def evaluate(self, *inputs: Array) -> Arrays:
        return self.forward(inputs[: self.count], inputs[self.count :])

    def shapes(self, *inputs: ShapedArray) -> list[ShapedArray]:
        return [self.like]

    def transpose(self, cotangents: Arrays, *inputs: Array) -> list[Array | None]:
        return [*[None] * self.count, *self.reverse(inputs[: self.count], cotangents)]

    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        count = self.count
        slopes = batch_in_front(inputs, axes, range(count, len(inputs)))
        forward, reverse = (
            jax.vmap(f, (tuple(axes[:count]), 0)) for f in (self.forward, self.reverse)
        )
        like = self.like.update(shape=(len(slopes[0]), *self.like.shape))
        return _Derivative(forward, reverse, count, like)(*inputs[:count], *slopes), [0]


def _jvp(forward: Restricted) -> Linear:
    return in_turn(lambda at, slopes: [jax.jvp(*forward(at), list(slopes))[1]])


def _vjp(forward: Restricted, reverse: Restricted) -> Linear:
    """Reverse mode, whose own derivative, as in a Hessian, is that of forward mode."""

    def backward(at: Arrays, cotangent: Arrays) -> list[Array]:
        function, moving = reverse(at)
        return list(jax.vjp(function, *moving)[1](*cotangent))

    def by_columns(at: Arrays, cotangent: Arrays) -> list[Array]:
        function, moving = forward(at)
        return jax.jacfwd(lambda xs: (function(*xs) * cotangent[0]).sum())(moving)

    vjp = jax.custom_jvp(lambda *inputs: in_turn(backward)(*inputs))
    vjp.defjvp(functools.partial(jax.jvp, by_columns))
    return vjp
