"""A sweep's arrays as a printed summary, a figure, or an xarray Dataset."""

from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float, Shaped

from .._output.summaries import Rows, extremes
from .._plot import figures, maps
from .._plot.figures import Style
from ..measures import AbstractMeasure, Classes, Points, Series
from ..measures._several import single_measures
from ..measures._views import Variables, View
from .request import Changes, grid_shape

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

Succeeded = Bool[np.ndarray, " members"]

_MOST_FINDINGS = 12


def measure_text(measure: AbstractMeasure) -> str:
    """The names of the measures, each with the part of the run that it covers."""

    def text(single: AbstractMeasure) -> str:
        name = type(single).__name__
        match vars(single):
            case {"transient": None}:
                return f"{name} (second half)"
            case {"transient": int(time) | float(time)}:
                return f"{name} (without the first {time:g})"
        return name

    return ", ".join(map(text, single_measures(measure)))


def findings(variables: Variables, ok: Succeeded) -> Rows:
    """A row for each variable, on what the successful runs gave."""
    rows = [
        (name, _finding(name, values[ok]))
        for name, (_, values) in variables.items()
        if ok.any() and (not _flags_truncation(name, values) or values[ok].any())
    ]
    if len(rows) > _MOST_FINDINGS:
        rows[_MOST_FINDINGS:] = [("…", f"and {len(rows) - _MOST_FINDINGS} more")]
    return rows


def _flags_truncation(name: str, values: Shaped[np.ndarray, "members ..."]) -> bool:
    return name.endswith("truncated") and values.dtype == bool


def _finding(name: str, values: Shaped[np.ndarray, "members ..."]) -> str:
    if _flags_truncation(name, values):
        return f"{np.count_nonzero(values):,} with more events than were kept"
    if values.dtype.kind == "U":
        kinds = Counter(values.ravel().tolist()).most_common()
        return ", ".join(f"{count:,} {kind}" for kind, count in kinds)
    if np.iscomplexobj(values):
        return f"{extremes(abs(values))} in modulus"
    return extremes(values)


def draw(
    ax: "Axes | None", axes: Changes, view: View, ok: Succeeded, style: Style
) -> "Axes":
    """Draw a view over one swept name, or as a map over two, and mark the failures."""
    most = 1 if isinstance(view, Points) else 2
    if len(axes) > most:
        raise ValueError(
            f"This sweep has {len(axes)} names; its figure can show {most}. "
            "Index .values and draw a slice with Matplotlib."
        )
    (label, x), *others = (_abscissa(*axis) for axis in axes.items())
    if others:
        ((y_label, y),) = others
        plane = maps.Plane(label, y_label, x, y, ~ok.reshape(grid_shape(axes)))
        return _map(ax, plane, view, style)
    ax = _profile(ax, label, x, view, ok, style)
    figures.mark_failures(ax, x[~ok])
    return ax


def _abscissa(name: str, values: np.ndarray) -> tuple[str, np.ndarray]:
    """A label and real numbers. An axis of vectors or complex values is numbered."""
    if _is_plain(values):
        return name, values
    return f"index of {name}", np.arange(len(values))


def _is_plain(values: np.ndarray) -> bool:
    return values.ndim == 1 and np.isrealobj(values)


def _profile(
    ax: "Axes | None",
    label: str,
    x: Float[np.ndarray, " members"],
    view: View,
    ok: Succeeded,
    style: Style,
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


def _map(ax: "Axes | None", plane: maps.Plane, view: View, style: Style) -> "Axes":
    shape = plane.failed.shape
    if isinstance(view, Classes):
        which = view.which.reshape(shape)
        return maps.class_map(ax, plane, which, view.names, view.colours, style)
    assert isinstance(view, Series)
    (name, *_), (values, *_) = figures.real_series(view.labelled)
    return maps.colour_map(ax, plane, name, values.reshape(shape), view.signed, style)


def dataset(
    axes: Changes, variables: Variables, components: list[str]
) -> "xarray.Dataset":
    """A Dataset that netCDF can hold, with one dimension for each swept name."""
    import xarray

    swept, shape = tuple(name.replace("/", "_") for name in axes), grid_shape(axes)

    def free(name: str) -> str:
        # A swept name keeps its spelling, and any other gives way to it.
        name = name.replace("/", "_")
        return free(name + "_") if name in swept else name

    coordinates: Variables = {}
    for dim, values in zip(swept, axes.values(), strict=True):
        inner = tuple(free(f"{dim}_{i}") for i in range(values.ndim - 1))
        name = dim if _is_plain(values) else free(f"{dim}_values")
        coordinates[name] = (dim, *inner), values
    if any("component" in dims for dims, _ in variables.values()):
        coordinates[free("component")] = (free("component"),), np.array(components)
    data = {
        free(name): ((*swept, *map(free, dims)), x.reshape(shape + x.shape[1:]))
        for name, (dims, x) in variables.items()
    }
    return xarray.Dataset(_in_real_parts(data), _in_real_parts(coordinates))


def _in_real_parts(variables: Variables) -> Variables:
    parts: Variables = {}
    for name, (dims, values) in variables.items():
        if np.iscomplexobj(values):
            parts[f"{name}_real"] = dims, np.real(values)
            parts[f"{name}_imag"] = dims, np.imag(values)
        else:
            parts[name] = dims, values
    return parts
