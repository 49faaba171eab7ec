"""Whether an equilibrium is stable."""

import dataclasses
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Complex, PyTree

from .._equation.system import System, read_system
from .figure import root_plane
from .linearise import check_autonomous, check_constant_orders, linearise
from .points import no_equilibrium, typed_equilibrium
from .spectrum import Spectrum, spectrum
from .steady import Point, Steady

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STABLE, MARGINAL, UNSTABLE = "stable", "marginal", "unstable"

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
    """

    verdict: str
    roots: Complex[np.ndarray, " roots"]
    cutoff: float
    point: PyTree[np.ndarray]

    @property
    def stable(self) -> bool:
        """Whether every small disturbance dies away."""
        return self.verdict == STABLE

    def plot(self, ax: "Axes | None" = None, **style: Any) -> "Axes":
        """Draw the roots in the s-plane, with its unstable half shaded."""
        return root_plane(ax, self.roots, self.verdict, style)

    def __repr__(self) -> str:
        if not len(self.roots):
            where = f"right of {self.cutoff:.3g}"
            where = where if self.cutoff > -math.inf else "on the principal sheet"
            return f"Stability({self.verdict}, no root {where})"
        root = self.roots[0] if self.roots[0].imag else self.roots[0].real
        return f"Stability({self.verdict}, rightmost root {root:.6g})"


def stability(system: System, point: Any) -> Stability:
    """The linear stability of an equilibrium, from the roots of

        det(diag(s^α) − A − Σ B_k e^(−sτ_k)) = 0,

    where A and B_k are the field's Jacobians in the state and the delayed states.

    Args:
        system: any system with constant orders. A delay that depends on the state is
            taken at `point`.
        point: an equilibrium, in the shape of `y0`, to 6 digits or more. For a
            multi-term equation y alone will do.
    """
    check_constant_orders(system)
    steady = Steady(read_system(system))
    x = _equilibrium(steady, point)
    # A double root of the field is known to half of the digits only.
    linear = linearise(steady, x, blur=2 * math.sqrt(steady.eps))
    found = spectrum(linear, _LISTED)
    verdict = verdict_of(found, steady.eps)
    if found.radius < math.inf:
        warnings.warn(
            "The equilibrium is unstable, with too many roots to list: roots has those "
            f"with |s| < {found.radius:.3g}.",
            stacklevel=2,
        )
    return Stability(verdict, found.roots(), -found.depth, steady.states(x))


def _equilibrium(steady: Steady, point: Any) -> Point:
    typed = steady.read("point", point)
    x = typed_equilibrium(steady, typed)
    if x is None:
        raise no_equilibrium(steady, typed)
    check_autonomous(steady, x)
    return x


def verdict_of(found: Spectrum, eps: float) -> str:
    """A root counts as imaginary if its angle is a right one, to within rounding."""
    tolerance = max(16 * eps, 1e-11)
    if found.lean > tolerance:
        return UNSTABLE
    if found.radius < math.inf:
        raise ArithmeticError(
            f"No root with |s| < {found.radius:.3g} is unstable, but larger ones "
            "cannot be ruled out: the delay is too long beside the system's fastest "
            "rate. Shorten the delay, or remove the fastest components from the model."
        )
    return MARGINAL if found.zeros or found.lean >= -tolerance else STABLE
