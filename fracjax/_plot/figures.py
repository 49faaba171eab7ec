"""Drawing labelled arrays. Matplotlib is imported only when a figure is made.

A function that takes `ax=None` draws on a new figure, and returns its Axes. Labels are
users' text, so they are never parsed as mathematics.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from jaxtyping import Float, Int

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Keywords for Matplotlib, such as a user passes to a `plot` method.
Style = Mapping[str, object]

_LONGEST_LEGEND = 10


def real_series(
    labelled: Sequence[tuple[str, np.ndarray]],
) -> tuple[list[str], list[np.ndarray]]:
    """Return names and series, with complex ones split into Re and Im parts."""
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
    """Draw each series as a named line over `x`."""
    ax = axes_or_new(ax)
    ascending = np.argsort(x, kind="stable")
    for name, values in zip(names, series, strict=True):
        draw(
            ax,
            (x[ascending], values[ascending]),
            {"label": name, "linewidth": 1},
            style,
        )
    few = len(names) <= _LONGEST_LEGEND
    label_axes(ax, x_label, ", ".join(names) if len(names) <= 4 else "state")
    if few and len(ax.lines) > 1:
        legend(ax, "upper right")  # The search for the best place is slow on long runs.
    return ax


def portrait(
    ax: "Axes | None", names: Sequence[str], series: Sequence[np.ndarray], style: Style
) -> "Axes":
    """Draw the orbit that two or three series trace out."""
    if len(series) not in (2, 3):
        raise ValueError(
            f"A phase portrait takes 2 or 3 real components, not {len(series)}. Choose "
            "them with components=, or use plot() for a time series."
        )
    is_3d = len(series) == 3
    ax = axes_or_new(ax, projection="3d" if is_3d else None)
    if is_3d != (ax.name == "3d"):
        raise ValueError(
            f"ax cannot show {len(series)} components. Pass an Axes with "
            "projection='3d' for three, and a plain one for two."
        )
    if is_3d and not ax.has_data():
        # Matplotlib's default view crowds the ticks and crops the third label.
        cast(Any, ax).set_box_aspect(None, zoom=0.8)  # Axes3D has no type stubs.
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
    """Draw a column of dots for each member, as in a bifurcation diagram.

    Points that are not finite are left out, and any `note` goes above the figure.
    """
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
    """Mark the final value of each member that has no maxima to show.

    `ends` is NaN for the other members.
    """
    drawn = np.isfinite(ends)
    if drawn.any():
        look = _dots(len(x), "tab:blue") | {"label": "no maxima: final value"}
        draw(ax, (x[drawn], ends[drawn]), look, style)
        legend(ax)


def _dots(members: int, colour: str) -> dict[str, object]:
    """Return the style of dots, which are the smaller the more members there are."""
    size = np.clip(60 / np.sqrt(members), 1, 6)
    shape = {"linestyle": "", "marker": ".", "markeredgewidth": 0, "markersize": size}
    return {**shape, "color": colour, "rasterized": True}


def error_bands(
    ax: "Axes", x: Float[np.ndarray, " points"], errors: Sequence[np.ndarray]
) -> None:
    """Shade two standard errors about each of the lines that were drawn last."""
    ascending = np.argsort(x, kind="stable")
    for line, error in zip(ax.lines[::-1], errors[::-1], strict=False):
        y, margin = np.asarray(line.get_ydata()), 2 * error[ascending]
        shade = {"color": line.get_color(), "alpha": 0.2, "linewidth": 0}
        ax.fill_between(x[ascending], y - margin, y + margin, **shade)


def levels(
    ax: "Axes | None",
    x_label: str,
    x: Float[np.ndarray, " members"],
    index: Int[np.ndarray, " members"],
    names: Sequence[str],
    style: Style,
) -> "Axes":
    """Draw a dot for each member, at the height of its class in `names`."""
    ax = axes_or_new(ax)
    draw(ax, (x, index), {"linestyle": "", "marker": ".", "color": "black"}, style)
    shown = np.union1d(index, ax.get_yticks() if len(ax.lines) > 1 else []).astype(int)
    ax.set_yticks(shown, [names[int(i)] for i in shown])
    label_axes(ax, x_label)
    return ax


def mark_failures(ax: "Axes", x: Float[np.ndarray, " failed"]) -> None:
    """Draw a cross on the x axis for each member that failed."""
    if len(x):
        on_axis = {"transform": ax.get_xaxis_transform(), "label": "failed"}
        ax.plot(x, np.full(len(x), 0.02), "x", color="tab:red", **on_axis)
        legend(ax)


def zero_line(ax: "Axes") -> None:
    ax.axhline(0, color="grey", linewidth=0.6, zorder=1)


def panels(count: int) -> list["Axes"]:
    """Return `count` new Axes, one above another, that share their x axis."""
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=(6.4, 1.6 + 2.2 * count), layout="constrained")
    return list(figure.subplots(count, sharex=True, squeeze=False)[:, 0])


def stacked(drawn: list["Axes"]) -> list["Axes"]:
    """Keep the x label of the lowest of these panels alone, and return them."""
    for ax in drawn[:-1]:
        ax.set_xlabel("")
    return drawn


def axes_or_new(ax: "Axes | None", projection: str | None = None) -> "Axes":
    """Return `ax`, or the Axes of a new figure if it is None."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained").add_subplot(projection=projection)


def draw(ax: "Axes", data: Sequence[np.ndarray], defaults: Style, style: Style) -> None:
    """Plot `data` in the user's `style`, with `defaults` for what that leaves open."""
    from matplotlib import cbook
    from matplotlib.lines import Line2D

    # Aliases such as `lw` are spelled out, so that they replace their defaults.
    base, chosen = (cbook.normalize_kwargs({**s}, Line2D) for s in (defaults, style))
    ax.plot(*data, **(base | chosen))


def label_axes(ax: "Axes", *labels: str) -> None:
    """Label the x, y and z axes, as far as there are labels."""
    for axis, label in zip("xyz", labels, strict=False):
        getattr(ax, f"set_{axis}label")(label, parse_math=False)


def legend(ax: "Axes", where: Literal["best", "upper right"] = "best") -> None:
    """Add a legend of the lines that have a label."""
    # The lines are passed explicitly, or names with a leading underscore are dropped.
    named = {str(line.get_label()): line for line in ax.lines}
    named = {
        name: line for name, line in named.items() if not name.startswith("_child")
    }
    box = ax.legend(named.values(), named.keys(), loc=where)
    for text in box.get_texts():
        text.set_parse_math(False)
    for handle in box.get_lines():  # The dots of a dense diagram are too small to see.
        handle.set_markersize(max(handle.get_markersize(), 6))
