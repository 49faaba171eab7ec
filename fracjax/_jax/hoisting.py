"""Hoisting the part of a field that depends on time alone out of the loop.

Reading a `Signal` inside the loop costs a search at every step and, in reverse mode, a
pass over all of its samples. Read for many steps at once, it costs neither.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
from jax.core import eval_jaxpr
from jax.extend.core import JaxprEqn
from jaxtyping import Array, Float, PyTree

from .jaxprs import Jaxpr, opened, sites, trace

Forcing = list[Array]

# In states. A larger forcing, kept for each step, would outweigh the rest of the run.
_LARGEST_FORCING = 8


class Hoisted(NamedTuple):
    """`field(forcing(t), t, y, lagged)` is the field that these were made from."""

    forcing: Callable[[Float[Array, ""]], Forcing]
    field: Callable[[Forcing, Float[Array, ""], Array, Array | None], Array]


def hoist(
    field: Callable[[Array, Array, Array | None], Array],
    t: Float[Array, ""],
    y: Array,
    lagged: Array | None,
) -> Hoisted | None:
    """Split `field` for inputs like these, unless there is nothing to gain."""
    traced = trace(field, t, y, lagged)
    whole = opened(traced)
    time, *states = whole.invars
    on_state = _dependent(traced, [False] + [True] * len(states))
    on_time = _dependent(traced, [True] + [False] * len(states))
    early = [one for one in whole.eqns if id(one) not in on_state]
    late = [one for one in whole.eqns if id(one) in on_state or id(one) not in on_time]
    read = {id(var) for one in late for var in one.invars} | set(map(id, whole.outvars))
    timed = (var for one in early if id(one) in on_time for var in one.outvars)
    forcing = [var for var in timed if id(var) in read]
    size = sum(getattr(var.aval, "size", 1) for var in forcing)
    if whole.effects or not 0 < size <= _LARGEST_FORCING * y.size:
        return None
    rest = _part(traced, late, [*forcing, time, *states], whole.outvars)
    return Hoisted(_part(traced, early, [time], forcing), lambda *x: rest(*x)[0])


def _dependent(traced: Jaxpr, chosen: list[bool]) -> set[int]:
    """The identities of the equations that depend on the chosen inputs."""
    return {id(site.equation) for site in sites(traced, chosen) if any(site.depends)}


def _part(
    traced: Jaxpr,
    equations: list[JaxprEqn],
    inputs: Sequence[object],
    outputs: Sequence[object],
) -> Callable[..., list[Array]]:
    """Some equations of a traced function, as a function of their own."""
    whole = opened(traced)
    names = whole.debug_info.with_unknown_names()
    part = whole.replace(
        eqns=equations, invars=inputs, outvars=outputs, debug_info=names
    )

    def evaluate(*values: PyTree[Array]) -> list[Array]:
        return eval_jaxpr(part, traced.consts, *jax.tree.leaves(values))

    return evaluate
