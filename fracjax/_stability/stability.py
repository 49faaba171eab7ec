"""Whether an equilibrium is stable."""

import dataclasses
import math
import warnings
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import ArrayLike, Complex, PyTree

from .._equation.system import System, read_system
from .._plot.figures import Style, axes_or_new, draw, label_axes
from .characteristic.spectrum import Verdict, spectrum
from .linearisation import linearise
from .steady.field import Point, SteadyField
from .steady.polishing import equilibrium_near, no_equilibrium_error
from .steady.time_dependence import check_autonomous, check_constant_orders

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A delay makes the roots endless. These many are listed, if they are within reach.
_LISTED = 4


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """The result of `stability`.

    Attributes:
        verdict: `"stable"`, `"unstable"`, or `"marginal"` if the rightmost root is zero
            or imaginary, so that the linearisation does not decide.
        roots: the characteristic roots s on the principal sheet, rightmost first, each
            as often as its multiplicity. Below order 1 there may be none.
        cutoff: the real part down to which `roots` goes: −∞ without delays.
        point: the equilibrium, polished.

    Example:
        At order 1, logistic growth returns to a capacity of 3 at the rate 3.

        ```pycon
        >>> def logistic(t, y, capacity):
        ...     return y * (capacity - y)
        >>> result = fj.stability(fj.System(logistic, 1.0, order=1, args=3.0), 3)
        >>> result.verdict, result.stable
        ('stable', True)
        >>> result.roots.round(9)
        array([-3.+0.j])

        ```
    """

    verdict: Verdict
    roots: Complex[np.ndarray, " roots"]
    cutoff: float
    point: PyTree[np.ndarray]

    @property
    def stable(self) -> bool:
        """Whether every small disturbance dies away."""
        return self.verdict == "stable"

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the roots in the s-plane, with its unstable half shaded.

        Args:
            ax: where to draw. Defaults to a new figure.
            **style: passed to `ax.plot`.

        Returns:
            The Axes.
        """
        return _draw_roots(axes_or_new(ax), self.roots, self.verdict, style)

    def __repr__(self) -> str:
        if not len(self.roots):
            where = f"right of {self.cutoff:.3g}"
            where = where if self.cutoff > -math.inf else "on the principal sheet"
            return f"Stability({self.verdict}, no root {where})"
        root = self.roots[0] if self.roots[0].imag else self.roots[0].real
        return f"Stability({self.verdict}, rightmost root {root:.6g})"


def stability(system: System, point: PyTree[ArrayLike]) -> Stability:
    """The linear stability of an equilibrium, from its characteristic roots.

    With A and B_k the field's Jacobians in the state and the delayed states, they solve

        det(diag(s^α) − A − Σ B_k e^(−sτ_k)) = 0.

    Args:
        system: any system with constant orders. A delay that depends on the state is
            taken at `point`.
        point: an equilibrium, in the shape of `y0`, to 6 digits or more. For a
            multi-term equation y alone will do.

    Returns:
        The verdict, with the roots from which it follows.

    Example:
        Near 0 this is D^½ y = 3y, with a root where √s = 3. Near 3, √s = −3 has none.

        ```pycon
        >>> def logistic(t, y, capacity):
        ...     return y * (capacity - y)
        >>> system = fj.System(logistic, y0=1.0, order=0.5, args=3.0)
        >>> fj.stability(system, 0)
        Stability(unstable, rightmost root 9)
        >>> fj.stability(system, 3)
        Stability(stable, no root on the principal sheet)

        ```
    """
    system = read_system(system)
    check_constant_orders(system)
    field = SteadyField(system)
    x = _read_equilibrium(field, point)
    # A double root of the field is known to half of the digits only.
    found = spectrum(linearise(field, x, error=2 * math.sqrt(field.eps)), _LISTED)
    verdict = found.verdict(field.eps)
    if found.radius < math.inf:
        warnings.warn(
            "The equilibrium is unstable, with too many roots to list: roots has those "
            f"with |s| < {found.radius:.3g}.",
            stacklevel=2,
        )
    return Stability(verdict, found.roots(), -found.depth, field.states(x))


def _read_equilibrium(field: SteadyField, point: PyTree[ArrayLike]) -> Point:
    rounded = field.read("point", point)
    x = equilibrium_near(field, rounded)
    if x is None:
        raise no_equilibrium_error(field, rounded)
    check_autonomous(field, x)
    return x


def _draw_roots(
    ax: "Axes", roots: Complex[np.ndarray, " roots"], title: str, style: Style
) -> "Axes":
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
