"""The part of a field that depends on time alone, worked out ahead of the steps.

Reading a `Signal` inside the loop costs a search at every step and, in reverse mode, a
pass over all of its samples. Read for many steps at once, it costs neither.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from jax.core import eval_jaxpr
from jax.extend.core import JaxprEqn, Var
from jaxtyping import Array, Float

Entries = list[Array]

_LARGEST_ENTRY = 8  # States. Beyond that a table would outweigh the rest of the run.


class Timetable(NamedTuple):
    """`field(entries(t), t, y, lagged)` is the field that it was made from."""

    entries: Callable[[Float[Array, ""]], Entries]
    field: Callable[[Entries, Float[Array, ""], Array, Array | None], Array]


def timetable(
    field: Callable[..., Array], t: Array, y: Array, lagged: Any
) -> Timetable | None:
    """Split `field` for inputs like these, unless there is nothing to gain."""
    traced = jax.make_jaxpr(field)(t, y, lagged)
    whole, (time, *states) = traced.jaxpr, traced.jaxpr.invars
    early, late = _split(whole.eqns, states)
    fixed, timed = _split(early, [time])
    read = {id(var) for one in late for var in one.invars} | set(map(id, whole.outvars))
    handed = [var for one in timed for var in one.outvars if id(var) in read]
    size = sum(getattr(var.aval, "size", 1) for var in handed)
    if whole.effects or not 0 < size <= _LARGEST_ENTRY * y.size:
        return None

    def part(equations: list[JaxprEqn], inputs: list[Any], outputs: Any) -> Callable:
        names = whole.debug_info.with_unknown_names()
        jaxpr = whole.replace(
            eqns=equations, invars=inputs, outvars=outputs, debug_info=names
        )
        return lambda *values: eval_jaxpr(
            jaxpr, traced.consts, *jax.tree.leaves(values)
        )

    rest = part(fixed + late, [*handed, time, *states], whole.outvars)
    return Timetable(part(early, [time], handed), lambda *values: rest(*values)[0])


def _split(
    equations: Sequence[JaxprEqn], sources: Sequence[Var]
) -> tuple[list[JaxprEqn], list[JaxprEqn]]:
    """The equations that do not depend on `sources`, and those that do."""
    reached, parts = set(map(id, sources)), ([], [])
    for equation in equations:
        depends = any(id(var) in reached for var in equation.invars)
        parts[depends].append(equation)
        reached.update(map(id, equation.outvars if depends else ()))
    return parts
