"""A system as the loop sees it: one flat state, with any batch on a last axis."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from .._equation.delays import delays_at, is_delay, varies
from .._equation.left_side import MultiTermField
from .._equation.orders import form_of, is_order, orders_at
from .._equation.system import System
from .._input.arrays import as_inexact, as_real
from .._input.functions import field_at, history_at, region_at
from .._input.states import Lagged, State, flatten, unflatten
from .._memory.grid import Grid
from .._output.results import RESULTS
from . import resets


class Problem(NamedTuple):
    """One system, or a batch of them side by side in `lanes`.

    Attributes:
        history: takes times of the shape of the delays.
        faults: for each way of leaving the system's limits, whether a state has.
        arm, fire: those of `_jumps`, without their first argument.
        member: a single system with the structure that all the lanes share.
        per_member: maps `function(system, *inputs)` over a last axis, given the axis
            of each input, with every lane's own system.
        up_to_one: whether the orders are known to be at most 1.
    """

    y0: State
    dy0: State | None
    order_at: Callable[[Array], Float[Array, "#size *#lanes"]]
    delays_at: Callable[[Array, State], Float[Array, "delays 1 *#lanes"]]
    field: Callable[[Array, State, Lagged | None], State]
    history: Callable[[Array], Lagged] | None
    faults: Callable[[Array, State], dict[RESULTS, Bool[Array, "*lanes"]]]
    arm: Callable[[Grid, State, bool], Any]
    fire: Callable[[Grid, Array, Any, State, State], resets.Jumped]
    member: System
    per_member: Callable[..., Callable[..., Any]]
    up_to_one: bool = False

    def outside(self, t: Array, y: State) -> Bool[Array, "*#lanes"]:
        """Whether a state has left the system's region."""
        return self.faults(t, y).get(RESULTS.left_region, jnp.array(False))


def single_problem(system: System) -> Problem:
    """Flatten one system."""

    def past(t: Array) -> State:
        return flatten(history_at(system.history, t[0], system.y0))

    dy0 = system.dy0
    return Problem(
        y0=flatten(jax.tree.map(lambda leaf: as_inexact("y0", leaf), system.y0)),
        dy0=None if dy0 is None else flatten(history_at(dy0, None, system.y0, "dy0")),
        order_at=functools.partial(_flat_order, system),
        delays_at=lambda t, y: _delays(system, t, y).reshape(-1, 1),
        field=functools.partial(_flat_field, system),
        history=None if system.history is None else jax.vmap(past),
        faults=functools.partial(_faults, system),
        arm=functools.partial(resets.arm, system),
        fire=functools.partial(resets.fire, system),
        member=system,
        per_member=lambda f, *axes: jax.vmap(functools.partial(f, system), axes, -1),
    )


def batch_problem(system: System, changes: dict[str, Any]) -> Problem:
    """Flatten the copies of `system` that the rows of `changes` describe."""

    def changed_leaves(change: dict[str, Array]) -> System:
        new = system.replace(**eqx.combine(change, rest))
        return jax.tree.map(lambda a, b: None if a is b else a, new, system)

    numbers, rest = eqx.partition(changes, eqx.is_inexact_array)
    varying = jax.vmap(changed_leaves, out_axes=-1)(numbers)
    return lanes_problem(system, varying, len(jax.tree.leaves(numbers)[0]))


def lanes_problem(system: System, varying: System, lanes: int) -> Problem:
    """Flatten copies of `system` that differ in the leaves which `varying` has.

    The batch is on the last axis, where the arithmetic of a step vectorises.
    """

    def over_lanes(part: Callable[..., Any], *axes: int | None) -> Callable[..., Any]:
        def in_lane(own: System, *inputs: Any) -> Any:
            return part(single_problem(eqx.combine(own, system)), *inputs)

        mapped = jax.vmap(in_lane, (-1, *axes), -1, axis_size=lanes)
        return lambda *inputs: mapped(varying, *inputs)

    one = single_problem(system)
    y0, dy0 = over_lanes(lambda p: (p.y0, p.dy0))()
    # A shared constant delay is read from the ring in whole rows.
    shared = varying.delay is None
    own_delays = over_lanes(lambda p, t, y: p.delays_at(t, y), None, -1)
    own_history = over_lanes(lambda p, ts: p.history(ts), -1)
    shared_history = over_lanes(lambda p, ts: p.history(ts[..., 0]), None)
    return Problem(
        y0=y0,
        dy0=dy0,
        order_at=over_lanes(lambda p, t: p.order_at(t), None),
        delays_at=(lambda t, y: one.delays_at(t, one.y0)[..., None])
        if shared
        else own_delays,
        field=over_lanes(lambda p, *inputs: p.field(*inputs), None, -1, -1),
        history=one.history and (shared_history if shared else own_history),
        faults=over_lanes(lambda p, t, y: p.faults(t, y), None, -1),
        arm=over_lanes(lambda p, *inputs: p.arm(*inputs), None, -1, None),
        fire=over_lanes(lambda p, *inputs: p.fire(*inputs), None, None, -1, -1, -1),
        member=system,
        per_member=lambda f, *axes: over_lanes(lambda p, *x: f(p.member, *x), *axes),
    )


def _flat_field(system: System, t: Array, y: State, lagged: Lagged | None) -> State:
    y_lag = None
    if lagged is not None:
        shape = _delays(system, t, y).shape
        y_lag = unflatten(system.y0, lagged.reshape(*shape, -1))
    f = flatten(field_at(system.f, t, unflatten(system.y0, y), y_lag, system.args))
    return jnp.asarray(f, jnp.result_type(f, y))


def _delays(system: System, t: Array, y: State) -> Float[Array, "*delays"]:
    return delays_at(system.delay, t, unflatten(system.y0, y), system.args)


def _flat_order(system: System, t: Array) -> Float[Array, " #size"]:
    if isinstance(system.f, MultiTermField):
        order = system.f.component_orders(system.order, system.y0.ndim)
    else:
        order = orders_at(system.order, t, system.args, system.y0)
    if eqx.is_array(order) and order.ndim == 0:
        return as_real("order", order)[None]
    spread = jax.tree.map(lambda q, y: jnp.broadcast_to(q, y.shape), order, system.y0)
    return as_real("order", flatten(spread))


def _faults(system: System, t: Array, y: State) -> dict[RESULTS, Bool[Array, ""]]:
    faults = {}
    if system.region is not None:
        inside = region_at(system.region, t, unflatten(system.y0, y), system.args)
        faults[RESULTS.left_region] = ~inside
    if form_of(system.order) is not None:
        faults[RESULTS.bad_order] = ~is_order(_flat_order(system, t)).all()
    if varies(system.delay):
        wrong = ~is_delay(_delays(system, t, y), system.max_delay).all()
        faults[RESULTS.bad_delay] = wrong & jnp.isfinite(y).all()
    return faults
