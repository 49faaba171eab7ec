"""The names that a function's code looks up, and the variables behind them."""

import contextlib
import dis
import functools
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any, NamedTuple


class Lookups(NamedTuple):
    """What some code reads.

    Attributes:
        keys: for each variable that is only ever read as in `table["k"]`, those keys.
    """

    globals: set[str]
    attributes: set[str]
    keys: dict[str, set[str]]


def variables(function: FunctionType) -> dict[str, Any]:
    """Its globals, closure variables and defaults, as far as it reads them."""
    code, scope = function.__code__, function.__globals__
    names, _, keys = lookups(code)
    found = {name: scope[name] for name in names if name in scope}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # The cell is still empty.
            found[name] = cell.cell_contents
    for name in keys.keys() & found.keys():
        with contextlib.suppress(Exception):  # Then the whole of it counts.
            found[name] = {key: found[name][key] for key in keys[name]}
    found.pop("__class__", None)  # It serves `super`, whose methods an instance shows.
    return found | {"": (function.__defaults__, function.__kwdefaults__)}


@functools.lru_cache(maxsize=1024)
def lookups(code: CodeType) -> Lookups:
    steps, keys = list(_instructions(code)), {}
    for step, key, use in zip(steps, steps[1:], [*steps[2:], steps[-1]], strict=False):
        if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            keys.setdefault(step.argval, set()).add(_key(key, use))
    reads = "LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"
    return Lookups(
        {step.argval for step in steps if step.opname == "LOAD_GLOBAL"},
        {step.argval for step in steps if step.opname in reads},
        {name: found for name, found in keys.items() if None not in found},
    )


def _key(load: dis.Instruction, use: dis.Instruction) -> str | None:
    indexes = use.opname == "BINARY_SUBSCR" or use.argrepr == "[]"
    is_text = load.opname == "LOAD_CONST" and isinstance(load.argval, str)
    return load.argval if indexes and is_text else None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)
