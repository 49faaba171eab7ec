"""Sweeps in which each member starts where the last one ended."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from .._equation.system import System
from .._input.states import flatten, unflatten
from .._jax.programs import compiled
from .._output.progress import Progress
from .._output.results import RESULTS
from .._plot import figures
from .._solvers.base import AbstractFixedStepSolver
from ..measures import AbstractMeasure, Maxima
from ..measures._base import pinned
from .chunks import Changes
from .request import covering, prepare, read_axes
from .results import Sweep, measure_panels
from .single import run_alone
from .sweep import warn_of_failures
from .table import Table, blank_failures, hand_over

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

Run = Callable[[System], Any]

_SEED = 1e-6  # Of its largest size, the least that a component restarts with.


@dataclasses.dataclass(frozen=True, eq=False)
class Continuation:
    """The two passes of `continuation`, each with its members in the order given."""

    up: Sweep
    down: Sweep

    def __repr__(self) -> str:
        return f"Continuation\n.up: {self.up}\n.down: {self.down}"

    def __getitem__(self, key: str | int) -> "Continuation":
        """Both passes with just one of their several measures."""
        return Continuation(self.up[key], self.down[key])

    def plot(self, ax: "Axes | None" = None, **style: Any) -> Any:
        """Draw both passes, as `Sweep.plot` does. They part in hysteresis."""
        if ax is None and (panels := measure_panels(self.up.measure)):
            return figures.stacked([self[key].plot(ax, **style) for key, ax in panels])
        ax = figures.axes_or_new(ax)
        for name, colour, size in (("up", "tab:blue", 7), ("down", "tab:orange", 3.5)):
            look = {"color": colour, "marker": ".", "markersize": size, "label": name}
            getattr(self, name).plot(ax, **(look | style))
        figures.legend(ax)
        return ax

    def to_xarray(self) -> "xarray.Dataset":
        """Both passes, along a dimension `direction`."""
        import xarray

        passes = [self.up.to_xarray(), self.down.to_xarray()]
        direction = xarray.DataArray(["up", "down"], dims="direction")
        return xarray.concat(
            passes, direction, data_vars="all", coords="minimal", compat="equals"
        )


def continuation(
    system: System,
    over: Mapping[str, Any],
    t1: float,
    dt: float | None = None,
    *,
    measure: Any = None,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
) -> Continuation:
    """Raise one quantity and lower it again, each run starting where the last ended.

    Each starts afresh: with no memory, no slope and a constant history. After a run
    that failed, the next starts where that one did. The arguments are those of `sweep`,
    but `measure` defaults to `measures.Maxima()`, and there is no `directory`. The
    `KeyboardInterrupt` of Ctrl-C has both passes, as far as they got, in `.sweep`.
    """
    axes = read_axes(over)
    _check_one_quantity(axes)
    system = covering(system, axes)
    measure = Maxima() if measure is None else measure
    solver, grid, measure = prepare(system, t0, t1, dt, solver, measure)

    def run(member: System) -> Any:
        member, kept = pinned(member, measure)
        return _run(member, solver=solver, grid=grid.as_arrays(), measure=kept)

    both = _both_passes(run, system, axes, measure, progress)
    warn_of_failures(both.up)
    warn_of_failures(both.down)
    return both


def _both_passes(
    run: Run, system: System, axes: Changes, measure: AbstractMeasure, progress: bool
) -> Continuation:
    ((name, values),) = axes.items()
    like = eqx.filter_eval_shape(run, system.replace(**{name: values[0]}))[0]
    up, down = (Table(values.shape, like) for _ in range(2))
    passes = (Sweep(axes, *table.on_grid(), measure, system) for table in (up, down))
    both = Continuation(*passes)  # Views of the tables, which fill as the runs end.
    rising = np.argsort(values, kind="stable")
    places = [(up, i) for i in rising] + [(down, i) for i in rising[::-1]]
    rows = _chain(run, system, [{name: values[i]} for _, i in places])
    try:
        with Progress(len(places), 0, progress) as bar:
            for (table, i), row in zip(places, rows, strict=True):
                table.fill(np.array([i]), jax.tree.leaves(row))
                bar.finish_chunk()
    except KeyboardInterrupt as stop:
        hand_over(stop, both, np.append(up.done, down.done))
        raise
    return both


@compiled
def _run(system: System, **settings: Any) -> tuple[Any, Array]:
    """A run's row of the table, and its last flat state."""
    found, result, time, y = run_alone(system, **settings)
    row = blank_failures(found, result), result, time
    return jax.tree.map(lambda x: x[None], row), y


def _chain(run: Run, system: System, changes: list[dict[str, Any]]) -> Iterator[Any]:
    """The row of each run, as it ends."""
    largest = abs(flatten(system.y0))
    for change in changes:
        system = system.replace(**change)
        (found, result, time), y = run(system)
        yield found, result, time
        if result[0] == RESULTS.successful:
            largest = jnp.maximum(largest, abs(y))
            system = _restarted(system, y, _SEED * largest)


def _check_one_quantity(axes: Changes) -> None:
    name, values = next(iter(axes.items()))
    starts = name.partition("[")[0].strip() in ("y0", "dy0", "history")
    if len(axes) > 1 or values.ndim > 1 or np.iscomplexobj(values) or starts:
        raise ValueError(
            "continuation moves one real number, which is not part of the start. Give "
            "one name and a flat sequence, or use sweep or basins."
        )


def _restarted(system: System, y: Array, least: Array) -> System:
    # Runs that shrink toward zero one after another would stay there once it repels.
    y = jnp.where(abs(y) < least, jnp.where(y == 0, 1, jnp.sign(y)) * least, y)
    y0 = system.left_side.restart(unflatten(system.y0, y))
    return system.replace(y0=y0, dy0=None, history=None)
