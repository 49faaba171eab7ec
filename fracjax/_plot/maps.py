"""Drawing values over two quantities."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from .figures import Style, axes_or_new, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FAILED = "0.6"


class Plane(NamedTuple):
    """The two quantities, and which members failed."""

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
    """A colour for each number: if `signed`, red above zero and blue below."""
    from matplotlib.colors import CenteredNorm

    ax = axes_or_new(ax)
    if signed and not {"norm", "vmin", "vmax"} & set(style):
        # Scaled to the positive values, which deep negative ones would wash out.
        top, reach = (
            np.max(v, initial=0, where=np.isfinite(v)) for v in (values, abs(values))
        )
        norm = CenteredNorm(halfrange=float(max(top, reach / 10)) or 1)
        style = {"cmap": "RdBu_r", "norm": norm} | style
    mesh = _mesh(ax, plane, values, style)
    bar = ax.figure.colorbar(mesh, ax=ax, extend="min" if signed else "neither")
    bar.set_label(label, parse_math=False)
    _key(ax, plane, {}, loc="lower right", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def class_map(
    ax: "Axes | None",
    plane: Plane,
    index: Int[np.ndarray, "x y"],
    names: Sequence[str],
    colours: Sequence[Any],
    style: Style,
) -> "Axes":
    """A colour for each class, and a key to those that occur."""
    from matplotlib.colors import ListedColormap

    ax = axes_or_new(ax)
    scale = {"vmin": -0.5, "vmax": len(colours) + 0.5}
    _mesh(
        ax, plane, index, scale | {"cmap": ListedColormap([*colours, _FAILED])} | style
    )
    occurring = {
        names[i]: colours[i] for i in map(int, np.unique(index[~plane.failed]))
    }
    _key(ax, plane, occurring, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _mesh(ax: "Axes", plane: Plane, values: np.ndarray, style: Style) -> Any:
    i, j = np.argsort(plane.x), np.argsort(plane.y)
    shown = np.ma.masked_where(plane.failed, values)[np.ix_(i, j)].T
    label_axes(ax, plane.x_label, plane.y_label)
    # Failed members are holes, through which the background shows.
    if plane.failed.any():
        ax.set_facecolor(_FAILED)
    defaults: Style = {"rasterized": True}
    return ax.pcolormesh(plane.x[i], plane.y[j], shown, **(defaults | style))


def _key(ax: "Axes", plane: Plane, colours: dict[str, Any], **place: Any) -> None:
    from matplotlib.patches import Patch

    colours = colours | ({"failed": _FAILED} if plane.failed.any() else {})
    patches = [Patch(fc=c, ec="black", label=name) for name, c in colours.items()]
    if patches:
        ax.legend(handles=patches, **place)
