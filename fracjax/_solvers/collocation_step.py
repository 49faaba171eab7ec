"""One attempt at a collocation step: its stages, its error and its verdict."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int
from numpy.polynomial import legendre

from .._input.states import Time, Vector
from .._memory.continuous import ContinuousMemory, Length, Past, Stages
from .._memory.legendre import NODES, POINTS, STAGES, TO_COEFFICIENTS
from .._output.results import RESULTS
from . import linear
from .newton import DENSE, Inverter, Residual, find_root
from .stages import krylov_inverter

_DENSE_UP_TO = 16  # Components. Beyond that the stages are solved by iteration.

# From values to powers of 2u − 1, to the top Legendre coefficient, and to u = 0.
TO_POWERS = np.linalg.inv(np.vander(2 * POINTS - 1, increasing=True))[:, 1:]
_TO_TOP = np.linalg.inv(legendre.legvander(2 * POINTS - 1, STAGES))[-1, 1:]
_TO_START = legendre.legvander(-1, STAGES - 1)[0] @ TO_COEFFICIENTS


class Setting(NamedTuple):
    """The `args` of the solve, in which time runs from 0 to 1.

    Attributes:
        clock: the field's own times for the points of a step.
        outside: whether a state has left the system's region.
        shortest: the step below which accuracy is asked only for what lasts.
        saved: the times to save at, in order.
    """

    memory: ContinuousMemory
    y0: Vector
    slope: Vector
    clock: Callable[[Time, Length], Float[Array, " points"]]
    outside: Callable[[Time, Vector], Bool[Array, ""]]
    rtol: Float[Array, ""]
    atol: Float[Array, ""]
    shortest: float
    saved: Float[Array, " saved"]


class CollocationState(NamedTuple):
    """The solver's state. `time` is that of the first fault, or the latest reached."""

    past: Past
    f: Vector
    peak: Vector
    code: Int[Array, ""]
    time: Time


class Attempt:
    """One attempt at a step."""

    def __init__(
        self,
        field: Callable[[Time, Vector], Vector],
        t0: Time,
        t1: Time,
        y: Vector,
        setting: Setting,
        last: CollocationState,
    ):
        self.field, self.y, self.setting, self.last = field, y, setting, last
        # Under `vmap` a finished run takes empty steps, which must not spoil gradients.
        h = jnp.where(t1 > t0, t1 - t0, setting.shortest)
        self.opens, self.end, self.h = t0 == 0, t1, h
        self.times, self.local = setting.clock(t0, h), setting.memory.local(h)
        line = setting.y0[None] + (t0 + h * NODES[:, None]) * setting.slope[None]
        self.known = line + setting.memory.known(last.past, h)
        # A singular start, or a jump, would otherwise shrink the step without end.
        eps = float(jnp.finfo(y.dtype).eps)
        self.shortest = jnp.maximum(setting.shortest, 32 * eps * t1)
        self.noise = 8 * eps * (last.peak + 1e-3 * last.peak.max())

    def states(self, f: Stages) -> Stages:
        return self.known + (self.local * f[None]).sum(1)

    def residual(self, flat: Vector) -> Vector:
        f = flat.reshape(self.known.shape)
        return (f - jax.vmap(self.field)(self.times[1:], self.states(f))).ravel()

    def tolerance(self, ys: Stages) -> Vector:
        size = jnp.maximum(abs(self.y), abs(ys[-1]))
        return self.setting.atol + self.setting.rtol * size

    def solve(self) -> tuple[Stages, Stages, Vector]:
        """The field and the states at the nodes, and an estimate of the error."""
        guess = jnp.broadcast_to(self.last.f, self.known.shape)
        reach = abs(self.local).sum(1)[-1]
        slack = 1e-2 * self.tolerance(self.y[None]) + self.noise
        weights = lax.stop_gradient(jnp.tile(reach / slack, STAGES))
        inverter = self._inverter(self.residual)
        flat, converged, prepared = find_root(
            self.residual,
            guess.ravel(),
            None,
            inverter=inverter,
            weights=lambda _: weights,
            most=jnp.where(self.h < self.shortest, 200, 12),
        )
        f = flat.reshape(guess.shape)
        ys = self.states(f)

        # A second estimate, which sees a jump before the first node: the gap between
        # f and its polynomial at the start, damped as the stiff components would.
        gap = self.field(self.times[0], self.y) - combine(_TO_START, f)
        gap = jnp.tile(jnp.where(jnp.isfinite(gap) & ~self.opens, gap, 0), STAGES)
        damped = inverter.apply(prepared, lax.stop_gradient(gap)).reshape(f.shape)
        # Above order 1 it is an error in the slope, which lasts for the whole run.
        order = jnp.minimum(self.setting.memory.order, 1)
        unseen = 4 * (NODES[0] * self.h) ** order * abs(damped[0])
        error = jnp.maximum(abs(combine(_TO_TOP, ys - self.y[None])), unseen)
        return f, ys, lax.stop_gradient(jnp.where(converged, error, jnp.inf))

    def judge(
        self, error: Vector, f: Stages, ys: Stages
    ) -> tuple[Vector, Bool[Array, ""]]:
        """The error for the controller, and whether no shorter step can mend it."""
        error = jnp.maximum(error - self.noise, 0)
        error *= lax.cond(self.h < self.shortest, self._lasting, self._whole)
        # Rounding of the time limits how well a jump of f can be placed.
        moved = jnp.minimum(abs(f).max(0), jnp.maximum(self.last.peak.max(), 1))
        unavoidable = 100 * jnp.finfo(f.dtype).eps * moved * (self.h < self.shortest)
        error = jnp.maximum(error - unavoidable, 0)
        passes = (error < self.tolerance(ys)).all()
        stuck = ~passes & (self.h < self.shortest / 8)
        return lax.stop_gradient(jnp.where(stuck, 0, error)), stuck

    def next_state(
        self, f: Stages, ys: Stages, stuck: Bool[Array, ""]
    ) -> CollocationState:
        last, times = self.last, lax.stop_gradient(self.times)
        outside = jax.vmap(self.setting.outside)(times[1:], ys)
        code = jnp.where(outside.any(), RESULTS.left_region.value, 0)
        code = jnp.where(stuck, RESULTS.step_too_small.value, code)
        time = jnp.where(outside, times[1:], times[-1]).min()
        return CollocationState(
            past=self.setting.memory.advance(last.past, self.h, f),
            f=lax.stop_gradient(f[-1]),
            peak=jnp.maximum(last.peak, abs(lax.stop_gradient(ys[-1]))),
            code=jnp.where(last.code > 0, last.code, code),
            time=jnp.where(last.code > 0, last.time, time),
        )

    def _whole(self) -> Float[Array, " #size"]:
        return jnp.ones_like(self.setting.memory.order)

    def _lasting(self) -> Float[Array, " #size"]:
        """The share of an error that is left at the next saved time."""
        waits = lax.stop_gradient(self.setting.saved - self.end)
        wait = jnp.min(waits, initial=1, where=waits > 1e3 * self.shortest)
        return (self.h / wait) ** jnp.maximum(1 - self.setting.memory.order, 0) / 10

    def _inverter(self, residual: Residual) -> Inverter:
        if len(self.y) <= _DENSE_UP_TO:
            return DENSE
        slope = jax.linearize(lambda y: self.field(self.times[0], y), self.y)[1]
        jacobian = linear.matrix_of(slope, self.y)
        finite = jnp.where(jnp.isfinite(jacobian), jacobian, 0)
        return krylov_inverter(residual, finite, self.local)


def combine(weights: np.ndarray, values: Stages) -> Array:
    """A small matrix product, written so that XLA fuses it."""
    spread = values.reshape((1,) * (weights.ndim - 1) + values.shape)
    return (spread * weights[..., None]).sum(-2)
