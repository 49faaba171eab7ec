"""Sweeps in which each member starts where the last one ended."""

import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PyTree

from .._equation.system import System
from .._input.states import unflatten
from .._jax.programs import compiled
from .._output.progress import Progress
from .._output.results import RESULTS
from .._plot import figures
from .._simulate.problem import Problem
from .._simulate.simulate import Run
from .._solvers.base import AbstractFixedStepSolver
from ..measures import Maxima
from ..measures._several import Measures, read_measure
from .request import (
    Changes,
    MeasureRequest,
    Over,
    largest_member,
    outline_of,
    prepare,
    read_axes,
)
from .results import Sweep, measure_panels, warn_of_failures
from .table import Column, Table, outliving_interruption

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

_Sizes = Float[Array | np.ndarray, " size"]

_SEED = 1e-6  # Of its largest size, the least that a component restarts with.


@dataclasses.dataclass(frozen=True, eq=False)
class Continuation:
    """The result of `continuation`. Each pass has its members in the order given.

    Attributes:
        up: the pass in which the quantity rises.
        down: the pass in which it falls again.

    Example:
        Without a push, y′ = push + y − y³ stays in the well that it came from.

        ```pycon
        >>> wells = fj.System(lambda t, y, push: push + y - y**3, -1.0, 1.0, args=0.0)
        >>> final = fj.measures.Final()
        >>> both = fj.continuation(wells, {"args": [0, 1]}, 20, 0.02, measure=final)
        >>> both.to_xarray().final.sel(args=0).values.round(3).tolist()
        [[-1.0], [1.0]]

        ```
    """

    up: Sweep
    down: Sweep

    def __repr__(self) -> str:
        return f"Continuation\n.up: {self.up}\n.down: {self.down}"

    def __getitem__(self, key: str | int) -> "Continuation":
        """Both passes with just one of their several measures.

        Args:
            key: the measure's key in a dict, or its position in a list.
        """
        return Continuation(self.up[key], self.down[key])

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes | list[Axes]":
        """Draw both passes. They part where there is hysteresis.

        Args:
            ax: where to draw. By default each measure gets a panel of a new figure.
            **style: as in `Sweep.plot`.

        Returns:
            The Axes, or a list of the panels.
        """
        if ax is None and (panels := measure_panels(self.up.measure)):
            for key, panel in panels.items():
                self[key].plot(panel, **style)
            return figures.stacked(list(panels.values()))
        ax = figures.axes_or_new(ax)
        for name, colour, size in (("up", "tab:blue", 7), ("down", "tab:orange", 3.5)):
            look = {"color": colour, "marker": ".", "markersize": size, "label": name}
            getattr(self, name).plot(ax, **(look | style))
        figures.legend(ax)
        return ax

    def to_xarray(self) -> "xarray.Dataset":
        """Both passes with labelled dimensions.

        Returns:
            What `Sweep.to_xarray` gives, along one more dimension, `direction`.
        """
        import xarray

        passes = [self.up.to_xarray(), self.down.to_xarray()]
        direction = xarray.DataArray(["up", "down"], dims="direction")
        return xarray.concat(
            passes, direction, data_vars="all", coords="minimal", compat="equals"
        )


def continuation(
    system: System,
    over: Over,
    t1: float,
    dt: float | None = None,
    *,
    measure: Measures | None = None,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
) -> Continuation:
    """Raise one quantity and lower it again, each run starting where the last ended.

    Each starts afresh: with no memory, no slope and a constant history. After a run
    that failed, the next starts where that one did. The `KeyboardInterrupt` of Ctrl-C
    has both passes, as far as they got, in `.sweep`.

    Args:
        system: the equation, and the start of the first run.
        over: one name, which is not part of the start, and its real values.
        t1: the final time of each run.
        dt: the step.
        measure: what to keep of each run, as in `sweep`. Defaults to
            `measures.Maxima()`.
        t0, solver, progress: as in `sweep`.

    Returns:
        A sweep for each pass.

    Example:
        y′ = push + y − y³ has two wells while |push| < 0.385.

        ```pycon
        >>> wells = fj.System(lambda t, y, push: push + y - y**3, -1.0, 1.0, args=0.0)
        >>> over, final = {"args": [-1, 0, 1]}, fj.measures.Final()
        >>> both = fj.continuation(wells, over, t1=20, dt=0.02, measure=final)
        >>> np.sign(both.up.values).tolist(), np.sign(both.down.values).tolist()
        ([-1.0, -1.0, 1.0], [-1.0, 1.0, 1.0])

        ```
    """
    axes = read_axes(over)
    name, values = _one_quantity(axes)
    system = largest_member(system, axes)
    measure = read_measure(Maxima() if measure is None else measure)
    request = prepare(system, t0, t1, dt, solver, measure)

    up, down = (Table(values.shape, outline_of(request).values) for _ in range(2))
    both = Continuation(
        *(Sweep(axes, *x.on_grid(), measure, system) for x in (up, down))
    )
    rising = np.argsort(values, kind="stable")
    places = [(up, i) for i in rising] + [(down, i) for i in rising[::-1]]
    rows = _in_sequence(request, [{name: values[i]} for _, i in places])
    with (
        outliving_interruption(both, up, down),
        Progress(len(places), 0, progress) as bar,
    ):
        for (table, i), row in zip(places, rows, strict=True):
            table.fill(np.array([i]), row)
            bar.finish_chunk()
    warn_of_failures(both.up)
    warn_of_failures(both.down)
    return both


def _one_quantity(axes: Changes) -> tuple[str, Float[np.ndarray, " values"]]:
    name, values = next(iter(axes.items()))
    starts = name.partition("[")[0].strip() in ("y0", "dy0", "history")
    if len(axes) > 1 or values.ndim > 1 or np.iscomplexobj(values) or starts:
        raise ValueError(
            "continuation moves one real number, which is not part of the start. Give "
            "one name and a flat sequence, or use sweep or basins."
        )
    return name, values


def _in_sequence(
    request: MeasureRequest, changes: list[Changes]
) -> Iterator[list[Column]]:
    """The row of each run, as it ends."""
    request = request.as_arrays()
    largest = np.zeros(request.system.size, jnp.result_type(float))
    for change in changes:
        run, y0, sizes = _run_and_restart(request, change, largest)
        yield [np.asarray(x)[None] for x in jax.tree.leaves(run)]
        if int(run.code) == RESULTS.successful:
            system = request.system.replace(y0=y0, dy0=None, history=None)
            request, largest = request._replace(system=system), sizes


@compiled
def _run_and_restart(
    request: MeasureRequest, change: Changes, largest: _Sizes
) -> tuple[Run[PyTree[Array]], PyTree[Array], _Sizes]:
    """One run, the start of the next, and the largest size of each component so far."""
    system = request.system.replace(**change)
    problem = Problem(system)
    run = request.simulate(problem)
    assert run.carry is not None
    y = run.carry.y
    largest = jnp.maximum(largest, jnp.maximum(abs(problem.y0), abs(y)))
    # Runs that shrink toward zero one after another would stay there once it repels.
    least = _SEED * largest
    y = jnp.where(abs(y) < least, jnp.where(y == 0, 1, jnp.sign(y)) * least, y)
    y0 = system.left_side.restart(unflatten(system.y0, y))
    return run._replace(carry=None), y0, largest
