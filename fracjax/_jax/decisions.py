"""The decisions that a field takes on the time alone, read from its trace.

Its values would hide a pulse that acts only on some states, or whose height is zero for
now. Its comparisons, roundings and kinks do not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.extend import core
from jaxtyping import Array, Float, Shaped

_CALLS = frozenset("closed_call custom_jvp_call custom_vjp_call jit remat2".split())
# How likely a decision is to be the cause of a jump. Tables are often interpolated.
NO_CAUSE, _LOOKUP, _SWITCH = range(3)


class Decision(NamedTuple):
    """An outcome changes as its margin, a smooth function, passes some fixed level.

    Outcomes are Boolean for comparisons. A kink, or an outcome that only combines
    earlier ones, has the rank `NO_CAUSE` and no margin.
    """

    outcomes: Shaped[Array, "*shape"]
    margins: Float[Array, "*shape"] | None = None
    rank: int = NO_CAUSE


class _Value(NamedTuple):
    array: Any
    moves: bool = False


def decisions_at(traced: Any, t: Float[Array, ""]) -> list[Decision]:
    """In the order of the code, for a closed jaxpr whose first input is the time."""
    states = [None] * (len(traced.jaxpr.invars) - 1)
    found: list[Decision] = []
    _follow(traced, [_Value(t, moves=True), *states], found)
    return found


def _follow(traced: Any, inputs: Sequence[Any], found: list[Decision]) -> list[Any]:
    """Evaluate what needs no input that is None, and add its decisions to `found`."""
    jaxpr, consts = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    given = *map(_Value, consts), *inputs
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], given, strict=True))

    def read(atom: Any) -> _Value | None:
        return _Value(atom.val) if isinstance(atom, core.Literal) else values.get(atom)

    for equation in jaxpr.eqns:
        operands, parameters = list(map(read, equation.invars)), equation.params
        for branch in parameters.get("branches", ()):
            _follow(branch, operands[1:], found)
        # The first is one decision, and the kinks inside the second cancel.
        opaque = parameters.get("name") in ("searchsorted", "logaddexp")
        if equation.primitive.name in _CALLS and not opaque:
            body = parameters.get("jaxpr") or parameters["call_jaxpr"]
            results = _follow(body, operands, found)
        elif equation.effects or any(operand is None for operand in operands):
            continue
        else:
            results = _evaluate(equation, operands, found)
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _evaluate(
    equation: core.JaxprEqn, operands: Sequence[Any], found: list[Decision]
) -> list[_Value]:
    primitive, arrays = equation.primitive, [operand.array for operand in operands]
    results: Any = primitive.bind(*arrays, **primitive.get_bind_params(equation.params))
    results = results if primitive.multiple_results else [results]
    moves = any(operand.moves for operand in operands)
    if moves:
        operation = equation.params.get("name", primitive.name)
        found += filter(None, (_decision(operation, arrays, x) for x in results))
    return [_Value(result, moves) for result in results]


def _decision(
    operation: str, operands: Sequence[Any], result: Array
) -> Decision | None:
    is_whole = result.dtype == bool or jnp.issubdtype(result.dtype, jnp.integer)
    if operation == "searchsorted" and len(operands) == 2:
        return Decision(
            result, _past_nearest(operands[0], operands[1], result), _LOOKUP
        )
    if all(jnp.issubdtype(jnp.result_type(x), jnp.floating) for x in operands):
        match operation, operands:
            case "ge" | "gt" | "le" | "lt", (a, b):
                return Decision(result, a - b, _SWITCH)
            case "ceil" | "floor" | "round" | "sign", (a,):
                return Decision(result, a, _SWITCH)
            case "convert_element_type", (a,) if is_whole:
                return Decision(result, a, _SWITCH)
            case "rem", (a, b):
                return Decision(jnp.round((a - result) / b), a / b, _SWITCH)
            case "max" | "min", (a, b):
                return Decision(jnp.sign(a - b))
            case "abs", (a,):
                return Decision(jnp.sign(a))
    return Decision(result) if is_whole else None


def _past_nearest(table: Array, x: Array, place: Array) -> Array:
    """`x` less the nearer of the two entries between which it has its `place`."""
    low, high = (x - jnp.take(table, i, mode="clip") for i in (place - 1, place))
    return jnp.where(abs(low) < abs(high), low, high)
