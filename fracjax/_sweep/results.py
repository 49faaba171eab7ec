"""What sweeps return, and their figures."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Bool, Float, Int

from .._equation.system import System
from .._input.components import Component, component_names
from .._output.results import RESULTS
from .._plot import figures, maps
from ..measures._base import AbstractMeasure, Classes, Points, Series, Variables, View
from ..measures._several import Several
from .labelled import dataset
from .summary import sweep_summary

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`, in NumPy arrays with one leading axis per swept name.

    Attributes:
        axes: the swept values, by name.
        values: what the measure gave. For members that failed it is NaN, or −1.
        result: how each run ended, as a number of `RESULTS`.
        failure_time: when each run failed, or infinity.
    """

    axes: dict[str, np.ndarray]
    values: Any
    result: Int[np.ndarray, "*members"]
    failure_time: Float[np.ndarray, "*members"]
    measure: AbstractMeasure
    system: System

    @property
    def ok(self) -> Bool[np.ndarray, "*members"]:
        """Which members succeeded."""
        return self.result == RESULTS.successful

    def __getitem__(self, key: str | int) -> "Sweep":
        """The sweep with just one of its several measures."""
        parts = self.measure.keyed() if isinstance(self.measure, Several) else {}
        if key not in parts:
            raise KeyError(
                f"{key!r} is not among this sweep's measures, {list(parts)}."
            )
        found = self.values[key], self.result, self.failure_time
        return Sweep(self.axes, *found, parts[key], self.system)

    def __repr__(self) -> str:
        found = self.result, self.measure, self._variables()
        return sweep_summary(type(self).__name__, self.axes, *found)

    def to_xarray(self) -> "xarray.Dataset":
        """The result with labelled dimensions, ready for `.to_netcdf(path)`."""
        ending = {
            name: ((), getattr(self, name)) for name in ("ok", "result", "failure_time")
        }
        names = component_names(self.system.names, self.system.y0)
        return dataset(self.axes, self._variables() | ending, names)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        component: Component | None = None,
        **style: Any,
    ) -> Any:
        """Draw the values over one name, or as a map over two, and mark the failures.

        A map shows the first component by default. Several measures get a panel each,
        and a list of the Axes is returned; with `ax`, only the first is drawn.
        """
        if ax is None and (panels := measure_panels(self.measure)):
            return figures.stacked(
                [self[key].plot(ax, component=component, **style) for key, ax in panels]
            )
        view = self._view(component)
        labels, xs = self._abscissae(most=1 if isinstance(view, Points) else 2)
        if len(xs) == 2:
            return _map(
                ax,
                maps.Plane(labels[0], labels[1], xs[0], xs[1], ~self.ok),
                view,
                style,
            )
        ax = _profile(ax, labels[0], xs[0], view, self.ok, style)
        figures.mark_failures(ax, xs[0][~self.ok])
        return ax

    def _view(self, component: Component | None) -> View:
        return self.measure.view(self.values, self.system, self.ok.ndim, component)

    def _variables(self) -> Variables:
        return self.measure.variables(self.values, self.system, self.ok.ndim)

    def _abscissae(self, most: int) -> tuple[list[str], list[np.ndarray]]:
        """Each axis as real numbers; one of vectors or complex values is numbered."""
        if len(self.axes) > most:
            raise ValueError(
                f"This sweep has {len(self.axes)} names; its figure can show {most}. "
                "Index .values and draw a slice with Matplotlib."
            )
        plain = {n: v.ndim == 1 and np.isrealobj(v) for n, v in self.axes.items()}
        labels = [name if plain[name] else f"index of {name}" for name in self.axes]
        return labels, [
            v if plain[n] else np.arange(len(v)) for n, v in self.axes.items()
        ]


class Bifurcation(Sweep):
    """The result of `bifurcation`: a `Sweep` whose values are `measures.Peaks`."""

    @property
    def count(self) -> Int[np.ndarray, "*members"]:
        """How many maxima each member had, kept or not."""
        return self.values.count

    @property
    def maxima(self) -> Float[np.ndarray, "*members k"]:
        """Each member's latest maxima, in order of time, padded with NaN."""
        return self.values.maxima[..., : max(1, self.count.max())]

    @property
    def truncated(self) -> Bool[np.ndarray, "*members"]:
        """Which members had more maxima than were kept."""
        return self.values.truncated


def measure_panels(measure: AbstractMeasure) -> list[tuple[Any, "Axes"]]:
    """New Axes for each of several measures, with its key. A single one gets none."""
    if not isinstance(measure, Several):
        return []
    keys = measure.keyed()
    return list(zip(keys, figures.panels(len(keys)), strict=True))


def _profile(
    ax: "Axes | None", label: str, x: np.ndarray, view: View, ok: np.ndarray, style: Any
) -> "Axes":
    if isinstance(view, Points):
        labels = label, view.label
        ax = figures.scatter_columns(ax, labels, x, view.values, view.note, style)
        if view.rests is not None:
            figures.mark_rests(ax, x, view.rests, style)
        return ax
    if isinstance(view, Classes):
        return figures.levels(ax, label, x[ok], view.which[ok], view.names, style)
    ax = figures.curves(ax, label, x, *figures.real_series(view.labelled), style)
    figures.error_bands(ax, x, view.errors)
    if view.signed:
        figures.zero_line(ax)
    return ax


def _map(ax: "Axes | None", plane: maps.Plane, view: View, style: Any) -> "Axes":
    if isinstance(view, Classes):
        return maps.class_map(ax, plane, view.which, view.names, view.colours, style)
    assert isinstance(view, Series)
    names, series = figures.real_series(view.labelled)
    return maps.colour_map(ax, plane, names[0], series[0], view.signed, style)
