"""The kind of motion as a measure: gathering the evidence, and showing the kind."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, Int, PyTree, Shaped

from .._equation.system import System
from .._input.components import Component
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block, States, together
from .._simulate.problem import Problem
from ._base import AbstractMeasure, Refusals
from ._kinds import KEEP, KINDS, Evidence, kind_of_motion
from ._lyapunov import BATCHES, NO_EXPONENT, Lyapunov, exponents_from
from ._maxima import Maxima, Observable, Samples, observed
from ._settings import Steps, check_tolerance, setting, skipped_steps
from ._states import Extent, extent_between
from ._views import Classes, Variables

_Signals = Callable[[Inexact[Array, "block size members"]], Samples]

# Rest, the nine classes of cycle, and then the other kinds.
_COLOURS = """
    lightskyblue tab:blue tab:green tab:purple gold tab:brown tab:pink tab:olive
    tab:orange tab:cyan tan black white
    """.split()


class Behaviour(eqx.Module):
    """What a run does in the end, from `classify` or `Period`.

    Attributes:
        period: 0 at rest, k for a cycle with k maxima, and otherwise −1.
        exponent: the largest Lyapunov exponent. It is NaN if the run meets a jump of f
            in the state.
        error: its standard error.
        code: `kind` as a number, counting from 0 in the order given there.

    Example:
        A damped system follows its forcing, here sin t.

        ```pycon
        >>> forced = fj.System(lambda t, y, a: a * jnp.sin(t) - y, 1.0, 1.0, args=1.0)
        >>> found = fj.classify(forced, t1=200, dt=0.02)
        >>> found.kind, found.period, round(found.exponent, 2)
        ('periodic', 1, -1.0)

        ```
    """

    period: Int[Array, "*members"]
    exponent: Float[Array, "*members"]
    error: Float[Array, "*members"]
    code: Int[Array, "*members"]

    @property
    def kind(self) -> str | Shaped[np.ndarray, "*members"]:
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


class Period(AbstractMeasure[Behaviour]):
    """The kind of motion, and the period of a cycle. Gives a `Behaviour`.

    Args:
        component: the index, name or function of the state whose maxima are counted.
        transient: the time to skip after t0. Defaults to half the span.
        tolerance: maxima within this share of the signal's range count as equal.

    Example:
        A damped system comes to rest unless it is forced.

        ```pycon
        >>> forced = fj.System(lambda t, y, a: a * jnp.sin(t) - y, 1.0, 1.0, args=1.0)
        >>> motion = fj.measures.Period()
        >>> grid = fj.sweep(forced, {"args": [0, 1]}, t1=200, dt=0.02, measure=motion)
        >>> grid.values.kind.tolist()
        ['rest', 'periodic']

        ```
    """

    component: Observable = setting(0)
    transient: float | None = setting(None)
    tolerance: float = setting(1e-3)

    def check(self, system: System, grid: Grid) -> None:
        for part in self._parts():
            part.check(system, grid)
        check_tolerance(self.tolerance)

    def refusals(self, values: Behaviour) -> Refusals:
        undecided = np.asarray(values.code) == KINDS.index("undecided")
        return {NO_EXPONENT: undecided & np.isnan(np.asarray(values.exponent))}

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Behaviour]:
        maxima, lyapunov = self._parts()
        skipped = skipped_steps(self.transient, grid)
        middle = (skipped + grid.steps) / 2
        whole, early, late = (0, grid.steps), (skipped, middle), (middle, grid.steps)
        signal = functools.partial(observed, self.component, problem.system)
        observations = [
            maxima.accumulator(problem, grid),
            lyapunov.stretching(grid),
            together([_texture(signal, *span) for span in (early, late)]),
            together([extent_between(*span) for span in (whole, early, late)]),
            _of_signal(signal, extent_between(*late)),
        ]
        # A power law covers equal ground in equal ratios of time.
        pace = jnp.log(grid.steps / middle) / jnp.log(middle / jnp.maximum(skipped, 1))
        return together(observations).then(lambda seen: self._judge(seen, pace, grid))

    def _judge(
        self, seen: list[PyTree[Array]], pace: Float[Array, ""], grid: Grid
    ) -> Behaviour:
        peaks, stretching, textures, extents, late_signal = seen
        estimate = exponents_from(stretching, grid)
        exponent, error = estimate.exponents[:, 0], estimate.error[:, 0]
        low, high = late_signal.min[0], late_signal.max[0]
        size, eps = high - low, jnp.finfo(error.dtype).eps
        evidence = Evidence(
            peaks=peaks,
            size=size,
            slack=self.tolerance * size + textures[1].noise + 8 * eps * abs(high),
            swings=jnp.stack([x.travel.min(0) for x in textures], 1),
            widths=jnp.stack([(e.max - e.min).T for e in extents], 1),
            rounding=100 * eps * _magnitude(extents[0]).T,
            growth=stretching.growth[:, 0].reshape(2, BATCHES // 2, -1).sum(1).T,
            significance=exponent / error,
        )
        code, period = jax.vmap(kind_of_motion, (0, None))(evidence, pace)
        return Behaviour(period, exponent, error, code)

    def variables(self, values: Behaviour, system: System) -> Variables:
        names = "kind", "period", "exponent", "error"
        return {name: ((), getattr(values, name)) for name in names}

    def view(
        self, values: Behaviour, system: System, component: Component | None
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

    latest: Float[Array, "3 members"]
    noise: Float[Array, " members"]
    travel: Float[Array, "2 members"]


def _texture(signal: _Signals, after: Steps, last: Steps) -> Accumulator[_Texture]:
    """The `_Texture` of a signal over the nodes (after, last]."""

    def start(y: States) -> _Texture:
        latest = signal(y[None]).repeat(3, 0)
        zero = jnp.zeros_like(latest[0])
        return _Texture(latest, zero, jnp.stack([zero] * 2))

    def update(old: _Texture, block: Block) -> _Texture:
        x = signal(block.ys)
        wanted = ((block.nodes > after) & (block.nodes <= last))[:, None]
        path = jnp.concatenate([old.latest, x])
        moves = jnp.where(wanted, jnp.diff(path[2:], axis=0), 0)
        jerk = jnp.where(wanted, abs(jnp.diff(path, 3, axis=0)), 0)
        return _Texture(
            x[-3:],
            jnp.maximum(old.noise, jerk.max(0) / 8),
            old.travel + jnp.maximum(jnp.stack([moves, -moves]), 0).sum(1),
        )

    return Accumulator(start, update, lambda texture: texture)


def _of_signal(signal: _Signals, of_states: Accumulator[Extent]) -> Accumulator[Extent]:
    """An accumulator that is shown the signal, as a state of one component."""

    def update(total: PyTree, block: Block) -> PyTree:
        return of_states.update(total, block._replace(ys=signal(block.ys)[:, None]))

    return of_states._replace(
        start=lambda y: of_states.start(signal(y[None])), update=update
    )


def _magnitude(extent: Extent) -> Float[Array, "parts members"]:
    return jnp.maximum(abs(extent.min), abs(extent.max))
