"""Compiled programs, kept in one bounded cache.

`jax.jit` keeps every program of a function for as long as the function lives, and each
takes megabytes and dozens of memory mappings, of which Linux allows 65,530.
"""

import dataclasses
import functools
import logging
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, NoReturn

import jax
import numpy as np
from jaxtyping import Array, PyTree

from .tracers import is_transformed

Shapes = tuple[tuple[tuple[int, ...], np.dtype], ...]

MOST_PROGRAMS = 64

_ARRAYS = jax.Array, np.ndarray, np.generic
# XLA's default is 256 bits, and a CPU without wider vectors ignores the wish. Only the
# outermost program can take options.
_WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}

# JAX's own caches hold a trace for each value of this context.
retracing = jax.make_user_context()


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class TraceKey:
    """Stands in a tree for what its functions compute. `pin` fills it in.

    Attributes:
        digest: equal for two trees only if their functions trace alike.
        nested: whether those functions hand others to `jit`, `cond` or the like, for
            which JAX would answer from an older trace.
    """

    digest: Hashable = None
    nested: bool = False


class Static(NamedTuple):
    """A tree without its arrays. It is much quicker to make than Equinox's.

    Attributes:
        leaves: None in the place of each array.
    """

    structure: PyTree
    leaves: tuple[Hashable, ...]

    def join(self, arrays: Iterable[object]) -> PyTree:
        """The tree with these in the places of its arrays."""
        supply = iter(arrays)
        leaves = [next(supply) if leaf is None else leaf for leaf in self.leaves]
        return self.structure.unflatten(leaves)


def split(tree: PyTree) -> tuple[Static, list[Array]]:
    """The part of a tree that a program is compiled for, and its arrays."""
    leaves, structure = jax.tree.flatten(tree)
    rest = tuple([None if isinstance(leaf, _ARRAYS) else leaf for leaf in leaves])
    arrays = [x for x, other in zip(leaves, rest, strict=True) if other is None]
    return Static(structure, rest), arrays


def shapes_of(arrays: Iterable[Array]) -> Shapes:
    return tuple([(x.shape, x.dtype) for x in arrays])


class compiled[**P, R]:
    """A decorator like `equinox.filter_jit`, for all that may call a user's function.

    Arrays are traced and all else is static. Users' functions must have been through
    `pin`, or a program would keep the values that they read when it was compiled.
    """

    def __init__(self, function: Callable[P, R]):
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        program, arrays = self._program_for((args, kwargs))
        return program(*arrays)

    def ahead(self, *args: P.args, **kwargs: P.kwargs) -> Callable[P, R]:
        """Compile for arguments like these, and give a function for any thread to call.

        A thread would otherwise compile for itself, and in the default precision.
        """
        program, arrays = self._program_for((args, kwargs))
        executable = program.lower(*arrays).compile()
        return lambda *args, **kwargs: executable(*split((args, kwargs))[1])

    def _program_for(self, inputs: PyTree) -> tuple[jax.stages.Wrapped, list[Array]]:
        static, arrays = split(inputs)
        key = self._function, static, shapes_of(arrays), is_transformed()
        return _program(*key), arrays


@functools.lru_cache(maxsize=MOST_PROGRAMS)
def _program(
    function: Callable[..., object], static: Static, _shapes: Shapes, inner: bool
) -> jax.stages.Wrapped:
    """A `jit` for one program. JAX lets go of the program along with it."""

    def run(*arrays: Array) -> object:
        args, kwargs = inputs = static.join(arrays)
        parts = jax.tree.leaves(inputs, is_leaf=lambda x: isinstance(x, TraceKey))
        keys = tuple(x for x in parts if isinstance(x, TraceKey) and x.nested)
        with retracing(keys or retracing.value):
            return function(*args, **kwargs)

    run.__name__ = function.__name__
    return jax.jit(run, compiler_options=None if inner else _WIDE_VECTORS)


class _Abandoned(Exception):
    """Raised by a callback, to end the program that called it."""


def abandon_program() -> NoReturn:
    """From inside a callback, end the running program without JAX logging a fault."""
    logging.getLogger("jax._src.debugging").addFilter(_is_a_fault)
    raise _Abandoned


def _is_a_fault(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is _Abandoned)
