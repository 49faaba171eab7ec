"""A system as the loop sees it: one flat state, with any batch on a last axis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Inexact, PyTree

from ._arrays import Lagged, State
from ._callables import field_at, history_at, region_at
from ._system import System
from ._trees import as_inexact, as_real


class Problem(NamedTuple):
    """One system, or a batch of them side by side in `lanes`.

    `history` takes times of the shape of `delays`. `member` is a single system with
    the structure that all the lanes share.
    """

    y0: State
    order: Float[Array, "#size *#lanes"]
    delays: Float[Array, "delays 1 *#lanes"] | None
    field: Callable[[Array, State, Lagged | None], State]
    history: Callable[[Array], Lagged] | None
    inside: Callable[[Array, State], Bool[Array, "*lanes"]] | None
    member: System


def single_problem(system: System) -> Problem:
    """Flatten one system."""
    y0 = flatten(jax.tree.map(lambda leaf: as_inexact("y0", leaf), system.y0))

    def field(t: Array, y: State, lagged: Lagged | None) -> State:
        y_lag = None
        if system.delay is not None and lagged is not None:
            y_lag = unflatten(system, lagged.reshape(*system.delay.shape, -1))
        f = flatten(field_at(system.f, t, unflatten(system, y), y_lag, system.args))
        return jnp.asarray(f, jnp.result_type(f, y))

    def past(t: Array) -> State:
        return flatten(history_at(system.history, t[0], system.y0))

    def inside(t: Array, y: State) -> Bool[Array, ""]:
        assert system.region is not None
        return region_at(system.region, t, unflatten(system, y), system.args)

    delay = system.delay
    return Problem(
        y0=y0,
        order=as_real("order", _flat_order(system)),
        delays=None if delay is None else as_real("delay", delay).reshape(-1, 1),
        field=field,
        history=None if system.history is None else jax.vmap(past),
        inside=None if system.region is None else inside,
        member=system,
    )


def batch_problem(system: System, changes: dict[str, Array]) -> Problem:
    """Flatten the copies of `system` that the rows of `changes` describe.

    The batch goes on the last axis, where the arithmetic of a step vectorises.
    """

    def changed_leaves(change: dict[str, Array]) -> System:
        new = system.replace(**change)
        return jax.tree.map(lambda a, b: None if a is b else a, new, system)

    varying = jax.vmap(changed_leaves, out_axes=-1)(changes)
    lanes = len(next(iter(changes.values())))

    def over_lanes(part: Callable[..., Any], *axes: int | None) -> Callable[..., Any]:
        def in_lane(own: System, *inputs: Any) -> Any:
            return part(single_problem(eqx.combine(own, system)), *inputs)

        mapped = jax.vmap(in_lane, (-1, *axes), -1, axis_size=lanes)
        return lambda *inputs: mapped(varying, *inputs)

    one = single_problem(system)
    y0, order, delays = over_lanes(lambda p: (p.y0, p.order, p.delays))()
    history = over_lanes(lambda p, ts: p.history(ts), -1)
    if one.delays is not None and varying.delay is None:
        # A shared delay is read from the ring in whole rows.
        delays = one.delays[..., None]
        history = over_lanes(lambda p, ts: p.history(ts[..., 0]), None)
    return Problem(
        y0=y0,
        order=order,
        delays=delays,
        field=over_lanes(lambda p, *inputs: p.field(*inputs), None, -1, -1),
        history=one.history and history,
        inside=one.inside and over_lanes(lambda p, t, y: p.inside(t, y), None, -1),
        member=system,
    )


def flatten(state: PyTree[Array]) -> Inexact[Array, " size"]:
    """The components of a state, in the order of its leaves."""
    return jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(state)])


def unflatten(system: System, flat: Inexact[Array, "*lead size"]) -> PyTree[Array]:
    """Give the last axis the structure of the system's state."""
    leaves, structure = jax.tree.flatten(system.y0)
    ends = np.cumsum([leaf.size for leaf in leaves])
    parts = (
        (part if jnp.iscomplexobj(leaf) else part.real).reshape(
            flat.shape[:-1] + leaf.shape
        )
        for part, leaf in zip(jnp.split(flat, ends[:-1], -1), leaves, strict=True)
    )
    return jax.tree.unflatten(structure, parts)


def _flat_order(system: System) -> Float[Array, " #size"]:
    if eqx.is_array(system.order) and system.order.ndim == 0:
        return system.order[None]
    return flatten(
        jax.tree.map(lambda q, y: jnp.broadcast_to(q, y.shape), system.order, system.y0)
    )
