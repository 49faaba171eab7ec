"""Measures that record events: maxima, and crossings of a section."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._equation.system import System
from .._input.checks import read_count
from .._input.components import Component, component_index, component_names, is_complex
from .._input.functions import check_signature
from .._input.states import State, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block
from .._simulate.problem import Problem
from ._base import (
    AbstractMeasure,
    Points,
    Printed,
    Variables,
    check_transient,
    flat_states,
    setting,
    skipped_steps,
    state_columns,
)
from ._peaks import PeakFinder, find_peaks, peak_finder
from ._record import empty_record

DEFAULT_KEEP = 256


class Peaks(Printed):
    """The local maxima of a signal.

    Attributes:
        maxima: the latest ones, in order of time, padded with NaN.
        count: how many there were, which can be more than were kept.
        final: the signal at t1, where a run without maxima has come to rest.
    """

    maxima: Float[Array, "*members keep"]
    count: Int[Array, "*members"]
    final: Float[Array, "*members"]

    @property
    def truncated(self) -> Bool[Array, "*members"]:
        """Which members had more maxima than were kept."""
        return self.count > self.maxima.shape[-1]


class Maxima(AbstractMeasure):
    """Local maxima, each refined by a parabola through three steps. Gives `Peaks`.

    A maximum counts once the signal has fallen from it by more than rounding.

    Args:
        component: an index, a name, or a real function of the state.
        transient: the time to skip after t0. Defaults to half the span.
        keep: how many maxima to keep for each member.
    """

    component: Component | Callable[[PyTree[Array]], Array] = setting(0)
    transient: float | None = setting(None)
    keep: int = setting(DEFAULT_KEEP)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid)
        read_count("keep", self.keep)
        y = jax.ShapeDtypeStruct(
            (system.size,), jnp.result_type(*jax.tree.leaves(system.y0))
        )
        if not _is_one_real(jax.eval_shape(lambda y: self._signal(system, y), y)):
            raise ValueError(
                "Maxima need one real number per state, and this component is not. "
                "Give a function of the state, as in component=lambda y: abs(y[0])."
            )

    def size(self, system: System) -> int:
        return self.keep + 2

    def signals(self, system: System, ys: Array) -> Float[Array, "block lanes"]:
        """The chosen component of a block of states."""
        return jax.vmap(jax.vmap(lambda y: self._signal(system, y), -1))(ys)

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        skipped = skipped_steps(self.transient, grid)

        def start(y: State) -> PeakFinder:
            return peak_finder(self.signals(problem.system, y[None])[0], self.keep)

        def update(finder: PeakFinder, block: Block) -> PeakFinder:
            nodes, ys = block.nodes, block.ys
            samples = self.signals(problem.system, ys)
            return find_peaks(finder, samples, nodes - 1 >= skipped)

        def finish(finder: PeakFinder) -> Peaks:
            return Peaks(
                finder.record.in_order(), finder.record.total, finder.latest[-1]
            )

        return Accumulator(start, update, finish)

    def variables(self, values: Peaks, system: System, lead: int) -> Variables:
        names = "count", "final", "truncated"
        scalars = {name: ((), getattr(values, name)) for name in names}
        return {"maxima": (("peak",), np.asarray(values.maxima))} | scalars

    def view(
        self, values: Peaks, system: System, lead: int, component: Component | None
    ) -> Points:
        name = "the signal"
        if not callable(self.component):
            names = component_names(system.names, system.y0)
            name = names[component_index(names, self.component)]
        rests = np.where(values.count == 0, values.final, np.nan)
        note = _caveat(values.truncated, self.keep)
        return Points(f"maxima of {name}", np.asarray(values.maxima), note, rests)

    def _signal(self, system: System, y: Array) -> Array:
        state = unflatten(system.y0, y)
        if callable(self.component):
            return self.component(state)
        index = component_index(component_names(system.names, state), self.component)
        return y[index] if is_complex(state)[index] else y[index].real


class Section(Printed):
    """The crossings of a Poincaré section.

    Attributes:
        ts: the times of the latest ones, in order, padded with NaN.
        ys: the states there, with an axis of crossings after those of the members.
        count: how many there were, which can be more than were kept.
    """

    ts: Float[Array, "*members keep"]
    ys: PyTree[Array]
    count: Int[Array, "*members"]

    @property
    def truncated(self) -> Bool[Array, "*members"]:
        """Which members had more crossings than were kept."""
        return self.count > self.ts.shape[-1]


class Poincare(AbstractMeasure):
    """The states at which a function rises through zero. Gives a `Section`.

    Args:
        section: `section(t, y, args)`: `y[2] - 27` for a plane, say, or
            `jnp.sin(args["omega"] * t)` for one state in each period of a forcing.
        transient: the time to skip after t0. Defaults to half the span.
        keep: how many crossings to keep for each member.
    """

    section: Callable
    transient: float | None = setting(None)
    keep: int = setting(DEFAULT_KEEP)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid)
        read_count("keep", self.keep)
        check_signature("section", self.section, "t, y, args")
        level = eqx.filter_eval_shape(
            self.section, jnp.zeros(()), system.y0, system.args
        )
        if not _is_one_real(level):
            raise ValueError(
                "section must return one real number, which is zero on the section. In "
                "place of y[2] > 27, return y[2] - 27."
            )

    def size(self, system: System) -> int:
        return self.keep * (system.size + 1) + 1

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        skipped = skipped_steps(self.transient, grid)

        def level(member: System, t: Array, y: Array) -> Array:
            return self.section(t, unflatten(member.y0, y), member.args)

        levels = jax.vmap(problem.per_member(level, None, -1))

        def update(value: Any, block: Block) -> Any:
            nodes, ys = block.nodes, block.ys
            nodes, path = (
                jnp.append(nodes[0] - 1, nodes),
                jnp.vstack([value[0][None], ys]),
            )
            heights = levels(grid.time(nodes), path)
            below, above = heights[:-1], heights[1:]
            share = below / (below - above)
            due = (below < 0) & (above >= 0) & (nodes[:-1, None] + share > skipped)
            states = path[:-1] + share[:, None] * (path[1:] - path[:-1])
            ts = grid.time(nodes[:-1, None]) + share * grid.dt
            events = jnp.concatenate([ts[:, None], states], 1)
            return ys[-1], value[1].add(due, events.swapaxes(1, 2))

        def finish(value: Any) -> Section:
            events = value[1].in_order()
            ys = unflatten(problem.system.y0, events[..., 1:])
            return Section(events[..., 0].real, ys, value[1].total)

        def start(y: State) -> Any:
            return y, empty_record(jnp.vstack([y[:1], y]).T, self.keep)

        return Accumulator(start, update, finish)

    def variables(self, values: Section, system: System, lead: int) -> Variables:
        return {
            "ts": (("crossing",), np.asarray(values.ts)),
            "ys": (("crossing", "component"), flat_states(values.ys, system, lead + 1)),
            "count": ((), np.asarray(values.count)),
            "truncated": ((), np.asarray(values.truncated)),
        }

    def view(
        self, values: Section, system: System, lead: int, component: Component | None
    ) -> Points:
        ((name, points),) = state_columns(values.ys, system, lead + 1, component or 0)
        label = f"{'Re ' * np.iscomplexobj(points)}{name} on the section"
        return Points(label, np.real(points), _caveat(values.truncated, self.keep))


def _is_one_real(like: Any) -> bool:
    return getattr(like, "shape", None) == () and like.dtype.kind == "f"


def _caveat(truncated: Any, keep: int) -> str:
    members = np.count_nonzero(truncated)
    return f"only the latest {keep} points of {members} members" if members else ""
