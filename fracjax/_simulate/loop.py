"""The one fixed-step loop, which shows each block of steps to an accumulator."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import PyTree

from .._input.states import Node
from .._jax.hoisting import Forcing
from .._memory.blocks import BLOCK
from .._memory.grid import Grid
from .._solvers.base import AbstractFixedStepSolver
from .accumulator import Accumulator, Block
from .crossings import field_may_jump
from .problem import Problem
from .stepper import Carry, Stepper
from .tangents import TangentFlow

# Reverse mode keeps a few states per step and recomputes the rest. A run with more
# than the first number of values is cut into segments, which are recomputed whole.
_STORED_VALUES, _SEGMENT_VALUES = 2**19, 2**17


class _LoopState(NamedTuple):
    """What passes from block to block. `node` is the last that was reached."""

    node: Node
    carry: Carry
    tangents: Carry | None
    total: PyTree


def integrate[Values](
    problem: Problem,
    grid: Grid,
    solver: AbstractFixedStepSolver,
    accumulator: Accumulator[Values],
    start: Carry | None,
    report: Callable[[float], None] | None,
) -> tuple[Values, Carry]:
    """Step over `grid`, and return what was accumulated and the last carry."""
    segments, blocks = _segments(grid.steps, problem.y0.size)
    padding = segments * blocks * BLOCK - grid.steps
    watched = accumulator.tangents > 0 and field_may_jump(problem, grid)
    stepper = Stepper(problem, solver, grid, padding, watched)
    first = stepper.load(stepper.initial() if start is None else start)
    count = accumulator.tangents
    flow = TangentFlow(stepper, first, count) if count else None

    def block(state: _LoopState, forcing: Forcing | None) -> tuple[_LoopState, None]:
        node, carry, tangents, total = state
        nodes = node + jnp.arange(1, BLOCK + 1, dtype=node.dtype)
        if flow is None or tangents is None:
            carry, ys, _ = stepper.advance(carry, node, nodes, forcing)
        else:
            carry, tangents, ys, jumped = flow.advance(carry, tangents, node, nodes)
            tangents, growth = flow.renormalise_if(
                accumulator.due(nodes), carry, tangents
            )
            total = accumulator.grow(total, nodes, jnp.where(jumped, jnp.nan, growth))
        seen = Block(nodes, grid.time(nodes), ys, nodes <= grid.steps)
        return _LoopState(
            node + BLOCK, carry, tangents, accumulator.update(total, seen)
        ), None

    def segment(state: _LoopState, _: None) -> tuple[_LoopState, None]:
        if report is not None:
            report(1 / segments)
        forcing = None if flow else stepper.forcing(state.node, blocks)
        return lax.scan(block, state, forcing, blocks)

    tangents = flow and flow.start(first)
    state = _LoopState(
        jnp.zeros((), jnp.int32), first, tangents, accumulator.start(first.y)
    )
    if segments == 1:
        state, _ = segment(state, None)
    else:
        checkpointed = jax.checkpoint(segment, prevent_cse=False)
        state, _ = lax.scan(checkpointed, state, length=segments)
    return accumulator.finish(state.total), stepper.unload(state.carry)


def initial_carry(
    problem: Problem, grid: Grid, solver: AbstractFixedStepSolver
) -> Carry:
    """The carry at t0, for a run that is taken in several pieces."""
    return Stepper(problem, solver, grid, 0).initial()


def padded_steps(steps: int, size: int) -> int:
    """The nodes that an accumulator will see, for a state of `size` values."""
    return BLOCK * math.prod(_segments(steps, size))


def _segments(steps: int, size: int) -> tuple[int, int]:
    """The number of segments and of blocks in each."""
    blocks = math.ceil(steps / BLOCK)
    if steps * size <= _STORED_VALUES:
        return 1, blocks
    segments = min(math.ceil(steps * size / _SEGMENT_VALUES), math.isqrt(blocks))
    return segments, math.ceil(blocks / segments)
