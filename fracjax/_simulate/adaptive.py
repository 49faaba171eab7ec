"""An adaptive run: a system set up for `Collocation`.

The run sees real unknowns, and a time that goes from 0 to 1.
"""

from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Inexact, Int

from .._input.states import Time, Vector, from_real, to_real
from .._memory.basis import exponential_basis, split_order
from .._memory.continuous import continuous_memory
from .._memory.legendre import NODES, points
from .._solvers.collocation import Collocation, Span
from .._solvers.collocation_step import Setting
from .adjoints import ScaledRun, differentiably
from .problem import Problem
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


def integrate_adaptively(
    problem: Problem, solver: Collocation, span: Span, ts: Times
) -> tuple[Inexact[Array, "saved size"], Int[Array, ""], Time]:
    """The flat states at `ts`, how the run ended, and when it failed."""
    declared = _within(span, [] if solver.jump_ts is None else [solver.jump_ts])
    samples = _within(span, [signal.ts for signal in problem.signals()])
    edges = lax.stop_gradient(jnp.hstack([span.t0, declared, samples, span.t1]))
    switches = switch_times(problem, edges)
    clock = _Clock(jnp.sort(jnp.append(edges, switches)))

    def jumps() -> Float[Array, " jumps"]:
        size = jnp.maximum(abs(span.t0), abs(span.t1))
        found = with_shifts(problem, jnp.append(samples, switches), size)
        return clock.share(jnp.append(declared, found))

    rank = jnp.argsort(ts)
    saved = (
        clock.share(lax.stop_gradient(ts)) + (ts - lax.stop_gradient(ts)) / span.length
    )
    field, setting = _scaled(problem, solver, span, clock, saved[rank])
    dtmax = jnp.asarray(1 / 32 if solver.dtmax is None else solver.dtmax / span.length)
    dtmax = jnp.minimum(dtmax, longest_step(switches, span.t1) / span.length)
    run = ScaledRun(field, solver, setting, eqx.filter_closure_convert(jumps), dtmax)
    ys, (code, time) = differentiably(run)
    return from_real(ys[jnp.argsort(rank)].T, problem.y0).T, code, time


def _within(span: Span, parts: list[Array]) -> Float[Array, " times"]:
    """All of these times, with those outside the run moved to its ends."""
    ts = jnp.concatenate([jnp.zeros(0), *map(jnp.ravel, parts)])
    return jnp.where(ts > span.t0, jnp.minimum(ts, span.t1), span.t0)


def _scaled(
    problem: Problem, solver: Collocation, span: Span, clock: _Clock, saved: Times
) -> tuple[Callable[[Array, Vector], Vector], Setting]:
    """The field and the rest of the problem, in the run's terms."""
    like, order = problem.y0, problem.order_at(span.t0)
    if jnp.iscomplexobj(like) and len(order) > 1:
        order = jnp.tile(order, 2)
    y0, scale = to_real(like), span.length**order
    dy0 = 0 if problem.dy0 is None else problem.dy0
    slope = split_order(order)[0] * span.length * to_real(jnp.zeros_like(like) + dy0)

    def field(t: Array, y: Vector) -> Vector:
        return scale * to_real(problem.field(t, from_real(y, like), None))

    def outside(t: Array, y: Vector) -> Bool[Array, ""]:
        return problem.outside(t, from_real(y, like))

    atol = solver.atol
    if atol is None:
        drives = jax.vmap(field, (0, None))(span.t0 + span.length * points()[1:], y0)
        atol = span.rtol / 100 * _typical_size(y0, drives + slope[None])
    basis = exponential_basis(float(NODES[0]) * span.shortest, 1, span.kernel)
    # Converted, so that values which the functions close over are differentiated too.
    return eqx.filter_closure_convert(field, span.t0, y0), Setting(
        memory=continuous_memory(basis, order),
        y0=y0,
        slope=slope,
        clock=clock,
        outside=eqx.filter_closure_convert(outside, span.t0, y0),
        rtol=span.rtol,
        atol=lax.stop_gradient(atol + jnp.finfo(y0.dtype).tiny ** 0.8).astype(y0.dtype),
        shortest=span.shortest,
        saved=saved,
    )


def _typical_size(y0: Vector, drives: Float[Array, "nodes size"]) -> Float[Array, ""]:
    """The size of the start, or of the field if that is larger.

    The field counts up to 1 only: in a stiff system it is far larger than the state.
    """
    drive = jnp.where(jnp.isfinite(drives), abs(drives), 0).max()
    size = jnp.maximum(abs(y0).max(), jnp.minimum(drive, 1))
    return jnp.where(size > 0, size, 1)
