"""Identifying users' functions by what they compute.

JAX knows a function by its identity. In a notebook, where a cell sets `k = 2` and
solves again, it would answer for the old `k`; and where a helper defines its field
anew, it would compile at each call. So every verb pins its functions: it traces them,
and from then on they are equal exactly if their traces are.
"""

import contextlib
import enum
import functools
import hashlib
import itertools
import re
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from types import FunctionType
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype
from jax.extend.core import JaxprEqn
from jax.tree_util import Partial
from jaxtyping import Array, PyTree

from .jaxprs import Jaxpr, bodies, is_jaxpr, opened, sites, trace, walk
from .programs import Shapes, Static, TraceKey, retracing, shapes_of, split
from .tracers import is_traced
from .variables import digest_of_numbers, is_from_library, snapshot

_REMEMBERED = 32  # Trees. Each keeps its functions alive, and all that they hold.
_FOLDERS = tuple(
    f"{Path(x).parent.as_posix()}/" for x in (jax.__file__, Path(__file__).parent)
)


def pin[T](tree: T, trial: Callable[[T], PyTree[Array]]) -> T:
    """`tree` with its functions as they are now, for the programs of one call.

    The result must not be handed back to the user, or later changes would be missed.

    Args:
        tree: holds the functions, and a `TraceKey`. Those that are pinned already are
            left as they are.
        trial: a function of a module, which calls each of them as the programs will,
            and returns all that they give.
    """
    static, arrays = split(tree)
    functions = _users_code(static)
    if not functions:
        return tree
    inputs = trial, static, shapes_of(arrays)
    if (values := snapshot(functions)) is None:
        pinned, places = _pinned(*inputs)
    else:
        pinned, places = _remembered(*inputs, values, jnp.result_type(float))
    for place, function in places:
        place.stand_for(function)
    return pinned.join(arrays)


class _Empty(NamedTuple):
    """Has the attributes that every NamedTuple has."""

    field: None


class _Pinned:
    """What programs hold in place of a user's function. Equal functions share one.

    It calls the one that was pinned last. JAX may trace a kept program again, and by
    then the variables of the function that it was first traced with may have changed.
    """

    __wrapped__: Callable[..., object] | None = None

    def stand_for(self, function: Callable[..., object]) -> None:
        if function is not self.__wrapped__:
            functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: object, **kwargs: object) -> object:
        assert self.__wrapped__ is not None
        return self.__wrapped__(*args, **kwargs)


class _Pinning(NamedTuple):
    """A tree with a `_Pinned` for each function, and the function for each of those."""

    tree: Static
    places: list[tuple[_Pinned, Callable[..., object]]]


# By the key of a tree, and the position of the function among those in it.
_in_use = weakref.WeakValueDictionary[tuple[TraceKey, int], _Pinned]()


@functools.lru_cache(maxsize=_REMEMBERED)
def _users_code(static: Static) -> tuple[object, ...]:
    """The user's functions in a tree, and the user's classes that have methods."""
    held = *_held_by_nodes(static.structure), *filter(callable, static.leaves)
    return tuple(filter(_is_users, held))


def _is_users(code: object) -> bool:
    return not (isinstance(code, _Pinned) or is_from_library(code))


def _held_by_nodes(structure: PyTree) -> Iterator[object]:
    kind, data = structure.node_data() or (type(None), None)
    if issubclass(kind, Partial):
        yield data
    elif not _is_record(kind):
        yield kind
    for child in structure.children():
        yield from _held_by_nodes(child)


def _is_record(kind: type) -> bool:
    """Whether a class only holds values, as a dict or a plain NamedTuple does."""
    if kind.__module__ in ("builtins", "collections"):
        return True
    added = set(vars(kind)) - {*vars(_Empty), *getattr(kind, "_fields", ())}
    return kind.__bases__ == (tuple,) and not added


@functools.lru_cache(maxsize=_REMEMBERED)
def _remembered(
    trial: Callable[[PyTree], PyTree], static: Static, shapes: Shapes, *_: Hashable
) -> _Pinning:
    """`_pinned`, for as long as the last arguments stay the same."""
    return _pinned(trial, static, shapes)


def _pinned(
    trial: Callable[[PyTree], PyTree], static: Static, shapes: Shapes
) -> _Pinning:
    key, places = _key(trial, static, shapes), []

    def wrap(function: Callable[..., object]) -> Callable[..., object]:
        if not _is_users(function):
            return function
        place = _in_use.setdefault((key, len(places)), _Pinned())
        places.append((place, function))
        return place

    def mark(part: object) -> object:
        if isinstance(part, TraceKey):
            return TraceKey((part.digest, key.digest), part.nested or key.nested)
        if isinstance(part, Partial):
            return Partial(wrap(part.func), *part.args, **part.keywords)
        return wrap(part) if isinstance(part, FunctionType) else part

    tree = static.join(itertools.repeat(np.zeros(())))
    whole = Partial | TraceKey
    marked = jax.tree.map(mark, tree, is_leaf=lambda x: isinstance(x, whole))
    return _Pinning(split(marked)[0], places)


def _key(trial: Callable[[PyTree], PyTree], static: Static, shapes: Shapes) -> TraceKey:
    def outputs(arrays: list[Array]) -> list[Array]:
        return jax.tree.leaves(
            eqx.filter(trial(static.join(arrays)), eqx.is_array_like)
        )

    inputs = [
        jax.ShapeDtypeStruct(shape, canonicalize_dtype(dtype, True))
        for shape, dtype in shapes
    ]
    traced = trace(outputs, inputs)
    equations = [site.equation for site in sites(traced)]
    nested = any(map(_holds_users_code, equations))
    # A callback or a rule for derivatives is Python, of which a trace shows nothing.
    hidden = any(map(_hides_code, equations))
    with retracing(object()) if nested else contextlib.nullcontext():
        digests = [_digest(trace(outputs, inputs) if nested else traced)]
        if nested and hidden:
            with contextlib.suppress(Exception):  # Then it will not be differentiated.
                digests.append(_digest(trace(_gradient(outputs), inputs)))
    return TraceKey((*digests, static if hidden else None), nested)


def _gradient[T](function: Callable[[T], list[Array]]) -> Callable[[T], PyTree]:
    return eqx.filter_grad(lambda x: sum(jnp.sum(jnp.real(y)) for y in function(x)))


def _holds_users_code(equation: JaxprEqn) -> bool:
    files = (opened(body).debug_info.func_filename for body in bodies(equation))
    return not all(
        file and Path(file).as_posix().startswith(_FOLDERS) for file in files
    )


def _hides_code(equation: JaxprEqn) -> bool:
    is_librarys = any(map(is_jaxpr, bodies(equation))) and not _holds_users_code(
        equation
    )
    return not (is_librarys or all(map(_is_plain, equation.params.values())))


def _is_plain(parameter: object) -> bool:
    """Whether a parameter of an equation prints all that there is to it."""
    if isinstance(parameter, tuple | list):
        return all(map(_is_plain, parameter))
    if isinstance(
        parameter, int | float | str | enum.Enum | np.dtype | np.generic | None
    ):
        return True
    runs = callable(parameter) or hasattr(parameter, "call_wrapped")
    return type(parameter).__module__.startswith("jax") and not runs


def _digest(jaxpr: Jaxpr) -> Hashable:
    """Equal for two traces only if they take the same steps with the same numbers."""
    steps, fresh = [], itertools.count()

    def visit(equation: JaxprEqn, operands: list[Hashable]) -> list[Hashable]:
        parameters = [(name, _text(x)) for name, x in equation.params.items()]
        steps.append((equation.primitive.name, operands, parameters))
        return [next(fresh) for _ in equation.outvars]

    def constant(value: object) -> Hashable:
        # A value that the user's own `grad` or `vmap` is following never comes again.
        return uuid.uuid4() if is_traced(value) else digest_of_numbers(value)

    inputs: list[Hashable] = [next(fresh) for _ in opened(jaxpr).invars]
    steps.append(walk(jaxpr, inputs, visit, constant))
    return hashlib.blake2b(repr(steps).encode()).digest()


def _text(parameter: object) -> object:
    if isinstance(parameter, tuple | list):
        return [_text(part) for part in parameter]
    if is_jaxpr(parameter):
        return _digest(parameter)
    if isinstance(parameter, np.ndarray):
        return digest_of_numbers(parameter)
    return re.sub(r" at 0x\w+", "", repr(parameter))
