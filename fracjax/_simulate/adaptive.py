"""An adaptive run: a system set up for `Collocation`.

The run sees real unknowns, and a time that goes from 0 to 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, PyTree

from .._equation.signal import signals_in
from .._equation.system import System
from .._input.states import from_real, to_real, unflatten
from .._memory.basis import exponential_basis, split_order
from .._memory.continuous import continuous_memory
from .._memory.legendre import NODES, points
from .._solvers.collocation import Collocation, Plan
from .._solvers.collocation_step import Setting
from .._solvers.linear import Vector
from .adjoints import Run, march
from .problem import Problem, single_problem
from .switches import longest_step, switch_times, with_shifts

Times = Float[Array, " saved"]


class _Clock(NamedTuple):
    """Turns the run's time into the field's. `edges` are t0, the jumps and t1."""

    edges: Float[Array, " edges"]

    def share(self, t: Array) -> Array:
        return jnp.clip((t - self.edges[0]) / (self.edges[-1] - self.edges[0]), 0, 1)

    def __call__(self, start: Array, h: Array) -> Float[Array, " points"]:
        """A step's points, kept strictly between the jumps that surround it."""
        edges, piece = self.edges, 1
        if len(edges) > 2:
            piece = jnp.searchsorted(self.share(edges[:-1]), start + h / 2, "right")
        times = edges[0] + (edges[-1] - edges[0]) * (start + h * points())
        # A relative margin, or the least normal number beside zero.
        number = jnp.finfo(times.dtype)
        low, high = edges[piece - 1], edges[piece]
        low += abs(low) * number.eps + number.tiny
        high -= abs(high) * number.eps + number.tiny
        return jnp.clip(lax.stop_gradient(times), low, high) + (
            times - lax.stop_gradient(times)
        )


@eqx.filter_jit
def run_adaptive(
    system: System, y0: PyTree[Array], solver: Collocation, plan: Plan, ts: Times
) -> tuple[PyTree[Array], Array, Array]:
    """The states at `ts`, how the run ended, and when it failed."""
    problem = single_problem(eqx.tree_at(lambda s: s.y0, system, y0))
    declared = _within(plan, [] if solver.jump_ts is None else [solver.jump_ts])
    samples = _within(plan, [signal.ts for signal in signals_in(system)])
    edges = lax.stop_gradient(jnp.hstack([plan.t0, declared, samples, plan.t1]))
    switches = switch_times(problem, edges)
    clock = _Clock(jnp.sort(jnp.append(edges, switches)))

    def jumps() -> Float[Array, " jumps"]:
        size = jnp.maximum(abs(plan.t0), abs(plan.t1))
        found = with_shifts(problem, jnp.append(samples, switches), size)
        return clock.share(jnp.append(declared, found))

    rank = jnp.argsort(ts)
    saved = (
        clock.share(lax.stop_gradient(ts)) + (ts - lax.stop_gradient(ts)) / plan.span
    )
    field, setting = _scaled(problem, solver, plan, clock, saved[rank])
    dtmax = jnp.asarray(1 / 32 if solver.dtmax is None else solver.dtmax / plan.span)
    dtmax = jnp.minimum(dtmax, longest_step(switches, plan.t1) / plan.span)
    run = Run(field, solver, setting, eqx.filter_closure_convert(jumps), dtmax)
    ys, (code, time) = march(run)
    ys = from_real(ys[jnp.argsort(rank)].T, problem.y0).T
    return unflatten(y0, ys), code, time


def _within(plan: Plan, parts: list[Array]) -> Float[Array, " times"]:
    """All of these times, with those outside the run moved to its ends."""
    ts = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, parts)])
    return jnp.where(ts > plan.t0, jnp.minimum(ts, plan.t1), plan.t0)


def _scaled(
    problem: Problem, solver: Collocation, plan: Plan, clock: _Clock, saved: Times
) -> tuple[Callable[[Array, Vector], Vector], Setting]:
    """The field and the rest of the problem, in the run's terms."""
    like, order = problem.y0, problem.order_at(plan.t0)
    if jnp.iscomplexobj(like) and len(order) > 1:
        order = jnp.tile(order, 2)
    y0, scale = to_real(like), plan.span**order
    dy0 = 0 if problem.dy0 is None else problem.dy0
    slope = split_order(order)[0] * plan.span * to_real(jnp.zeros_like(like) + dy0)

    def field(t: Array, y: Vector) -> Vector:
        return scale * to_real(problem.field(t, from_real(y, like), None))

    def outside(t: Array, y: Vector) -> Bool[Array, ""]:
        return problem.outside(t, from_real(y, like))

    atol = solver.atol
    if atol is None:
        drives = jax.vmap(field, (0, None))(plan.t0 + plan.span * points()[1:], y0)
        atol = plan.rtol / 100 * _typical_size(y0, drives + slope[None])
    basis = exponential_basis(float(NODES[0]) * plan.shortest, 1, plan.kernel)
    # Converted, so that values which the functions close over are differentiated too.
    return eqx.filter_closure_convert(field, plan.t0, y0), Setting(
        memory=continuous_memory(basis, order),
        y0=y0,
        slope=slope,
        clock=clock,
        outside=eqx.filter_closure_convert(outside, plan.t0, y0),
        rtol=plan.rtol,
        atol=lax.stop_gradient(atol + jnp.finfo(y0.dtype).tiny ** 0.8).astype(y0.dtype),
        shortest=plan.shortest,
        saved=saved,
    )


def _typical_size(y0: Vector, drives: Float[Array, "nodes size"]) -> Float[Array, ""]:
    """The size of the start, or of the field if that is larger.

    The field counts up to 1 only: in a stiff system it is far larger than the state.
    """
    drive = jnp.where(jnp.isfinite(drives), abs(drives), 0).max()
    size = jnp.maximum(abs(y0).max(), jnp.minimum(drive, 1))
    return jnp.where(size > 0, size, 1)
