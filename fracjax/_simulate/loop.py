"""The one fixed-step loop. Solves and sweeps are folds over its blocks."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from .._jax import kernel
from .._memory.blocks import BLOCK
from .._memory.grid import Grid
from .._solvers.base import AbstractFixedStepSolver
from .accumulator import Fold
from .crossings import field_may_jump
from .problem import Problem
from .stepper import Carry, Stepper
from .tangents import Tangents

# Reverse mode keeps a few states per step and recomputes the rest. A run with more
# than the first number of values is cut into segments, which are recomputed whole.
_STORED_VALUES, _SEGMENT_VALUES = 2**19, 2**17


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
    padding = segments * blocks * BLOCK - grid.steps
    watched = fold.tangents > 0 and field_may_jump(problem, grid)
    stepper = Stepper(problem, solver, grid, padding, watched)

    first = stepper.load(stepper.initial() if carry is None else carry)
    pusher = Tangents(stepper, first, fold.tangents) if fold.tangents else None

    def block(state: tuple[Array, Carry, Any, Any], entries: Any) -> tuple[Any, None]:
        start, carry, tangents, value = state
        nodes = start + jnp.arange(1, BLOCK + 1, dtype=start.dtype)
        if pusher is None:
            carry, ys = stepper.advance(carry, start, nodes, entries)[:2]
        else:
            carry, tangents, ys, blind = pusher.advance(carry, tangents, start, nodes)
            tangents, growth = pusher.renormalise_if(fold.due(nodes), carry, tangents)
            value = fold.grow(value, nodes, jnp.where(blind, jnp.nan, growth))
        return (start + BLOCK, carry, tangents, fold.update(value, nodes, ys)), None

    def segment(state: Any, _: None) -> tuple[Any, None]:
        if report is not None:
            report(1 / segments)
        entries = None if pusher else stepper.entries(state[0], blocks)
        return kernel.scan(block, state, entries, blocks)

    tangents = pusher and pusher.start(first)
    state = jnp.zeros((), jnp.int32), first, tangents, fold.start(first.y)
    if segments == 1:
        state, _ = segment(state, None)
    else:
        checkpointed = jax.checkpoint(segment, prevent_cse=False)
        state, _ = lax.scan(checkpointed, state, length=segments)
    _, end, _, value = state
    return fold.finish(value), stepper.unload(end)


def initial_carry(
    problem: Problem, solver: AbstractFixedStepSolver, grid: Grid
) -> Carry:
    """The carry at t0, for a run that is taken in several pieces."""
    return Stepper(problem, solver, grid, 0).initial()


def padded_steps(steps: int, size: int) -> int:
    """The nodes that a fold will see, for a state of `size` values."""
    return BLOCK * math.prod(_segments(steps, size))


def _segments(steps: int, size: int) -> tuple[int, int]:
    """The number of segments and of blocks in each."""
    blocks = math.ceil(steps / BLOCK)
    if steps * size <= _STORED_VALUES:
        return 1, blocks
    segments = min(math.ceil(steps * size / _SEGMENT_VALUES), math.isqrt(blocks))
    return segments, math.ceil(blocks / segments)
