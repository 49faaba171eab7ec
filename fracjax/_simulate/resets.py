"""Finding a system's resets within a step, and making their jumps."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .._equation.reset import Reset, resets_of
from .._equation.system import System
from .._input.states import Node, State, Time, flatten, unflatten
from .._memory.grid import Grid

Levels = Float[Array, " size"]
Schedule = tuple[Float[Array, " times"], Int[Array, ""]]  # And how many are past.
Trigger = Levels | Schedule


class Jumped(NamedTuple):
    """The end of a step that may have held jumps.

    Attributes:
        y: the state to record, which after a jump is the one that it landed on.
        total: the sum of the jumps.
        share: the part of the step that passed before them.
    """

    triggers: list[Trigger]
    y: State
    total: State
    share: Float[Array, "size *members"]
    fired: Bool[Array, "*members"]


def triggers(system: System, grid: Grid, y: State, fresh: bool) -> list[Trigger]:
    """What each reset watches from node 0 on, that node included if `fresh`."""

    def trigger(reset: Reset) -> Trigger:
        if reset.at is None:
            return _levels(system, reset, grid.begin, y)
        nodes = grid.in_steps(jnp.sort(reset.at.ravel()) - grid.origin, grid.origin)
        nodes = jnp.append(nodes - grid.first, jnp.inf)
        return nodes, (nodes < 0 if fresh else nodes <= 0).sum()

    return [trigger(reset) for reset in resets_of(system.reset)]


def jump(
    system: System,
    grid: Grid,
    node: Node,
    triggers: list[Trigger],
    before: State,
    after: State,
) -> Jumped:
    """Make the jumps that are due in the step from `before` to `after`, in turn."""
    jumped = Jumped(
        [], after, jnp.zeros_like(after), jnp.ones(after.shape), jnp.array(False)
    )
    for reset, trigger in zip(resets_of(system.reset), triggers, strict=True):
        step = _ResetStep(system, reset, grid.time(node), grid.dt, before, jumped.y)
        if not isinstance(trigger, tuple):
            fired, share, landed, change, trigger = _at_threshold(step, trigger)
        else:
            fired, share = _due(trigger, node)
            landed, change = step.land(fired, share)
            trigger = trigger[0], trigger[1] + fired
        before = jnp.where(fired, landed, before)
        jumped = Jumped(
            triggers=[*jumped.triggers, trigger],
            y=jnp.where(fired, landed, jumped.y),
            total=jumped.total + jnp.where(fired, change, 0),
            # `minimum` would halve the derivative of a jump at the very end.
            share=jnp.where(share <= jumped.share, share, jumped.share),
            fired=jumped.fired | fired.any(),
        )
    return jumped


def scheduled_up_to(
    triggers: list[Trigger], places: Float[Array, " places"]
) -> Int[Array, "places *members"]:
    """How many jumps at given times are due by each of `places`, counted in steps."""
    count = jnp.vectorize(
        lambda nodes: jnp.searchsorted(nodes, places, "right"), signature="(k)->(n)"
    )
    counts = [count(part[0].T).T for part in triggers if isinstance(part, tuple)]
    return jnp.stack(counts).sum(0)


class _ResetStep(NamedTuple):
    """A step that ends at time `t`, as one reset sees it."""

    system: System
    reset: Reset
    t: Float[Array, ""]
    dt: Float[Array, ""]
    before: State
    after: State

    def at(self, share: Array) -> tuple[Float[Array, ""], State]:
        moment = self.t - (1 - share.min()) * self.dt
        return moment, self.after - (1 - share) * (self.after - self.before)

    def levels(self, t: Time, y: State) -> Levels:
        return _levels(self.system, self.reset, t, y)

    def land(self, fired: Array, share: Array) -> tuple[State, State]:
        """The state after the jump, and the jump. It may be undefined unless fired."""
        (moment, there), system = self.at(share), self.system

        def landing() -> State:
            state = self.reset.landing(moment, unflatten(system.y0, there), system.args)
            return flatten(state).astype(there.dtype)

        landed = lax.cond(fired.any(), landing, lambda: there)
        return landed, landed - there


def _at_threshold(
    step: _ResetStep, old: Levels
) -> tuple[Array, Levels, State, State, Levels]:
    new = step.levels(step.t, step.after)
    fired, share = _crossing(old, new)
    # The jump may test the threshold itself, so its state must not fall short of it.
    level = step.levels(*step.at(share))
    short = 2 * jnp.where(level < 0, level / (level - new), 0)
    nudge = jnp.minimum(short + jnp.finfo(new.dtype).eps ** 0.5, 1)
    further = jnp.where(fired, (1 - share) * nudge, 0)
    share += lax.stop_gradient(further)
    share = jnp.where(fired & (step.levels(*step.at(share)) < 0), 1, share)
    landed, change = step.land(fired, share)
    # A jump that stays on the threshold must not set itself off again.
    left = step.levels(step.at(share)[0], landed)
    left = jnp.where(left < 0.01 * (old - new), left, 0)
    return fired, share, landed, change, jnp.where(fired, left, new)


def _levels(system: System, reset: Reset, t: Time, y: State) -> Levels:
    return flatten(reset.levels(t, unflatten(system.y0, y), system.args))


def _crossing(old: Levels, new: Levels) -> tuple[Bool[Array, " size"], Levels]:
    """Which levels rose through zero, and when. The others take the earliest time."""
    fired = (old < 0) & (new >= 0)
    share = jnp.where(fired, old / jnp.where(fired, old - new, 1), 1)
    return fired, jnp.where(fired, share, share.min())


def _due(schedule: Schedule, node: Node) -> tuple[Bool[Array, ""], Float[Array, ""]]:
    nodes, done = schedule
    early = nodes[done] - node
    return early <= 0, 1 + jnp.where(early <= 0, early, 0)
