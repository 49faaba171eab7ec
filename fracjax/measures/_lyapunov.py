"""Lyapunov exponents, from the growth of a run's tangents."""

import math
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from .._equation.system import System
from .._input.checks import read_count, static_number
from .._input.components import Component, is_complex, labelled_columns
from .._input.states import Nodes
from .._memory.blocks import BLOCK
from .._memory.grid import Grid
from .._plot import figures
from .._simulate.accumulator import Accumulator, Growth, States
from .._simulate.problem import Problem
from ._base import AbstractMeasure, Refusals
from ._settings import check_transient, setting, skipped_steps
from ._views import Printed, Series, Variables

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
    """The largest Lyapunov exponents per unit of time, from `lyapunov` or `Lyapunov`.

    Attributes:
        exponents: largest first.
        error: their standard errors, which are at least 1 / (the time measured).
        running: the estimates up to each of the times `ts`.
        ts: times across the measured part of the run.

    Example:
        D^½ y = y grows at the rate 1.

        ```pycon
        >>> growth = fj.System(lambda t, y, k: k * y, y0=0.0, order=0.5, args=1.0)
        >>> found = fj.lyapunov(growth, t1=40, dt=0.002)
        >>> found.exponents.round(2).tolist(), found.running.shape
        ([1.0], (100, 1))

        ```
    """

    exponents: Float[Array, "*members k"]
    error: Float[Array, "*members k"]
    running: Float[Array, "*members points k"] = eqx.field(repr=False)
    ts: Float[Array, "*members points"] = eqx.field(repr=False)

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the running estimates of one run.

        Args:
            ax: where to draw. Defaults to a new figure.
            **style: keywords for Matplotlib's `plot`.

        Returns:
            The Axes.
        """
        pairs = enumerate(zip(self.exponents, self.error, strict=True), start=1)
        names = [f"λ{i} = {value:.4g} ± {error:.2g}" for i, (value, error) in pairs]
        running = list(np.asarray(self.running).T)
        ax = figures.curves(ax, "t", np.asarray(self.ts), names, running, style)
        figures.zero_line(ax)
        figures.label_axes(ax, "t", "running estimate")
        figures.legend(ax)
        return ax


class Stretching(NamedTuple):
    """How the tangents grew in the consecutive parts of a run, after its transient.

    Attributes:
        growth: the logarithm of each tangent's growth in each part.
        ends: the nodes at which the parts begin and end.
    """

    growth: Float[Array, "parts k members"]
    ends: Int[Array, " parts+1"]


class Lyapunov(AbstractMeasure[Exponents]):
    """The largest Lyapunov exponents, with the whole memory. Gives `Exponents`.

    They are NaN if, after the transient, the run meets a jump of f in the state.

    Args:
        k: how many.
        transient: the time to skip after t0. Defaults to half the span.
        interval: a limit on the time between renormalisations, which is 8 to 32
            steps, or longer with a long delay. It does not change the result.
        points: how many running estimates to keep, a multiple of 10.

    Example:
        D^½ y = k y grows at the rate k².

        ```pycon
        >>> growth = fj.System(lambda t, y, k: k * y, y0=0.0, order=0.5, args=1.0)
        >>> rate = fj.measures.Lyapunov()
        >>> grid = fj.sweep(growth, {"args": [1, 2]}, t1=40, dt=0.002, measure=rate)
        >>> grid.values.exponents.round(1).tolist()
        [[1.0], [4.0]]

        ```
    """

    k: int = setting(1)
    transient: float | None = setting(None)
    interval: float | None = setting(None)
    points: int = setting(BATCHES)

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

    def refusals(self, values: Exponents) -> Refusals:
        return {NO_EXPONENT: ~np.isfinite(np.asarray(values.exponents)).all(-1)}

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Exponents]:
        return self.stretching(grid).then(lambda found: exponents_from(found, grid))

    def stretching(self, grid: Grid) -> Accumulator[Stretching]:
        """The accumulator of the growth from which the exponents are estimated."""
        first = jnp.ceil(skipped_steps(self.transient, grid) / BLOCK).astype(jnp.int32)
        whole, rest = jnp.divmod(-(-grid.steps // BLOCK) - first, self.points)
        part = jnp.arange(self.points + 1, dtype=jnp.int32)
        ends = BLOCK * (first + part * whole + part * rest // self.points)
        every = BLOCK * self._blocks(grid)

        def start(y: States) -> Array:
            # The first part is the transient, and the last is padding.
            return jnp.zeros((self.points + 2, self.k, y.shape[-1]))

        def grow(parts: Array, nodes: Nodes, growth: Growth) -> Array:
            index = (ends < nodes[-1]).sum()
            total = parts[index] + growth[: self.k]
            return jax.lax.dynamic_update_index_in_dim(parts, total, index, 0)

        return Accumulator(
            start,
            update=lambda parts, block: parts,
            finish=lambda parts: Stretching(parts[1:-1], jnp.minimum(ends, grid.steps)),
            tangents=self.k,
            due=lambda nodes: (nodes[-1] % every == 0) | (ends == nodes[-1]).any(),
            grow=grow,
        )

    def variables(self, values: Exponents, system: System) -> Variables:
        names = "exponents", "error"
        return {name: (("rank",), getattr(values, name)) for name in names}

    def view(
        self, values: Exponents, system: System, component: Component | None
    ) -> Series:
        names = ["largest exponent", *(f"exponent {i + 1}" for i in range(1, self.k))]
        exponents, errors = (
            labelled_columns(names, x, 1, component)
            for x in (values.exponents, values.error)
        )
        return Series(exponents, True, [error for _, error in errors])

    def _blocks(self, grid: Grid) -> Int[Array, ""] | int:
        """The blocks of steps between two renormalisations."""
        # Several tangents soon align. A long delay line is slow to renormalise.
        most = max(4 if self.k == 1 else 1, grid.reach // 256)
        if self.interval is None:
            return most
        return jnp.clip(self.interval / grid.dt / BLOCK, 1, most).astype(jnp.int32)


def exponents_from(stretching: Stretching, grid: Grid) -> Exponents:
    """The estimates and their errors, with the members on axis 0."""
    parts, ends = stretching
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
