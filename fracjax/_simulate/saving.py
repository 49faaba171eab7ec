"""Keeping states of a run: all of them, every k-th, or those at given times."""

import numbers
from typing import NamedTuple

import jax.numpy as jnp
import numpy.typing as npt
from jaxtyping import Array, Float, Inexact, Int

from .._equation.reset import scheduled_times
from .._input.arrays import as_real
from .._input.checks import Check, Numeric
from .._input.states import State, leading
from .._jax.rows import fill_rows, rows
from .._memory.blocks import BLOCK
from .._memory.grid import NO_NODE, Grid
from .._solvers.collocation import Span
from .accumulator import Accumulator, Block
from .loop import padded_steps
from .problem import Problem
from .resets import scheduled_up_to

Saved = Inexact[Array, "members saved size"]


class EveryKth(NamedTuple):
    """Save the first state, every `stride`-th after it, and the last."""

    stride: int

    def saved(self, grid: Grid) -> int:
        return -(-grid.steps // self.stride) + 1

    def value_checks(self, grid: Grid) -> list[Check]:
        return []

    def times(self, grid: Grid | Span) -> Float[Array, " saved"]:
        assert isinstance(grid, Grid)
        return grid.time(self._nodes(grid))

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Saved]:
        if self.stride == 1:
            return _all_nodes(problem, grid).then(_members_first)
        return _some_nodes(self._nodes(grid)).then(_members_first)

    def _nodes(self, grid: Grid) -> Int[Array, " saved"]:
        index = jnp.arange(self.saved(grid), dtype=jnp.int32)
        return jnp.where(index < len(index) - 1, self.stride * index, grid.steps)


class AtTimes(NamedTuple):
    """Save at `ts`, in any order, by linear interpolation unless a jump is due."""

    ts: Float[Array, " saved"]

    def saved(self, grid: Grid) -> int:
        return len(self.ts)

    def value_checks(self, grid: Grid) -> list[Check]:
        return [span_check(self.ts, grid.origin, grid.begin, grid.end)]

    def times(self, grid: Grid | Span) -> Float[Array, " saved"]:
        return self.ts

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Saved]:
        position = (self.ts - grid.begin) / grid.dt
        before = jnp.clip(jnp.floor(position).astype(jnp.int32), 0, grid.steps - 1)
        if 2 * len(before) > grid.steps:
            kept, slots = _all_nodes(problem, grid), before
        else:
            wanted = jnp.concatenate([before, before + 1])
            nodes = jnp.unique(wanted, size=len(wanted), fill_value=NO_NODE)
            kept, slots = _some_nodes(nodes), jnp.searchsorted(nodes, before)

        def interpolate(ys: Inexact[Array, "nodes size members"]) -> Saved:
            share = leading(position - before, ys.ndim)
            if scheduled_times(problem.system.reset):
                share = self._beside_jumps(problem, grid, before, share)
            return _members_first((1 - share) * ys[slots] + share * ys[slots + 1])

        return kept.then(interpolate)

    def _beside_jumps(
        self, problem: Problem, grid: Grid, before: Int[Array, " saved"], share: Array
    ) -> Float[Array, "saved 1 #members"]:
        """`share`, or in a step with a jump the end that is on the time's own side."""
        triggers = problem.triggers(grid, problem.y0, False)
        place = grid.in_steps(self.ts - grid.origin, grid.origin) - grid.first
        first, at_time, last = (
            leading(scheduled_up_to(triggers, at)[:, None], 3)
            for at in (before, place, before + 1)
        )
        return jnp.where(last > first, at_time > first, share)


Saving = EveryKth | AtTimes


def choose_saving(grid: Grid, ts: npt.ArrayLike | None, save_every: object) -> Saving:
    """Read the arguments of `solve` that say what to keep."""
    if not isinstance(save_every, numbers.Real) or save_every % 1 or save_every < 1:
        raise ValueError(
            f"save_every must be a whole number of steps, 1 or more, but is "
            f"{save_every!r}. To save at chosen times, give ts."
        )
    if ts is None:
        return EveryKth(min(int(float(save_every)), grid.steps))
    if save_every != 1:
        raise ValueError("ts and save_every both say what to save. Give one of them.")
    return AtTimes(read_times(ts))


def read_times(ts: npt.ArrayLike) -> Float[Array, " saved"]:
    """The times to save at, as a flat array."""
    ts = as_real("ts", ts)
    if ts.ndim > 1 or ts.size == 0:
        raise ValueError(f"ts has shape {ts.shape}. Give a flat sequence of times.")
    return ts if ts.ndim else ts[None]


def span_check(ts: Array, origin: float, begin: float, end: float) -> Check:
    """The condition that `ts` lie between `begin` and `end`."""
    # The slack admits ends that were rounded, in float32 or in this precision.
    rounding = float(jnp.finfo(ts.dtype).eps) * abs(end)
    slack = 2e-7 * (end - origin) + 2 * rounding
    return _within, _outside_span, ts, begin, end, slack


def _within(t: Numeric, begin: Numeric, end: Numeric, slack: Numeric) -> Numeric:
    return (begin - slack <= t) & (t <= end + slack)


def _outside_span(t: float, begin: float, end: float, slack: float) -> Exception:
    return ValueError(
        f"ts holds {t}, which is outside the span [{begin:g}, {end:g}]. Keep ts "
        "between t0 and t1, or widen the span."
    )


def _all_nodes(problem: Problem, grid: Grid) -> Accumulator[Array]:
    length = padded_steps(grid.steps, problem.y0.size) + 1
    return Accumulator(
        start=lambda y: _buffer(y, length),
        update=lambda saved, block: fill_rows(saved, block.nodes[0], block.ys),
        finish=lambda saved: saved[: grid.steps + 1],
    )


def _some_nodes(wanted: Int[Array, " saved"]) -> Accumulator[Array]:
    """Keep the nodes in `wanted`, which rise strictly."""
    queue = jnp.pad(wanted, (0, BLOCK), constant_values=NO_NODE)

    def start(y: State) -> tuple[Array, Array]:
        due = wanted[0] == 0
        return _buffer(jnp.where(due, y, 0), len(queue)), due.astype(jnp.int32)

    def update(total: tuple[Array, Array], block: Block) -> tuple[Array, Array]:
        # A whole block is written each time; later ones overwrite what was not due.
        (saved, done), (nodes, _, ys, _) = total, block
        offsets = rows(queue, done, BLOCK) - nodes[0]
        # A masked sum, as the gradient of a gather would leave the compiled loop.
        picks = leading(offsets[None] == jnp.arange(BLOCK)[:, None], ys.ndim + 1)
        due = jnp.where(picks, ys[:, None], 0).sum(0)
        taken = (offsets < BLOCK).sum(dtype=jnp.int32)
        return fill_rows(saved, done, due), done + taken

    return Accumulator(start, update, lambda total: total[0][: len(wanted)])


def _members_first(ys: Inexact[Array, "saved size members"]) -> Saved:
    return jnp.moveaxis(ys, -1, 0)


def _buffer(y: State, length: int) -> Inexact[Array, "length *state"]:
    return jnp.zeros_like(y, shape=(length, *y.shape)).at[0].set(y)
