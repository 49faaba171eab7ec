"""The even grid of times that a fixed-step run covers."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from .._input.checks import static_number
from .._input.states import Time
from .._jax.tracers import is_traced

NO_NODE = 2**31 - 1  # Nodes are counted in int32; this one comes after them all.
_MOST_STEPS = NO_NODE - 2**20  # With room for padding.


class Grid(NamedTuple):
    """Node n of this run is at `origin + (first + n) * dt`, for n up to `steps`.

    The last three counts are static and the rest is traced, so a new span or a
    continuation with as many steps does not compile again. Those are Python numbers on
    the host, and arrays in compiled code.

    Attributes:
        first: the steps that earlier runs took from `origin`.
        horizon: the steps from `origin` that the memory must cover.
        reach: the states that the delay line holds.
    """

    origin: Any
    dt: Any
    end: Any
    first: Any
    steps: int
    horizon: int
    reach: int

    @property
    def begin(self) -> Any:
        return self.origin + self.first * self.dt

    def as_arrays(self) -> "Grid":
        """The form to pass to a compiled program."""
        real = jnp.result_type(float).type
        origin, dt, end = real(self.origin), real(self.dt), real(self.end)
        return self._replace(origin=origin, dt=dt, end=end, first=np.int32(self.first))

    def time(self, node: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The time of a node. The last node, and any after it, is at exactly `end`."""
        regular = self.origin + (self.first + node) * self.dt
        return jnp.where(node < self.steps, regular, self.end)

    def elapsed(self, node: Int[Array, "*shape"]) -> Float[Array, "*shape"]:
        """The time from `origin` to a node."""
        return (self.first + node) * self.dt

    def in_steps(self, span: Array, size: Time | float = 0) -> Array:
        """`span / dt`, made whole if only rounding, at the `size` of times, says not.

        The derivative is kept.
        """
        steps = span / self.dt
        miss = lax.stop_gradient(steps - jnp.round(steps))
        rounding = 4 * jnp.finfo(steps.dtype).eps * (abs(steps) + abs(size) / self.dt)
        return steps - jnp.where(abs(miss) <= rounding, miss, 0)


def fresh_grid(
    t0: ArrayLike | None,
    t1: ArrayLike,
    dt: ArrayLike,
    max_delay: float | None,
    horizon: ArrayLike | None = None,
) -> Grid:
    """Cover [t0, t1] with steps of at most `dt`."""
    (t0, t1), dt = read_span(t0, t1), static_number("dt", dt)
    if dt <= 0:
        raise ValueError(f"dt must be positive, but is {dt:g}. Give a step above zero.")
    horizon = t1 if horizon is None else static_number("horizon", horizon)
    if horizon < t1:
        raise ValueError(
            f"horizon = {horizon:g} is before t1 = {t1:g}. Set it to the latest time "
            "that the run will be continued to."
        )
    steps = _count_steps(t1 - t0, dt)
    dt = (t1 - t0) / steps
    covered = _count_steps(horizon - t0, dt)
    reach = 0 if max_delay is None else math.ceil(min(max_delay / dt, covered + 2)) + 2
    return Grid(t0, dt, t1, 0, steps, covered, reach)


def read_span(t0: ArrayLike | None, t1: ArrayLike) -> tuple[float, float]:
    """The two ends of a run."""
    t0, t1 = 0.0 if t0 is None else _read_end("t0", t0), _read_end("t1", t1)
    if t1 <= t0:
        raise ValueError(
            f"t1 must be greater than t0, but t1 = {t1:g} and t0 = {t0:g}. A system "
            "with memory runs forward only: give a later t1."
        )
    return t0, t1


def next_grid(last: Grid, t1: ArrayLike) -> Grid:
    """Go on from the end of `last` to `t1`, with the same step."""
    t1 = _read_end("t1", t1)
    first = last.first + last.steps
    ratio = (t1 - last.origin) / last.dt
    total = round(ratio)
    if total <= first:
        raise ValueError(
            f"t1 = {t1:g} is not a step beyond {last.end:g}, where the run to resume "
            "ended. Give a later t1."
        )
    if total > last.horizon:
        raise ValueError(
            f"t1 = {t1:g} is past the horizon, {last.origin + last.horizon * last.dt:g}"
            f", up to which the memory is valid. Start again with horizon={t1:g}."
        )
    if abs(ratio - total) > 1e-3:
        raise ValueError(
            f"t1 = {t1:g} is not on the grid of the run to resume, whose dt is "
            f"{last.dt:g}. The nearest t1 that is: {last.origin + total * last.dt!r}."
        )
    steps = total - first
    return Grid(last.origin, last.dt, t1, first, steps, last.horizon, last.reach)


def _read_end(name: str, value: ArrayLike) -> float:
    number = static_number(name, value)
    if is_traced(value):
        raise TypeError(
            f"{name} is static, so there is no derivative in it. Pass a Python number. "
            "For a derivative in the time at which the state is read, put that in ts."
        )
    return number


def _count_steps(span: float, dt: float) -> int:
    ratio = span / dt
    if ratio > _MOST_STEPS:
        raise ValueError(
            f"A span of {span:g} with dt = {dt:g} takes {ratio:.3g} steps, too large a "
            f"number to count or hold in memory (the limit is {_MOST_STEPS:.3g}). Use "
            "a larger dt, or an earlier t1 or horizon."
        )
    # The tolerance lets a dt that was rounded to float32 still divide the span.
    nearest = round(ratio)
    return nearest if math.isclose(ratio, nearest, rel_tol=2e-7) else math.ceil(ratio)
