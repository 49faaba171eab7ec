"""Basins of attraction."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Float, Int

from .._equation.system import System
from .._input.components import Component
from .._memory.grid import read_span
from .._output.summaries import Rows, counted
from .._solvers.base import AbstractFixedStepSolver
from ..measures import Classes, Extent, Range
from ..measures._settings import check_tolerance, skipped_time
from ..measures._views import Variables, View, flat_states
from . import display
from .request import Over
from .results import Sweep, by_member, warn_of_failures
from .store import Directory
from .sweep import run_sweep


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Basins(Sweep):
    """The result of `basins`: a `Sweep` whose values are a `measures.Extent`.

    Attributes:
        labels: each member's attractor, numbered from the commonest; −1 if it failed.

    Example:
        y′ = y − y³ has attractors at 1 and −1.

        ```pycon
        >>> wells = fj.System(lambda t, y, push: push + y - y**3, -1.0, 1.0, args=0.0)
        >>> found = fj.basins(wells, {"y0": [-0.5, 0.5, 2]}, t1=20, dt=0.02)
        >>> found.attractors.mean.round(3).tolist()
        [1.0, -1.0]

        ```
    """

    labels: Int[np.ndarray, "*members"]

    @property
    def attractors(self) -> Extent:
        """The mean and range of each attractor: the medians over its members."""
        members = [self.labels == label for label in range(self.labels.max() + 1)]
        return jax.tree.map(
            lambda x: np.array([np.median(x[basin], 0) for basin in members]),
            self.values,
        )

    def _findings(self) -> Rows:
        rows = display.findings(super()._variables(), self.ok.ravel())
        if sizes := np.bincount(self.labels[self.ok]).tolist():
            shares = ", ".join(f"{size:,}" for size in sizes)
            basins = counted(len(sizes), "basin")
            rows.append(("attractor", f"{basins}, of {shares} runs"))
        return rows

    def _variables(self) -> Variables:
        return super()._variables() | {"attractor": ((), self.labels.ravel())}

    def _view(self, component: Component | None) -> View:
        shown = min(self.labels.max() + 1, 10)
        names = [f"attractor {label}" for label in range(9)] + ["others"]
        colours = ["C0", "C1", "C2", "C4", "C5", "C6", "C8", "C9", "gold", "black"]
        return Classes(self.labels.ravel().clip(max=9), names[:shown], colours[:shown])


def basins(
    system: System,
    over: Over,
    t1: float,
    dt: float | None = None,
    *,
    transient: float | None = None,
    tolerance: float = 0.05,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
    directory: Directory | None = None,
) -> Basins:
    """Group the starts in `over`, such as "y0[0]" and "y0[1]", by their attractor.

    Two runs share one if a chain of runs links them, in which no component's least or
    greatest value differs by more than `tolerance` times the extent of all attractors,
    with an allowance for runs that are still settling.

    Args:
        system: the equation. It supplies all that is not swept.
        over: values for each name that `System.replace` takes.
        t1: the final time.
        dt: the step.
        transient: the time to skip after t0. Defaults to half the span.
        tolerance: how far the ranges of linked runs may differ, as a share.
        t0, solver, progress, directory: as in `sweep`.

    Returns:
        Each member's attractor, and its mean and range after the transient.

    Example:
        Under y′ = y − y³, the sign of the start decides.

        ```pycon
        >>> wells = fj.System(lambda t, y, push: push + y - y**3, -1.0, 1.0, args=0.0)
        >>> fj.basins(wells, {"y0": [-0.5, 0.5, 2]}, t1=20, dt=0.02).labels.tolist()
        [1, 0, 0]

        ```
    """
    check_tolerance(tolerance)
    start, end = read_span(t0, t1)
    skipped = skipped_time(transient, end - start)
    measure = [Range(transient), Range((skipped + end - start) / 2), Range(0)]
    found = run_sweep(system, over, t1, dt, measure, t0, solver, progress, directory)
    late, labels = found[0], np.full(found.ok.shape, -1)
    if late.ok.any():
        labels[late.ok] = _clusters(_features(found, tolerance))
    result = Basins(**vars(late), labels=labels)
    warn_of_failures(result)
    return result


def _features(found: Sweep, tolerance: float) -> Float[np.ndarray, "members features"]:
    """Each run's late bounds, in units of the distance that links two runs."""
    late, latest, whole = (_bounds(found[i]) for i in range(3))
    # The width that all runs cover, ever and late. Quantiles keep wild runs out of it.
    covered, extent = (
        np.quantile(x[:, 1], 0.9, 0) - np.quantile(x[:, 0], 0.1, 0)
        for x in (whole, late)
    )
    # A run that settles as a power law has some 20 times its latest move still to go.
    unsettled = 20 * abs(late - latest).max((0, 1)) + 1e-5 * covered
    link = np.minimum(tolerance * covered, tolerance * extent + unsettled)
    return (late / np.where(link > 0, link, np.inf)).reshape(len(late), -1)


def _bounds(found: Sweep) -> Float[np.ndarray, "members 2 parts"]:
    """The least and greatest real and imaginary parts in each run that succeeded."""
    extent, ok = by_member(found), found.ok.ravel()
    flat = np.stack(
        [flat_states(x, found.system)[ok] for x in (extent.min, extent.max)], 1
    )
    return np.concatenate([np.real(flat), np.imag(flat)], -1)


def _clusters(
    points: Float[np.ndarray, "members features"],
) -> Int[np.ndarray, " members"]:
    """Link points that are within 1 in every feature. The commonest label is 0."""
    from scipy.sparse import coo_array, csgraph
    from scipy.spatial import KDTree

    # Points in one cell stand for each other, or a crowd would have too many pairs.
    cells, place = np.unique(np.floor(2 * points), axis=0, return_inverse=True)
    found = KDTree(cells).query(cells, 16, p=np.inf)
    distances, near = map(np.asarray, found)
    rows, columns = np.nonzero(distances <= 2)
    links = coo_array(
        (np.ones(len(rows)), (rows, near[rows, columns])), (len(cells),) * 2
    )
    labels = csgraph.connected_components(links, directed=False)[1][place.ravel()]
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]
