"""Drawing labelled arrays. Matplotlib is imported only when a figure is made.

Labels are users' text, so they are never parsed as mathematics.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from jaxtyping import Float, Int

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Style = dict[str, Any]

_LONGEST_LEGEND = 10


def real_series(
    labelled: Sequence[tuple[str, np.ndarray]],
) -> tuple[list[str], list[np.ndarray]]:
    """Split complex series into their real and imaginary parts."""
    parts = []
    for name, values in labelled:
        if np.iscomplexobj(values):
            parts += [(f"Re {name}", np.real(values)), (f"Im {name}", np.imag(values))]
        else:
            parts.append((name, values))
    return [name for name, _ in parts], [values for _, values in parts]


def curves(
    ax: "Axes | None",
    x_label: str,
    x: Float[np.ndarray, " points"],
    names: Sequence[str],
    series: Sequence[np.ndarray],
    style: Style,
) -> "Axes":
    """Lines over a shared abscissa."""
    ax = axes_or_new(ax)
    rising = np.argsort(x, kind="stable")
    for name, values in zip(names, series, strict=True):
        draw(ax, (x[rising], values[rising]), {"label": name, "linewidth": 1}, style)
    few = len(names) <= _LONGEST_LEGEND
    label_axes(ax, x_label, ", ".join(names) if len(names) <= 4 else "state")
    if few and len(ax.lines) > 1:
        legend(ax, "upper right")  # The search for the best place is slow on long runs.
    return ax


def portrait(
    ax: "Axes | None", names: Sequence[str], series: Sequence[np.ndarray], style: Style
) -> "Axes":
    """An orbit in two or three dimensions."""
    if len(series) not in (2, 3):
        raise ValueError(
            f"A phase portrait takes 2 or 3 real components, not {len(series)}. Choose "
            "them with components=, or use plot() for a time series."
        )
    solid = len(series) == 3
    ax = axes_or_new(ax, projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        raise ValueError(
            f"ax cannot show {len(series)} components. Pass an Axes with "
            "projection='3d' for three, and a plain one for two."
        )
    if solid and not ax.has_data():
        # Matplotlib's own view crowds the ticks and crops the third label.
        cast(Any, ax).set_box_aspect(None, zoom=0.8)
        ax.locator_params(nbins=4)
        ax.tick_params(pad=0, labelsize="small")
    draw(ax, series, {"linewidth": 0.6}, style)
    label_axes(ax, *names)
    return ax


def scatter_columns(
    ax: "Axes | None",
    labels: tuple[str, str],
    x: Float[np.ndarray, " members"],
    points: Float[np.ndarray, "members k"],
    note: str,
    style: Style,
) -> "Axes":
    """A column of dots for each member, with any note above them."""
    ax = axes_or_new(ax)
    drawn = np.isfinite(points)
    xs = np.broadcast_to(x[:, None], points.shape)
    draw(ax, (xs[drawn], points[drawn]), _dots(len(x), "black"), style)
    if note:
        ax.set_title(note, loc="right", fontsize="small")
    label_axes(ax, *labels)
    return ax


def mark_rests(
    ax: "Axes", x: Float[np.ndarray, " members"], ends: np.ndarray, style: Style
) -> None:
    """A dot of another colour for each member that has an end in place of points."""
    drawn = np.isfinite(ends)
    if drawn.any():
        look = _dots(len(x), "tab:blue") | {"label": "no maxima: final value"}
        draw(ax, (x[drawn], ends[drawn]), look, style)
        legend(ax)


def _dots(members: int, colour: str) -> Style:
    size = np.clip(60 / np.sqrt(members), 1, 6)
    shape = {"linestyle": "", "marker": ".", "markeredgewidth": 0, "markersize": size}
    return shape | {"color": colour, "rasterized": True}


def error_bands(
    ax: "Axes", x: Float[np.ndarray, " points"], errors: Sequence[np.ndarray]
) -> None:
    """Shade two standard errors about each of the latest curves."""
    rising = np.argsort(x, kind="stable")
    for line, error in zip(ax.lines[::-1], errors[::-1], strict=False):
        y, reach = np.asarray(line.get_ydata()), 2 * error[rising]
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(x[rising], y - reach, y + reach, **shade)


def levels(
    ax: "Axes | None",
    x_label: str,
    x: Float[np.ndarray, " members"],
    index: Int[np.ndarray, " members"],
    names: Sequence[str],
    style: Style,
) -> "Axes":
    """A dot for each member, at the height of its class."""
    ax = axes_or_new(ax)
    draw(ax, (x, index), {"linestyle": "", "marker": ".", "color": "black"}, style)
    shown = np.union1d(index, ax.get_yticks() if len(ax.lines) > 1 else []).astype(int)
    ax.set_yticks(shown, [names[int(i)] for i in shown])
    label_axes(ax, x_label)
    return ax


def mark_failures(ax: "Axes", x: Float[np.ndarray, " failed"]) -> None:
    """A cross on the axis for each member that failed."""
    if len(x):
        on_axis = {"transform": ax.get_xaxis_transform(), "label": "failed"}
        ax.plot(x, np.full(len(x), 0.02), "x", color="tab:red", **on_axis)
        legend(ax)


def zero_line(ax: "Axes") -> None:
    ax.axhline(0, color="grey", linewidth=0.6, zorder=1)


def panels(count: int) -> list["Axes"]:
    """New Axes, one above another, that share their abscissa."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.4, 1.6 + 2.2 * count), layout="constrained")
    return list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])


def stacked(drawn: list["Axes"]) -> list["Axes"]:
    """Drawn `panels`, with their abscissa named only at the bottom."""
    for ax in drawn[:-1]:
        ax.set_xlabel("")
    return drawn


def axes_or_new(ax: "Axes | None", projection: str | None = None) -> "Axes":
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(projection=projection)


def draw(ax: "Axes", data: Sequence[np.ndarray], defaults: Style, style: Style) -> None:
    from matplotlib import cbook, lines

    ax.plot(*data, **(defaults | cbook.normalize_kwargs(style, lines.Line2D)))


def label_axes(ax: "Axes", *labels: str) -> None:
    for axis, label in zip("xyz", labels, strict=False):
        getattr(ax, f"set_{axis}label")(label, parse_math=False)


def legend(ax: "Axes", where: Any = "best") -> None:
    # Given explicitly, or names that start with an underscore would be dropped.
    named = {str(line.get_label()): line for line in ax.lines}
    named = {
        name: line for name, line in named.items() if not name.startswith("_child")
    }
    box = ax.legend(named.values(), named.keys(), loc=where)
    for text in box.get_texts():
        text.set_parse_math(False)
    for handle in box.get_lines():  # The dots of a dense diagram are too small to see.
        handle.set_markersize(max(handle.get_markersize(), 6))
