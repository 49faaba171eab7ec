"""The crossings of a Poincaré section."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._equation.system import System
from .._input.checks import read_count
from .._input.components import Component
from .._input.functions import check_signature
from .._input.states import State, Time, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block, States
from .._simulate.problem import Problem
from ._base import AbstractMeasure
from ._record import DEFAULT_KEEP, Record, empty_record, truncation_note
from ._settings import check_transient, is_one_real, setting, skipped_steps
from ._views import Points, Printed, Variables, flat_states, state_columns

# The last states, and the crossings so far: each a time followed by a flat state.
_Search = tuple[States, Record]


class Section(Printed):
    """What `Poincare` gives.

    Attributes:
        ts: the times of the latest crossings, in order, padded with NaN.
        ys: the states there, with an axis of crossings after those of the members.
        count: how many there were, which can be more than were kept.

    Example:
        In the second half of four periods, a sin t rises through ½ twice.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> cut = fj.measures.Poincare(lambda t, y, a: y - 0.5)
        >>> section = fj.sweep(wave, {"args": [1]}, 8 * np.pi, 0.01, measure=cut).values
        >>> section.count.tolist(), section.ys[0, :3].round(3).tolist()
        ([2], [0.5, 0.5, nan])

        ```
    """

    ts: Float[Array, "*members keep"]
    ys: PyTree[Array]
    count: Int[Array, "*members"]

    @property
    def truncated(self) -> Bool[Array, "*members"]:
        """Which members had more crossings than were kept."""
        return self.count > self.ts.shape[-1]


class Poincare(AbstractMeasure[Section]):
    """The states at which a function rises through zero. Gives a `Section`.

    Args:
        section: `section(t, y, args)`: `y[2] - 27` for a plane, say, or
            `jnp.sin(args["omega"] * t)` for one state in each period of a forcing.
        transient: the time to skip after t0. Defaults to half the span.
        keep: how many crossings to keep for each member.

    Example:
        sin t rises through ½ at t = (2k + ⅙) π.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> cut = fj.measures.Poincare(lambda t, y, a: y - 0.5)
        >>> grid = fj.sweep(wave, {"args": [1]}, 8 * np.pi, 0.01, measure=cut)
        >>> (grid.values.ts[0, :2] / np.pi).round(3).tolist()
        [4.167, 6.167]

        ```
    """

    section: Callable[[Time, PyTree[Array], PyTree], Float[Array, ""]]
    transient: float | None = setting(None)
    keep: int = setting(DEFAULT_KEEP)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid)
        read_count("keep", self.keep)
        check_signature("section", self.section, "t, y, args")
        inputs = np.zeros(()), system.y0, system.args
        if not is_one_real(eqx.filter_eval_shape(self.section, *inputs)):
            raise ValueError(
                "section must return one real number, which is zero on the section. In "
                "place of y[2] > 27, return y[2] - 27."
            )

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Section]:
        skipped = skipped_steps(self.transient, grid)

        def level(member: System, t: Time, y: State) -> Float[Array, ""]:
            return self.section(t, unflatten(member.y0, y), member.args)

        levels = jax.vmap(problem.per_member(level, None, -1))

        def start(y: States) -> _Search:
            return y, empty_record(jnp.vstack([y[:1], y]).T, self.keep)

        def update(search: _Search, block: Block) -> _Search:
            last, record = search
            nodes = jnp.append(block.nodes[0] - 1, block.nodes)
            path = jnp.vstack([last[None], block.ys])
            heights = levels(grid.time(nodes), path)
            below, above = heights[:-1], heights[1:]
            share = below / (below - above)
            due = (below < 0) & (above >= 0) & (nodes[:-1, None] + share > skipped)
            states = path[:-1] + share[:, None] * (path[1:] - path[:-1])
            ts = grid.time(nodes[:-1, None]) + share * grid.dt
            events = jnp.concatenate([ts[:, None], states], 1)
            return path[-1], record.add(due, events.swapaxes(1, 2))

        def finish(search: _Search) -> Section:
            _, record = search
            events = record.in_order()
            ys = unflatten(problem.system.y0, events[..., 1:])
            return Section(events[..., 0].real, ys, record.total)

        return Accumulator(start, update, finish)

    def variables(self, values: Section, system: System) -> Variables:
        return {
            "ts": (("crossing",), np.asarray(values.ts)),
            "ys": (("crossing", "component"), flat_states(values.ys, system, 2)),
            "count": ((), np.asarray(values.count)),
            "truncated": ((), np.asarray(values.truncated)),
        }

    def view(
        self, values: Section, system: System, component: Component | None
    ) -> Points:
        ((name, points),) = state_columns(values.ys, system, component or 0, 2)
        label = f"{'Re ' * np.iscomplexobj(points)}{name} on the section"
        note = truncation_note(values.truncated, self.keep)
        return Points(label, np.real(points), note)
