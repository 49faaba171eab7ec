"""Functions that say for themselves how they are batched or transposed.

They are all one primitive, whose parameter is the `Operation`. JAX's `custom_vmap` and
`custom_vjp` cannot serve, since each gives up one of the two modes of differentiation.
"""

import abc
from collections.abc import Callable, Sequence

import jax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

Arrays = Sequence[Array]
Axes = Sequence[int | None]


class Operation(abc.ABC):
    """A function from arrays to arrays, which transformations do not look into."""

    def __call__(self, *inputs: Array) -> Arrays:
        return _primitive.bind(*inputs, operation=self)

    @abc.abstractmethod
    def evaluate(self, *inputs: Array) -> Arrays:
        """The outputs, in plain JAX."""

    @abc.abstractmethod
    def shapes(self, *inputs: ShapedArray) -> Sequence[ShapedArray]:
        """The shapes and types of the outputs."""

    @abc.abstractmethod
    def batch(self, inputs: Arrays, axes: Axes) -> tuple[Arrays, Axes]:
        """The outputs under `vmap`, and the batch axis of each."""

    def jvp(self, inputs: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """The outputs and their tangents. By default `evaluate` is differentiated."""
        moving = [i for i, x in enumerate(tangents) if not isinstance(x, ad.Zero)]
        function, at = restricted(lambda xs: self.evaluate(*xs), inputs, moving)
        return jax.jvp(function, at, [tangents[i] for i in moving])


class LinearOperation(Operation):
    """An operation that is linear in some of its inputs, and can be transposed."""

    @abc.abstractmethod
    def transpose(self, cotangents: Arrays, *inputs: Array) -> Sequence[Array | None]:
        """The cotangent of each linear input. Only the others' values may be read."""


def restricted[T](
    function: Callable[[Arrays], T], inputs: Arrays, moving: Sequence[int]
) -> tuple[Callable[..., T], list[Array]]:
    """`function(inputs)` as a function of the inputs that move, and their values."""

    def of_moving(*moved: Array) -> T:
        new = dict(zip(moving, moved, strict=True))
        return function([new.get(i, x) for i, x in enumerate(inputs)])

    return of_moving, [inputs[i] for i in moving]


def with_zeros(tangents: Arrays) -> list[Array]:
    """Tangents as arrays, where JAX has only noted that some are zero."""
    return list(map(ad.instantiate_zeros, tangents))


def batch_in_front(inputs: Arrays, axes: Axes, which: Sequence[int]) -> list[Array]:
    """Some of the inputs, each with the batch on its first axis."""
    size = next(x.shape[a] for x, a in zip(inputs, axes, strict=True) if a is not None)
    return [batching.bdim_at_front(inputs[i], axes[i], size) for i in which]


def _evaluate(*inputs: Array, operation: Operation) -> Arrays:
    return operation.evaluate(*inputs)


def _transpose(
    cotangents: Arrays, *inputs: Array, operation: LinearOperation
) -> list[Array | None]:
    found = operation.transpose(with_zeros(cotangents), *inputs)
    pairs = zip(inputs, found, strict=True)
    return [part if ad.is_undefined_primal(x) else None for x, part in pairs]


_primitive = Primitive("fracjax_operation")
_primitive.multiple_results = True
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *x, operation: operation.shapes(*x))
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_primitive] = lambda *x, operation: operation.jvp(*x)
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = lambda *x, operation: operation.batch(*x)
