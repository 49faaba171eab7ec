"""Lyapunov exponents, from the growth of a run's tangents."""

import math
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._equation.system import System
from .._input.checks import read_count, static_number
from .._input.components import Component, is_complex, labelled_columns
from .._input.states import Nodes, State
from .._memory.blocks import BLOCK
from .._memory.grid import Grid
from .._plot import figures
from .._simulate.accumulator import Accumulator
from .._simulate.problem import Problem
from ._base import (
    AbstractMeasure,
    Printed,
    Series,
    Variables,
    check_transient,
    setting,
    skipped_steps,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BATCHES = 10  # The parts of a run whose scatter gives the error.
NO_EXPONENT = (
    "The run has no exponent, for one of two reasons. Either it meets a jump of f in "
    "the state, as of sign(y), which tangents cannot follow: smooth the jump, as in "
    "tanh(100 * y). Or the tangents became NaN or infinite: check that the slope of f "
    "is finite along the run, and give a shorter interval."
)


class Exponents(Printed):
    """The largest Lyapunov exponents, per unit of time.

    Attributes:
        exponents: largest first.
        error: their standard errors, which are at least 1 / (the time measured).
        running: the estimates up to each of the times `ts`.
    """

    exponents: Float[Array, "*members k"]
    error: Float[Array, "*members k"]
    running: Float[Array, "*members points k"] = eqx.field(repr=False)
    ts: Float[Array, "*members points"] = eqx.field(repr=False)

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the running estimates of one run."""
        pairs = enumerate(zip(self.exponents, self.error, strict=True), start=1)
        names = [f"λ{i} = {value:.4g} ± {error:.2g}" for i, (value, error) in pairs]
        running = list(np.asarray(self.running).T)
        ax = figures.curves(ax, "t", np.asarray(self.ts), names, running, style)
        figures.zero_line(ax)
        figures.label_axes(ax, "t", "running estimate")
        figures.legend(ax)
        return ax


class Lyapunov(AbstractMeasure):
    """The largest Lyapunov exponents, with the whole memory. Gives `Exponents`.

    They are NaN if, after the transient, the run meets a jump of f in the state.

    Args:
        k: how many.
        transient: the time to skip after t0. Defaults to half the span.
        interval: a limit on the time between renormalisations, which is 8 to 32
            steps, or longer with a long delay. It does not change the result.
        points: how many running estimates to keep, a multiple of 10.
    """

    k: int = setting(1)
    transient: float | None = setting(None)
    interval: float | None = setting(None)
    points: int = setting(BATCHES)

    @property
    def tangents(self) -> int:
        return self.k

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid, needed=BLOCK * (BATCHES + 1))
        read_count("k", self.k)
        read_count("points", self.points)
        if self.points % BATCHES:
            raise ValueError(f"points is {self.points}. Give a multiple of {BATCHES}.")
        if self.interval is not None and static_number("interval", self.interval) <= 0:
            raise ValueError(f"interval is {self.interval:g}. Give a time above zero.")
        if system.max_delay == math.inf:
            raise ValueError(
                "Exponents of a system with a varying delay need a max_delay. Give the "
                "system one."
            )
        most = int((1 + is_complex(system.y0)).sum()) * max(grid.reach - 1, 1)
        if self.k > most:
            raise ValueError(
                f"k = {self.k}, but this system has {most} directions to measure. "
                "Give a smaller k."
            )

    def refusals(self, values: Exponents) -> dict[str, Any]:
        return {NO_EXPONENT: ~np.isfinite(np.asarray(values.exponents)).all(-1)}

    def size(self, system: System) -> int:
        return (self.points + 2) * (self.k + 1)

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        return self.growth(grid).then(
            lambda found: exponents_from(found[0], found[1], grid)
        )

    def growth(self, grid: Grid) -> Accumulator:
        """The logarithm of the growth in each part of the run, and the parts' ends."""
        first = jnp.ceil(skipped_steps(self.transient, grid) / BLOCK).astype(jnp.int32)
        whole, rest = jnp.divmod(-(-grid.steps // BLOCK) - first, self.points)
        part = jnp.arange(self.points + 1, dtype=jnp.int32)
        ends = BLOCK * (first + part * whole + part * rest // self.points)
        every = BLOCK * self._blocks(grid)

        def start(y: State) -> Array:
            # The first part is the transient, and the last is padding.
            return jnp.zeros((self.points + 2, self.k, y.shape[-1]))

        def grow(parts: Array, nodes: Nodes, growth: Array) -> Array:
            index = (ends < nodes[-1]).sum()
            total = parts[index] + growth[: self.k]
            return jax.lax.dynamic_update_index_in_dim(parts, total, index, 0)

        return Accumulator(
            start,
            update=lambda parts, block: parts,
            finish=lambda parts: (parts[1:-1], jnp.minimum(ends, grid.steps)),
            tangents=self.k,
            due=lambda nodes: (nodes[-1] % every == 0) | (ends == nodes[-1]).any(),
            grow=grow,
        )

    def variables(self, values: Exponents, system: System, lead: int) -> Variables:
        names = "exponents", "error"
        return {name: (("rank",), getattr(values, name)) for name in names}

    def view(
        self, values: Exponents, system: System, lead: int, component: Component | None
    ) -> Series:
        names = ["largest exponent", *(f"exponent {i + 1}" for i in range(1, self.k))]
        exponents, errors = (
            labelled_columns(names, x, lead, component)
            for x in (values.exponents, values.error)
        )
        return Series(exponents, True, [error for _, error in errors])

    def _blocks(self, grid: Grid) -> Any:
        # Several tangents soon align. A long delay line is slow to renormalise.
        most = max(4 if self.k == 1 else 1, grid.reach // 256)
        if self.interval is None:
            return most
        return jnp.clip(self.interval / grid.dt / BLOCK, 1, most).astype(jnp.int32)


def exponents_from(
    parts: Float[Array, "points k lanes"], ends: Array, grid: Grid
) -> Exponents:
    """Estimates from the growth in each part of a run, which `ends` at these nodes."""
    times = (ends - ends[0]) * grid.dt
    running = jnp.cumsum(parts, 0) / times[1:, None, None]
    stride = len(parts) // BATCHES
    batches = parts.reshape(BATCHES, stride, *parts.shape[1:]).sum(1)
    rates = batches / jnp.diff(times[::stride])[:, None, None]
    error = jnp.sqrt(rates.var(0, ddof=1) / BATCHES + times[-1] ** -2)
    rank = jnp.argsort(-running[-1], 0)
    running = jnp.take_along_axis(running, rank[None], 1).transpose(2, 0, 1)
    ts = jnp.broadcast_to(grid.time(ends[1:]), running.shape[:2])
    return Exponents(running[:, -1], jnp.take_along_axis(error, rank, 0).T, running, ts)
