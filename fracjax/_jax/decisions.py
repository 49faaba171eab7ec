"""The decisions that a field takes on the time alone, read from its trace.

Its values would hide a pulse that acts only on some states, or whose height is zero for
now. Its comparisons, roundings and kinks do not.
"""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.extend.core import JaxprEqn
from jaxtyping import Array, Float, Shaped

from .jaxprs import Jaxpr, bodies, opened, walk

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
    """An array of the field, or None if it takes the state to work it out."""

    array: Array | None
    on_time: bool = False


def decisions_at(field: Jaxpr, t: Float[Array, ""]) -> list[Decision]:
    """The decisions of a traced field, whose first input is the time, in code order."""
    found: list[Decision] = []

    def follow(jaxpr: Jaxpr, inputs: Sequence[_Value]) -> list[_Value]:
        return walk(jaxpr, inputs, visit, lambda x: _Value(cast(Array, x)))

    def visit(equation: JaxprEqn, operands: list[_Value]) -> list[_Value]:
        parameters = equation.params
        for branch in parameters.get("branches", ()):
            follow(branch, operands[1:])
        # The first is one decision, and the kinks inside the second cancel.
        opaque = parameters.get("name") in ("searchsorted", "logaddexp")
        if equation.primitive.name in _CALLS and not opaque:
            return follow(next(bodies(equation)), operands)
        arrays = [operand.array for operand in operands if operand.array is not None]
        if equation.effects or len(arrays) < len(operands):
            return [_Value(None)] * len(equation.outvars)
        results = _evaluate(equation, arrays)
        if on_time := any(operand.on_time for operand in operands):
            name = parameters.get("name", equation.primitive.name)
            found.extend(filter(None, (_decision(name, arrays, x) for x in results)))
        return [_Value(result, on_time) for result in results]

    states = [_Value(None)] * (len(opened(field).invars) - 1)
    follow(field, [_Value(t, on_time=True), *states])
    return found


def _evaluate(equation: JaxprEqn, operands: Sequence[Array]) -> list[Array]:
    primitive = equation.primitive
    results = primitive.bind(*operands, **primitive.get_bind_params(equation.params))
    return jax.tree.leaves(results)


def _decision(
    operation: str, operands: Sequence[Array], result: Array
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
