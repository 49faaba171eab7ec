"""The one fixed-step loop. Solves and sweeps are folds over its blocks."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Inexact, Int

from . import _kernel
from ._arrays import State, rows
from ._grid import Grid
from ._health import Health, initial_health, watch
from ._memory.blocks import BLOCK, push
from ._memory.delay import DelayLine
from ._memory.modes import Memory, Modes
from ._problem import Problem
from ._solvers.base import AbstractFixedStepSolver, Step

# Reverse mode keeps a few states per step and recomputes the rest. A run with
# more than this many values is also cut into segments that are recomputed whole.
_STORED_VALUES = 2**17


class Fold(NamedTuple):
    """Something computed from the states as they go by.

    `update(value, nodes, ys)` sees each block in turn. Nodes count from the start of
    the run; those past `grid.steps` are padding and repeat the last state.
    """

    start: Callable[[State], Any]
    update: Callable[[Any, Int[Array, " block"], Inexact[Array, "block *state"]], Any]
    finish: Callable[[Any], Any]


class Carry(NamedTuple):
    """All that a run needs in order to go on."""

    y: State
    f: State
    modes: Modes
    recent: Any  # The states of the delay line, or None without one.
    health: Health


def integrate(
    problem: Problem,
    solver: AbstractFixedStepSolver,
    grid: Grid,
    fold: Fold,
    carry: Carry | None = None,
    report: Callable[[float], None] | None = None,
) -> tuple[Any, Carry]:
    """Step over `grid`, from t0 or from the `carry` of an earlier run.

    `report` runs inside each segment, and is given its share of the whole run.
    """
    segments, blocks = _segments(grid.steps, problem.y0.size)
    stepper = _Stepper(problem, solver, grid, segments * blocks * BLOCK - grid.steps)

    def block(state: tuple[Array, Carry, Any], _: None) -> tuple[Any, None]:
        start, carry, value = state
        nodes = start + jnp.arange(1, BLOCK + 1, dtype=start.dtype)
        carry, steps = stepper.advance(carry, start, nodes)
        return (start + BLOCK, carry, fold.update(value, nodes, steps.y)), None

    def segment(state: Any, _: None) -> tuple[Any, None]:
        if report is not None:
            report(1 / segments)
        return _kernel.scan(block, state, length=blocks)

    first = stepper.load(stepper.initial() if carry is None else carry)
    state = jnp.zeros((), jnp.int32), first, fold.start(first.y)
    if segments == 1:
        state, _ = segment(state, None)
    else:
        checkpointed = jax.checkpoint(segment, prevent_cse=False)
        state, _ = lax.scan(checkpointed, state, length=segments)
    _, end, value = state
    return fold.finish(value), stepper.unload(end)


def padded_steps(steps: int, size: int) -> int:
    """The nodes that a fold will see, for a state of `size` values."""
    return BLOCK * math.prod(_segments(steps, size))


def _segments(steps: int, size: int) -> tuple[int, int]:
    """The number of segments and of blocks in each."""
    blocks = math.ceil(steps / BLOCK)
    segments = min(math.ceil(steps * size / _STORED_VALUES), math.isqrt(blocks))
    return segments, math.ceil(blocks / segments)


class _Stepper:
    """Joins a solver to the memory and the delay line, one block at a time."""

    def __init__(
        self,
        problem: Problem,
        solver: AbstractFixedStepSolver,
        grid: Grid,
        padding: int,
    ):
        self.problem, self.solver, self.grid = problem, solver, grid
        self.padded = padding > 0
        y0 = problem.y0
        self.memory = Memory(
            solver.rules, problem.order, grid.dt, grid.horizon, y0.size
        )
        self.line = None
        if problem.delays is not None:
            self.line = DelayLine(problem.delays, problem.history, y0, grid, padding)
        # Traced once however often it is called, and recomputed in reverse mode.
        self.field = jax.checkpoint(problem.field, prevent_cse=False)

    def initial(self) -> Carry:
        y0, lagged, recent = self.problem.y0, None, None
        if self.line is not None:
            lagged = self.line.initial().astype(y0.dtype)
            recent = jnp.broadcast_to(y0, (self.grid.reach, *y0.shape))
        f0 = self.field(self.grid.time(jnp.zeros((), jnp.int32)), y0, lagged)
        health = initial_health(self.problem, self.grid)
        return Carry(y0, f0, self.memory.start(f0), recent, health)

    def load(self, carry: Carry) -> Carry:
        return carry._replace(recent=self.line and self.line.load(carry.recent))

    def unload(self, carry: Carry) -> Carry:
        return carry._replace(recent=self.line and self.line.unload(carry.recent))

    def advance(
        self, carry: Carry, start: Int[Array, ""], nodes: Int[Array, " block"]
    ) -> tuple[Carry, Step]:
        """Take the block of steps that leads from node `start` to `nodes`."""
        sums = self.problem.y0[None, None] + self.memory.read(carry.modes)
        lags = self.line and self.line.read(carry.recent, start)
        state = jnp.zeros_like(start), start, carry.y, carry.f, sums, lags
        (_, _, y, f, _, _), (samples, steps) = _kernel.scan(
            self._step, state, length=BLOCK
        )
        count = jnp.clip(self.grid.steps - start, 0, BLOCK) if self.padded else None
        modes = self.memory.write(carry.modes, samples, count)
        recent = self.line and self.line.write(carry.recent, start, steps.y)
        health = watch(carry.health, self.problem, self.grid, nodes, steps)
        return Carry(y, f, modes, recent, health), steps

    def _step(self, state: Any, _: None) -> tuple[Any, tuple[State, Step]]:
        index, start, y, f, sums, lags = state
        node = start + index + 1
        sums = push(sums, self.memory.taps, f, index)
        if self.line is not None:
            lags = push(lags, self.line.taps, y, index)
        known, newest = rows(sums, index, 1)[0], self.memory.newest
        live = node <= self.grid.steps
        if self.padded:
            # Padding stands still, so the field is never called beyond t1.
            known, newest = jnp.where(live, known, y[None]), jnp.where(live, newest, 0)

        def field(y: State) -> State:
            lagged = self.line and rows(lags, index, 1)[0] + self.line.newest * y[None]
            return self.field(self.grid.time(node), y, lagged)

        step = self.solver.step(field, known, newest)
        f_next = jnp.where(live, step.f, f) if self.padded else step.f
        return (index + 1, start, step.y, f_next, sums, lags), (f, step)
