"""Noticing that a run crosses a jump of its field in the state.

Such a crossing stretches a disturbance, by moving in time, and tangents miss that.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact

from .._equation.continuity import jumps_at, roughest
from .._equation.system import System
from .._input.states import State
from .._jax.jaxprs import may_jump
from .._memory.grid import Grid
from .problem import Problem

Inputs = Inexact[Array, "states size *members"]  # The state, then the delayed states.


class Visit(NamedTuple):
    """Where one step took the field, before any reset."""

    before: State
    predicted: State
    after: Inputs


class _Segment(NamedTuple):
    """A straight path through time and the field's inputs."""

    ts: Float[Array, "2"]
    ends: Inexact[Array, "2 states size"]

    def at(self, share: Array) -> tuple[Array, Inputs]:
        t, x = (first + share * (last - first) for first, last in self)
        return t, x


def field_may_jump(problem: Problem, grid: Grid) -> bool:
    """Whether a run is worth watching. Most fields have no switch on the state."""
    t, y = grid.time(jnp.int32(0)), problem.y0
    return may_jump(functools.partial(problem.steady_field, t), y)


def crossed(
    problem: Problem,
    ts: Float[Array, " nodes"],
    visits: Visit,
    motion: Float[Array, "size *members"],
) -> Bool[Array, "*members"]:
    """Whether the steps between `ts` met a jump. `motion` is the run's so far."""
    extent = motion + abs(problem.y0)
    if extent.ndim == 1:
        return _crossed(problem.system, ts, visits, extent)
    return problem.per_member(_crossed, None, -1, -1)(ts, visits, extent)


def _crossed(system: System, ts: Array, visits: Visit, extent: Array) -> Array:
    field = functools.partial(_field, Problem(system))
    size = jnp.maximum(abs(visits.after).max(0), 0.03 * extent[None])
    size = jnp.where(size > 0, size, 1)

    def meets_jump(segments: _Segment) -> Array:
        segment, share = roughest(lambda part, share: field(*part.at(share)), segments)
        t, x = segment.at(share)
        return jumps_at(functools.partial(field, t), x, size, directions=2)

    return jax.vmap(meets_jump)(_segments(ts, visits)).any()


def _segments(ts: Array, visits: Visit) -> _Segment:
    """Each step as it was taken, and as it was predicted but with time held still.

    The first finds a jump that moves past the state. The second finds one along which
    the state slides, as only predictions cross that, and no jump in time can hide it.
    """
    after = visits.after
    earlier = jnp.concatenate([2 * after[:1] - after[1:2], after[:-1]])
    before = earlier.at[:, 0].set(visits.before)
    predicted = after.at[:, 0].set(visits.predicted)
    taken = _Segment(jnp.stack([ts[:-1], ts[1:]], 1), jnp.stack([before, after], 1))
    tried = _Segment(jnp.stack([ts[1:]] * 2, 1), jnp.stack([before, predicted], 1))
    return jax.tree.map(lambda *both: jnp.stack(both), taken, tried)


def _field(problem: Problem, t: Array, x: Inputs) -> State:
    return problem.field(t, x[0], x[1:] if len(x) > 1 else None)
