"""A quick proof that a function still computes what it did, which spares a trace.

It covers functions that read only numbers, arrays, the numerical libraries, other such
functions, and plain containers of those. About anything else it proves nothing, and
says so.
"""

import functools
import opcode
import sys
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FunctionType, ModuleType

import equinox as eqx
import jax
import numpy as np
from jax.tree_util import Partial

from .jaxprs import as_numbers
from .programs import TraceKey
from .tracers import is_traced

_LIBRARIES = frozenset("diffrax equinox fracjax jax math numpy scipy".split())
_PLAIN = int | float | complex | str | np.generic | None
# Built-in functions through which any variable can be reached.
_BACK_DOORS = frozenset("__import__ eval exec globals input open".split())
_MOST_VALUES = 500  # To go through more would take longer than a trace.


class _Mutable(Exception):
    """A value may change in ways that only a trace would show."""


def snapshot(functions: tuple[object, ...]) -> Hashable | None:
    """All that the functions read besides their arguments, or None if unknown."""
    try:
        return _frozen(functions, set(), iter(range(_MOST_VALUES)))
    except (_Mutable, RecursionError, ValueError):  # The last is for an empty cell.
        return None


def is_from_library(value: object) -> bool:
    """Whether it is a module, function or class of fracjax or a numerical library."""
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0] in _LIBRARIES
    home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(home, str) and isinstance(name, str)):
        return False
    module = sys.modules.get(home)
    # By identity, since a library's wrapper may hold a function of the user's.
    return is_from_library(module) and getattr(module, name, None) is value


def digest_of_numbers(value: object) -> Hashable:
    """Equal for two numbers or arrays only if they are, bit for bit."""
    array = as_numbers(value)
    return array.shape, array.dtype.str, hash(array.tobytes())


def _frozen(value: object, seen: set[int], budget: Iterator[int]) -> Hashable:
    """A copy of all that `value` holds now, for comparing with a later one.

    Args:
        seen: the functions met so far, since they may call each other in a circle.
        budget: yields once for each value that may still be looked at.
    """
    if next(budget, None) is None:
        raise _Mutable
    if isinstance(value, _PLAIN):
        return repr(value)
    if type(value) is np.ndarray and value.dtype != object:
        return digest_of_numbers(value)
    if isinstance(value, jax.Array) and not is_traced(value):
        return digest_of_numbers(value)
    if is_from_library(value):
        return id(value)
    if not isinstance(value, FunctionType):
        return type(value), *[_frozen(part, seen, budget) for part in _contents(value)]
    if id(value) in seen:
        return value
    seen.add(id(value))
    return value, value.__code__, _frozen(_variables(value), seen, budget)


def _contents(value: object) -> Iterable[object]:
    """What a container holds, if it is of a kind that runs none of the user's code."""
    if type(value) is tuple or type(value) is list:
        return value
    if type(value) is dict:
        return [*value, *value.values()]
    if type(value) is Partial:
        return value.func, value.args, value.keywords
    # A `System`, say. Its methods are a library's, and so read nothing else.
    if isinstance(value, eqx.Module | TraceKey) and is_from_library(type(value)):
        return vars(value).values()
    raise _Mutable


def _variables(function: FunctionType) -> tuple[object, ...]:
    """A function's globals, closure variables, defaults and attributes."""
    names, scope = _names(function.__code__), function.__globals__
    return (
        *(scope[name] for name in names if name in scope),
        *(cell.cell_contents for cell in function.__closure__ or ()),
        function.__defaults__,
        *(function.__kwdefaults__ or {}).values(),
        *vars(function).values(),
    )


@functools.lru_cache(maxsize=256)
def _names(code: CodeType) -> tuple[str, ...]:
    """The names that may be globals, in this code and in the functions it defines."""
    imports = opcode.opmap["IMPORT_NAME"] in code.co_code[::2]
    if imports or not _BACK_DOORS.isdisjoint(code.co_names):
        raise _Mutable
    inner = (part for part in code.co_consts if isinstance(part, CodeType))
    return (*code.co_names, *(name for part in inner for name in _names(part)))
