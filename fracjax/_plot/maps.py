"""Drawing a sweep's values as colours over the plane of its two quantities."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .figures import Style, axes_or_new, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh
    from matplotlib.patches import Patch
    from matplotlib.typing import ColorType

_FAILED = "0.6"  # Grey.


class Plane(NamedTuple):
    """The two quantities of a sweep, and which of its members failed."""

    x_label: str
    y_label: str
    x: Float[np.ndarray, " x"]
    y: Float[np.ndarray, " y"]
    failed: Bool[np.ndarray, "x y"]


def colour_map(
    ax: "Axes | None",
    plane: Plane,
    label: str,
    values: Float[np.ndarray, "x y"],
    signed: bool,
    style: Style,
) -> "Axes":
    """Draw each value as a colour: if `signed`, red above zero and blue below."""
    from matplotlib.colors import CenteredNorm

    ax = axes_or_new(ax)
    if signed and not {"norm", "vmin", "vmax"} & set(style):
        # The scale follows the positive values, or deep negative ones wash them out.
        highest, largest = (
            np.max(v, initial=0, where=np.isfinite(v)) for v in (values, abs(values))
        )
        norm = CenteredNorm(halfrange=float(max(highest, largest / 10)) or 1)
        style = {"cmap": "RdBu_r", "norm": norm, **style}
    mesh = _mesh(ax, plane, values, style)
    bar = ax.figure.colorbar(mesh, ax=ax, extend="min" if signed else "neither")
    bar.set_label(label, parse_math=False)
    if patches := _legend_patches(plane, {}):
        ax.legend(
            handles=patches, loc="lower right", bbox_to_anchor=(1, 1), frameon=False
        )
    return ax


def class_map(
    ax: "Axes | None",
    plane: Plane,
    index: Int[np.ndarray, "x y"],
    names: Sequence[str],
    colours: Sequence["ColorType"],
    style: Style,
) -> "Axes":
    """Draw each class in its colour, with a legend of the classes that occur."""
    from matplotlib.colors import ListedColormap

    ax = axes_or_new(ax)
    scale = {"vmin": -0.5, "vmax": len(colours) + 0.5}
    cmap = ListedColormap([*colours, _FAILED])
    _mesh(ax, plane, index, {**scale, "cmap": cmap, **style})
    occurring = {
        names[i]: colours[i] for i in map(int, np.unique(index[~plane.failed]))
    }
    if patches := _legend_patches(plane, occurring):
        ax.legend(handles=patches, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _mesh(ax: "Axes", plane: Plane, values: np.ndarray, style: Style) -> "QuadMesh":
    """Draw a cell for each member, with both axes in ascending order."""
    i, j = np.argsort(plane.x), np.argsort(plane.y)
    shown = np.ma.masked_where(plane.failed, values)[np.ix_(i, j)].T
    label_axes(ax, plane.x_label, plane.y_label)
    # Failed members are holes, through which the background shows.
    if plane.failed.any():
        ax.set_facecolor(_FAILED)
    options: dict[str, Any] = {"rasterized": True, **style}
    return ax.pcolormesh(plane.x[i], plane.y[j], shown, **options)


def _legend_patches(plane: Plane, colours: Mapping[str, "ColorType"]) -> list["Patch"]:
    """Return a patch for each named colour, and one for failures if any occur."""
    from matplotlib.patches import Patch

    if plane.failed.any():
        colours = {**colours, "failed": _FAILED}
    return [Patch(fc=c, ec="black", label=name) for name, c in colours.items()]
