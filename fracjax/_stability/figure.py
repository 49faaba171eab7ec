"""The figure of an equilibrium's characteristic roots."""

from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Complex

from .._plot.figures import Style, axes_or_new, draw, label_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def root_plane(
    ax: "Axes | None", roots: Complex[np.ndarray, " roots"], title: str, style: Style
) -> "Axes":
    """Crosses in the s-plane, whose unstable half is shaded."""
    ax = axes_or_new(ax)
    crosses = {"linestyle": "", "marker": "x", "color": "black"}
    draw(ax, (np.real(roots), np.imag(roots)), crosses, style)
    real = np.real(roots)[np.isfinite(roots)]
    left, right = real.min(initial=0), real.max(initial=0)
    # Roots on the axis have real parts of rounding size, which are not worth a zoom.
    least = 1e-3 * abs(roots[np.isfinite(roots)]).max(initial=0)
    pad = 0.15 * max(right - left, least) or 1
    ax.axvspan(0, right + pad, color="tab:red", alpha=0.08, linewidth=0)
    for line in (ax.axvline, ax.axhline):
        line(0, color="grey", linewidth=0.6)
    ax.set_xlim(left - pad, right + pad)
    ax.set_title(title if len(roots) else f"{title}: no roots", parse_math=False)
    label_axes(ax, "Re s", "Im s")
    return ax
