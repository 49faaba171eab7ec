"""A system as the solvers see it: one flat state, with any batch on a last axis."""

import functools
from collections.abc import Callable, Mapping
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from .._equation.delays import delays_at, is_delay, varies
from .._equation.orders import form_of, is_order
from .._equation.signal import Signal, signals_in
from .._equation.system import System
from .._input.arrays import as_inexact, as_real
from .._input.functions import history_at, region_at
from .._input.states import Lagged, Node, State, Time, flatten, unflatten
from .._memory.grid import Grid
from .._output.results import RESULTS
from . import resets

Faults = dict[RESULTS, Bool[Array, "*members"]]


class Problem:
    """One system, whose functions take and give flat states.

    Attributes:
        system: the system. In a `Batch`, any one of the members.
        up_to_one: whether the orders are known to be at most 1, which saves a tenth
            of the time.
    """

    def __init__(self, system: System, *, up_to_one: bool = False):
        self.system, self.up_to_one = system, up_to_one
        self.y0, self.dy0 = self._lifted(_start)()

    def field(self, t: Time, y: State, lagged: Lagged | None) -> State:
        return self._lifted(_field, None, -1, -1)(t, y, lagged)

    def steady_field(self, t: Time, y: State) -> State:
        """The field at a state that all of its delayed states equal."""
        count = self.delay_count(t, y)
        return self.field(t, y, jnp.stack([y] * count) if count else None)

    def signals(self) -> list[Signal]:
        """The sampled inputs that the field reads."""
        return signals_in(self.system)

    def order_at(self, t: Time) -> Float[Array, "#size *#members"]:
        return self._lifted(_order, None)(t)

    def delay_count(self, t: Time, y: State) -> int:
        return 0 if self.system.delay is None else len(self.delays_at(t, y))

    def delays_at(self, t: Time, y: State) -> Float[Array, "delays 1 *#members"]:
        return self._lifted(_delays, None, -1)(t, y)

    @property
    def history(self) -> Callable[[Float[Array, "delays 1 *#members"]], Lagged] | None:
        """The states before t0, at one time for each delay, if the system has any."""
        return None if self.system.history is None else self._past

    def faults(self, t: Time, y: State) -> Faults:
        """For each way of leaving the system's limits, whether this state has."""
        return self._lifted(_faults, None, -1)(t, y)

    def outside(self, t: Time, y: State) -> Bool[Array, "*#members"]:
        """Whether a state has left the system's region."""
        return self.faults(t, y).get(RESULTS.left_region, jnp.array(False))

    def is_valid(self) -> Bool[Array, "*members"]:
        """Whether the system's values pass its checks, which tracing puts off."""
        return self._lifted(System.is_valid)()

    def triggers(self, grid: Grid, y: State, fresh: bool) -> list[resets.Trigger]:
        """See `resets.triggers`."""
        return self._lifted(resets.triggers, None, -1, None)(grid, y, fresh)

    def jump(
        self,
        grid: Grid,
        node: Node,
        triggers: list[resets.Trigger],
        before: State,
        after: State,
    ) -> resets.Jumped:
        """See `resets.jump`."""
        lifted = self._lifted(resets.jump, None, None, -1, -1, -1)
        return lifted(grid, node, triggers, before, after)

    def per_member[R](
        self, function: Callable[..., R], *axes: int | None
    ) -> Callable[..., R]:
        """Map `function(system, *inputs)` over the members, each with its own system.

        Args:
            function: written for one member.
            *axes: for each input, −1 if its last axis is that of the members, or None
                if they share it. The outputs have the members last.
        """
        return jax.vmap(functools.partial(function, self.system), axes, -1)

    def in_turn[R](self, function: Callable[["Problem"], R]) -> R:
        """Apply `function` to one member after another, and stack the results."""
        return function(self)

    def _lifted[R](
        self, function: Callable[..., R], *axes: int | None
    ) -> Callable[..., R]:
        """`function(system, *inputs)`, for inputs that are laid out as states are."""
        return functools.partial(function, self.system)

    def _past(self, ts: Float[Array, "delays 1 *#members"]) -> Lagged:
        return _history(self.system, ts)


class Batch(Problem):
    """Copies of a system side by side. It is the one way in which runs share a loop.

    The members are on the last axis, where the arithmetic of a step vectorises.

    Args:
        system: supplies all that the members share.
        varying: has its structure, with the arrays in which the members differ, each
            with them on axis 0, and None for the rest.
    """

    def __init__(self, system: System, varying: System, *, up_to_one: bool = False):
        self._varying = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), varying)
        super().__init__(system, up_to_one=up_to_one)

    @classmethod
    def of_changes(
        cls, system: System, changes: Mapping[str, PyTree], *, up_to_one: bool = False
    ) -> Self:
        """The batch whose member i is `system.replace` with row i of each change."""

        def changed_leaves(change: dict[str, PyTree]) -> System:
            new = system.replace(**eqx.combine(change, rest))
            return jax.tree.map(lambda a, b: None if a is b else a, new, system)

        numbers, rest = eqx.partition(changes, eqx.is_inexact_array)
        return cls(system, jax.vmap(changed_leaves)(numbers), up_to_one=up_to_one)

    def order_at(self, t: Time) -> Float[Array, "#size #members"]:
        if form_of(self.system.order) or jax.tree.leaves(self._varying.order):
            return super().order_at(t)
        return _order(self.system, t)[..., None]  # So that the weights are shared too.

    def delays_at(self, t: Time, y: State) -> Float[Array, "delays 1 #members"]:
        if not self._shares_delays:
            return super().delays_at(t, y)
        return _delays(self.system, t, _start(self.system)[0])[..., None]

    def per_member[R](
        self, function: Callable[..., R], *axes: int | None
    ) -> Callable[..., R]:
        def for_member(varying: System, *inputs: PyTree) -> R:
            return function(eqx.combine(varying, self.system), *inputs)

        return functools.partial(jax.vmap(for_member, (-1, *axes), -1), self._varying)

    def in_turn[R](self, function: Callable[[Problem], R]) -> R:
        rows = jax.tree.map(lambda x: jnp.moveaxis(x, -1, 0), self._varying)
        return lax.map(lambda x: function(Problem(eqx.combine(x, self.system))), rows)

    _lifted = per_member

    @property
    def _shares_delays(self) -> bool:
        """Whether they are constant and the same, so that the ring is read in rows."""
        return self._varying.delay is None

    def _past(self, ts: Float[Array, "delays 1 #members"]) -> Lagged:
        if self._shares_delays:
            return self.per_member(_history, None)(ts[..., 0])
        return self.per_member(_history, -1)(ts)


def _start(system: System) -> tuple[State, State | None]:
    y0 = flatten(jax.tree.map(lambda leaf: as_inexact("y0", leaf), system.y0))
    if system.dy0 is None:
        return y0, None
    return y0, flatten(history_at(system.dy0, None, system.y0, "dy0"))


def _field(system: System, t: Time, y: State, lagged: Lagged | None) -> State:
    y_lag = None
    if lagged is not None:
        shape = _shaped_delays(system, t, y).shape
        y_lag = unflatten(system.y0, lagged.reshape(*shape, -1))
    state = unflatten(system.y0, y)
    f = flatten(system.left_side.field(system.f, t, state, y_lag, system.args))
    return jnp.asarray(f, jnp.result_type(f, y))


def _order(system: System, t: Time) -> Float[Array, " #size"]:
    order = system.left_side.orders_at(system.order, t, system.args, system.y0)
    if eqx.is_array(order) and order.ndim == 0:
        return as_real("order", order)[None]
    spread = jax.tree.map(lambda q, y: jnp.broadcast_to(q, y.shape), order, system.y0)
    return as_real("order", flatten(spread))


def _shaped_delays(system: System, t: Time, y: State) -> Float[Array, "*delays"]:
    return delays_at(system.delay, t, unflatten(system.y0, y), system.args)


def _delays(system: System, t: Time, y: State) -> Float[Array, "delays 1"]:
    return _shaped_delays(system, t, y).reshape(-1, 1)


def _history(system: System, ts: Float[Array, "delays 1"]) -> Lagged:
    return jax.vmap(lambda t: flatten(history_at(system.history, t[0], system.y0)))(ts)


def _faults(system: System, t: Time, y: State) -> Faults:
    faults = {}
    if system.region is not None:
        inside = region_at(system.region, t, unflatten(system.y0, y), system.args)
        faults[RESULTS.left_region] = ~inside
    if form_of(system.order) is not None:
        faults[RESULTS.bad_order] = ~is_order(_order(system, t)).all()
    if varies(system.delay):
        wrong = ~is_delay(_delays(system, t, y), system.max_delay or 0).all()
        faults[RESULTS.bad_delay] = wrong & jnp.isfinite(y).all()
    return faults
