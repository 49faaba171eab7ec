"""The kind of motion as a measure: gathering the evidence, and showing the verdict."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PyTree

from .._equation.system import System
from .._input.components import Component
from .._input.states import State
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block, together
from .._simulate.problem import Problem
from ._base import (
    AbstractMeasure,
    Classes,
    Variables,
    check_tolerance,
    setting,
    skipped_steps,
)
from ._events import Maxima
from ._exponents import BATCHES, NO_EXPONENT, Lyapunov, exponents_from
from ._states import Extent, extent_between
from ._verdict import KEEP, KINDS, Evidence, verdict

# Rest, the nine classes of cycle, and then the other kinds.
_COLOURS = """
    lightskyblue tab:blue tab:green tab:purple gold tab:brown tab:pink tab:olive
    tab:orange tab:cyan tan black white
    """.split()


class Behaviour(eqx.Module):
    """What a run does in the end.

    Attributes:
        period: 0 at rest, k for a cycle with k maxima, and otherwise −1.
        exponent: the largest Lyapunov exponent, with its standard `error`. Both are NaN
            if the run meets a jump of f in the state.
        code: the position of `kind` in `KINDS`.
    """

    period: Int[Array, "*members"]
    exponent: Float[Array, "*members"]
    error: Float[Array, "*members"]
    code: Int[Array, "*members"]

    @property
    def kind(self) -> Any:
        """One of "rest", "periodic", "quasiperiodic", "chaotic" and "undecided".

        In a sweep it is an array of them, with "failed" for members that did.
        """
        kinds = np.array(KINDS)[np.asarray(self.code)]
        return kinds if kinds.ndim else str(kinds)

    def __repr__(self) -> str:
        names = "kind", "period", "exponent", "error"
        parts = (
            f"{name}={np.array2string(np.asarray(getattr(self, name)), precision=4)}"
            for name in names
        )
        return f"Behaviour({', '.join(parts)})"


class Period(AbstractMeasure):
    """The kind of motion, and the period of a cycle. Gives a `Behaviour`.

    Args:
        component: the index, name or function of the state whose maxima are counted.
        transient: the time to skip after t0. Defaults to half the span.
        tolerance: maxima within this share of the signal's range count as equal.
    """

    component: Component | Callable[[PyTree[Array]], Array] = setting(0)
    transient: float | None = setting(None)
    tolerance: float = setting(1e-3)

    @property
    def tangents(self) -> int:
        return 1

    def check(self, system: System, grid: Grid) -> None:
        for part in self._parts():
            part.check(system, grid)
        check_tolerance(self.tolerance)

    def refusals(self, values: Behaviour) -> dict[str, Any]:
        undecided = np.asarray(values.code) == KINDS.index("undecided")
        return {NO_EXPONENT: undecided & np.isnan(np.asarray(values.exponent))}

    def size(self, system: System) -> int:
        return KEEP

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        maxima, lyapunov = self._parts()
        skipped = skipped_steps(self.transient, grid)
        middle = (skipped + grid.steps) / 2
        spans = (0, grid.steps), (skipped, middle), (middle, grid.steps)
        signals = functools.partial(maxima.signals, problem.system)
        folds = [maxima.accumulator(problem, grid), lyapunov.growth(grid)]
        folds += [_texture(signals, *span) for span in spans[1:]]
        folds += [extent_between(*span) for span in spans]
        folds += [_of_signal(signals, extent_between(*spans[-1]))]
        # A power law covers equal ground in equal ratios of time.
        pace = jnp.log(grid.steps / middle) / jnp.log(middle / jnp.maximum(skipped, 1))

        def judge(results: list[Any]) -> Behaviour:
            peaks, (growth, ends), early, late, *extents, signal = results
            estimate = exponents_from(growth, ends, grid)
            exponent, error = estimate.exponents[:, 0], estimate.error[:, 0]
            low, high = signal.min[0], signal.max[0]
            size, eps = high - low, jnp.finfo(error.dtype).eps
            evidence = Evidence(
                peaks=peaks,
                size=size,
                slack=self.tolerance * size + late.noise + 8 * eps * abs(high),
                swings=jnp.stack([x.travel.min(0) for x in (early, late)], 1),
                widths=jnp.stack([(e.max - e.min).T for e in extents], 1),
                rounding=100 * eps * _magnitude(extents[0]).T,
                growth=growth[:, 0].reshape(2, BATCHES // 2, -1).sum(1).T,
                significance=exponent / error,
            )
            code, period = jax.vmap(verdict, (0, None))(evidence, pace)
            return Behaviour(period, exponent, error, code)

        return together(folds).then(judge)

    def variables(self, values: Behaviour, system: System, lead: int) -> Variables:
        names = "kind", "period", "exponent", "error"
        return {name: ((), getattr(values, name)) for name in names}

    def view(
        self, values: Behaviour, system: System, lead: int, component: Component | None
    ) -> Classes:
        cycles = [f"period {k}" for k in range(1, 9)] + ["period above 8"]
        names = ["rest", *cycles, "quasiperiodic", "chaotic", "undecided"]
        period, code = np.asarray(values.period), np.asarray(values.code)
        index = np.where(period >= 0, np.minimum(period, 9), code + len(cycles) - 1)
        return Classes(index, names, _COLOURS)

    def _parts(self) -> tuple[Maxima, Lyapunov]:
        return Maxima(self.component, self.transient, KEEP), Lyapunov(1, self.transient)


class _Texture(NamedTuple):
    """The error of a parabola through a signal, and its rises and falls."""

    latest: Float[Array, "3 lanes"]
    noise: Float[Array, " lanes"]
    travel: Float[Array, "2 lanes"]


def _texture(signals: Callable[[Array], Array], after: Any, last: Any) -> Accumulator:
    def start(y: State) -> _Texture:
        latest = signals(y[None]).repeat(3, 0)
        zero = jnp.zeros_like(latest[0])
        return _Texture(latest, zero, jnp.stack([zero] * 2))

    def update(old: _Texture, block: Block) -> _Texture:
        nodes, ys = block.nodes, block.ys
        x, wanted = signals(ys), ((nodes > after) & (nodes <= last))[:, None]
        path = jnp.concatenate([old.latest, x])
        moves = jnp.where(wanted, jnp.diff(path[2:], axis=0), 0)
        jerk = jnp.where(wanted, abs(jnp.diff(path, 3, axis=0)), 0)
        return _Texture(
            x[-3:],
            jnp.maximum(old.noise, jerk.max(0) / 8),
            old.travel + jnp.maximum(jnp.stack([moves, -moves]), 0).sum(1),
        )

    return Accumulator(start, update, lambda texture: texture)


def _of_signal(signals: Callable[[Array], Array], fold: Accumulator) -> Accumulator:
    """A fold over states, that sees the signal as a state of one component."""
    return fold._replace(
        start=lambda y: fold.start(signals(y[None])),
        update=lambda value, block: fold.update(
            value, block._replace(ys=signals(block.ys)[:, None])
        ),
    )


def _magnitude(extent: Extent) -> Array:
    return jnp.maximum(abs(extent.min), abs(extent.max))
