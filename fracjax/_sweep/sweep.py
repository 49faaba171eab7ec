"""One system, solved for every combination of some of its quantities."""

from pathlib import Path

import jax
import numpy as np

from .._equation.system import System
from .._solvers.base import AbstractFixedStepSolver
from ..measures import Final, Maxima
from ..measures._maxima import Observable
from ..measures._record import DEFAULT_KEEP
from ..measures._several import Measures, read_measure
from . import devices
from .chunks import members_per_device, run_members
from .fingerprint import checksum, describe, fingerprint
from .request import (
    Changes,
    MeasureRequest,
    Members,
    Over,
    grid_shape,
    largest_member,
    outline_of,
    prepare,
    read_axes,
)
from .results import Bifurcation, Sweep, warn_of_failures
from .store import Directory, Store, read_directory
from .table import Column, Table, outliving_interruption


def sweep(
    system: System,
    over: Over,
    t1: float,
    dt: float | None = None,
    *,
    measure: Measures | None = None,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
    directory: Directory | None = None,
) -> Sweep:
    """Solve `system` for every combination of the values in `over`.

    A member that fails is marked in `Sweep.ok` and counted in one `SweepWarning`.
    Members are spread over all devices, and after `jax.distributed.initialize` over
    all processes. The `KeyboardInterrupt` of Ctrl-C has what was finished in `.sweep`.

    Args:
        system: the equation. It supplies all that is not swept.
        over: values for each name that `System.replace` takes. Each name gives the
            result one leading axis. A vector quantity takes one row per member.
        t1: the final time.
        dt: the step.
        measure: what to keep of each run: a measure, or a dict, list or tuple of
            them. Defaults to `measures.Final()`.
        t0: the initial time.
        solver: the method. Defaults to `PECE()`.
        progress: whether to show a bar once the sweep has taken two seconds.
        directory: a folder that keeps each chunk as it ends. The same call resumes
            there, and any other sweep is refused.

    Returns:
        The measure's values and how each run ended, on the grid of the swept values.

    Example:
        D^order y = −y has y(1) = e · erfc(1) · y0 at order ½, and y0 / e at order 1.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> grid = fj.sweep(decay, {"order": [0.5, 1], "y0": [1, 2]}, t1=1, dt=0.001)
        >>> grid.values.round(3).tolist()
        [[0.428, 0.855], [0.368, 0.736]]

        ```
    """
    measure = Final() if measure is None else measure
    found = run_sweep(system, over, t1, dt, measure, t0, solver, progress, directory)
    warn_of_failures(found)
    return found


def bifurcation(
    system: System,
    over: Over,
    t1: float,
    dt: float | None = None,
    *,
    component: Observable = 0,
    transient: float | None = None,
    keep: int = DEFAULT_KEEP,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
    directory: Directory | None = None,
) -> Bifurcation:
    """Find the local maxima of one component as a quantity varies.

    This is `sweep` with `measures.Maxima(component, transient, keep)`.

    Args:
        system: the equation. It supplies all that is not swept.
        over: values for each name that `System.replace` takes. A figure needs one name.
        t1: the final time.
        dt: the step.
        component: an index, a name, or a real function of the state.
        transient: the time to skip after t0. Defaults to half the span.
        keep: how many maxima to keep for each member. They are the latest.
        t0, solver, progress, directory: as in `sweep`.

    Returns:
        The maxima of each member. Its `plot` draws the diagram.

    Example:
        In the second half of four periods, y = a sin t has two maxima at a.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> diagram = fj.bifurcation(wave, {"args": [1, 2]}, t1=8 * np.pi, dt=0.01)
        >>> diagram.maxima.round(3).tolist()
        [[1.0, 1.0], [2.0, 2.0]]

        ```
    """
    measure = Maxima(component, transient, keep)
    found = run_sweep(system, over, t1, dt, measure, t0, solver, progress, directory)
    warn_of_failures(found)
    return Bifurcation(**vars(found))


def run_sweep(
    system: System,
    over: Over,
    t1: float,
    dt: float | None,
    measure: Measures,
    t0: float,
    solver: AbstractFixedStepSolver | None,
    progress: bool,
    directory: Directory | None,
) -> Sweep:
    """`sweep`, leaving the warning to the function that the user called."""
    axes, path = read_axes(over), read_directory(directory)
    system, measure = largest_member(system, axes), read_measure(measure)
    request = prepare(system, t0, t1, dt, solver, measure)
    _check_that_hosts_agree(request, axes, path)
    outline = outline_of(request)
    per_device = members_per_device(request, axes, outline)
    table = Table(grid_shape(axes), outline.values)
    store = None if path is None else _resume(path, request, axes, table)

    def keep(members: Members, columns: list[Column]) -> None:
        table.fill(members, columns)
        if store is not None:
            store.save(members, table.parts(members))

    found = Sweep(axes, *table.on_grid(), measure, system)
    with outliving_interruption(found, table):
        if len(missing := np.flatnonzero(~table.done)):
            run_members(request, axes, missing, per_device, keep, progress)
    return found


def _check_that_hosts_agree(
    request: MeasureRequest, axes: Changes, path: Path | None
) -> None:
    """Refuse to join the members of different sweeps into one result."""
    if jax.process_count() == 1:
        return
    settings = describe(request, axes) | {"directory": str(path is not None)}
    if len(set(devices.from_each_device(checksum(settings)))) > 1:
        raise ValueError(
            "The processes were given different sweeps. After "
            "jax.distributed.initialize they share one sweep, so each must call it "
            "with the same arguments, and all or none with a directory."
        )


def _resume(
    path: Path, request: MeasureRequest, axes: Changes, table: Table
) -> Store | None:
    """Fill the table from the directory, which only process 0 has to see."""
    store = None
    with devices.failing_together():
        if devices.is_first_host():
            store = Store(path, fingerprint(request, axes))
            for members, columns in store.chunks():
                table.fill(members, columns)
    devices.copy_from_first_host(table.done)
    if table.done.any():
        for column in table.columns:
            devices.copy_from_first_host(column)
    return store
