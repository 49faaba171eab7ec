"""Noticing, block by block, that a run has gone wrong."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from .._input.states import State, leading
from .._memory.blocks import BLOCK
from .._memory.grid import NO_NODE, Grid
from .._output.results import RESULTS
from .._solvers.base import Step
from .instability import JudgedInPart, instability, is_quiet, zigzags
from .problem import Problem

# Ties go to the first. A bad order or delay is the cause of what else its block shows.
_PRECEDENCE = {
    RESULTS.bad_order: BLOCK,
    RESULTS.bad_delay: BLOCK,
    RESULTS.not_converged: 0,
    RESULTS.unstable: 0,
    RESULTS.non_finite: 0,
    RESULTS.left_region: 0,
}


class Health(NamedTuple):
    """The evidence so far on whether a run has gone wrong.

    Attributes:
        motion: the furthest that each component has been from its start.
        calm: the size of its correction when that began to look unstable.
        first: the first node from t0 at which each fault was seen.
    """

    motion: Float[Array, "size *members"]
    calm: Float[Array, "size *members"]
    first: dict[RESULTS, Int[Array, "#size *members"]]


def initial_health(problem: Problem, grid: Grid, y: State) -> Health:
    """The evidence at t0."""
    never = jnp.full(y.shape, NO_NODE, jnp.int32)
    first = dict.fromkeys(_PRECEDENCE, never[:1])
    first |= {RESULTS.unstable: never, RESULTS.non_finite: never}
    for fault, seen in problem.faults(grid.origin, y).items():
        first[fault] = jnp.where(seen[None], 0, first[fault])
    return Health(jnp.zeros(y.shape), jnp.full(y.shape, jnp.inf), first)


def watch(
    health: Health,
    problem: Problem,
    grid: Grid,
    nodes: Int[Array, " block"],
    steps: Step,
    order: Float[Array, "*#state"],
) -> Health:
    """Take in a block of steps."""
    steps, y0, order = lax.stop_gradient((steps, problem.y0, order))
    motion = jnp.maximum(health.motion, abs(steps.y - y0[None]).max(0))
    health = health._replace(motion=motion)
    judge = functools.partial(_judge, health, problem, grid, nodes, steps, order)
    if steps.correction is None or problem.faults(grid.origin, y0) or y0.ndim > 1:
        return judge()
    calm = health._replace(calm=jnp.full_like(motion, jnp.inf))
    return lax.cond(is_quiet(steps, motion), lambda: calm, judge)


def _judge(
    health: Health,
    problem: Problem,
    grid: Grid,
    nodes: Int[Array, " block"],
    steps: Step,
    order: Float[Array, "*#state"],
) -> Health:
    motion, y0 = health.motion, lax.stop_gradient(problem.y0)
    scale = motion + 1e4 * jnp.finfo(motion.dtype).eps * abs(y0)
    live = leading(nodes <= grid.steps, steps.y.ndim)
    limits = jax.vmap(problem.faults)(grid.time(nodes), steps.y)
    faults = {fault: seen[:, None] for fault, seen in limits.items()}
    faults[RESULTS.non_finite] = ~jnp.isfinite(steps.y)
    if steps.correction is not None:
        calm, unstable = instability(steps, live, y0, order, scale, health.calm)
    else:
        calm, unstable = health.calm, zigzags(steps.y, y0, scale)
    if steps.converged is not None:
        faults[RESULTS.not_converged] = ~steps.converged[:, None] & live
    if isinstance(f := problem.system.f, JudgedInPart):
        unstable &= leading(jnp.arange(len(unstable)) < f.count, unstable.ndim)
    faults[RESULTS.unstable] = unstable[None]

    first = dict(health.first)
    for fault, seen in faults.items():
        at = leading(grid.first + nodes[: len(seen)], seen.ndim).astype(jnp.int32)
        first[fault] = jnp.minimum(first[fault], jnp.where(seen, at, NO_NODE).min(0))
    return Health(motion, calm, first)


def verdict(
    health: Health, grid: Grid
) -> tuple[Int[Array, "*members"], Float[Array, "*members"]]:
    """The earliest fault, from `RESULTS`, and its time: infinite if there was none."""
    nodes = jnp.stack([health.first[fault].min(0) for fault in _PRECEDENCE])
    leads = leading(jnp.array(list(_PRECEDENCE.values())), nodes.ndim)
    cause = jnp.where(nodes < NO_NODE, nodes - leads, NO_NODE).argmin(0)
    node = jnp.take_along_axis(nodes, cause[None], 0)[0]
    code = jnp.array([fault.value for fault in _PRECEDENCE])[cause]
    failed = node < NO_NODE
    time = jnp.where(failed, grid.time(node - grid.first), jnp.inf)
    return jnp.where(failed, code, RESULTS.successful.value), time
