"""From a point near an equilibrium to the equilibrium itself."""

import numpy as np
import scipy

from .criteria import is_root, with_exact_zeros
from .field import Jacobian, Point, SteadyField
from .time_dependence import depends_on_time, time_dependence_error

# The share of its size by which polishing may move a point that a user gave.
_FARTHEST = 1e-4


def polished(field: SteadyField, x: Point, steps: int = 100) -> Point | None:
    """The equilibrium that Gauss-Newton steps reach from `x`, if they reach one."""
    value, jacobians, *_ = field.expansion(x)
    if not value.any():
        return x
    if np.isfinite(value).all() and np.isfinite(jacobians).all():
        x = _least_squares(field, x, jacobians.sum(0), steps)
    x = with_exact_zeros(field, x[None])[0]
    return x if is_root(field, x[None])[0] else None


def equilibrium_near(field: SteadyField, rounded: Point) -> Point | None:
    """The equilibrium of which `rounded` gives the first five digits or more."""
    x = polished(field, rounded)
    if x is None:
        return None
    allowed = max(_FARTHEST, 1e3 * field.eps) * (abs(x).max() or field.scale.max())
    return x if abs(x - rounded).max() <= allowed else None


def no_equilibrium_error(field: SteadyField, x: Point) -> ValueError:
    """The error for a point at which the field does not vanish."""
    if depends_on_time(field):
        return time_dependence_error("point is no equilibrium")
    return ValueError(
        "point is no equilibrium: the largest component of the field there is "
        f"{abs(field(x)).max():.3g}. Give one of equilibria(system), to 6 digits or "
        "more."
    )


def _least_squares(
    field: SteadyField, x: Point, jacobian: Jacobian, steps: int
) -> Point:
    """SciPy's dogleg method, whose shortest steps do not slide along a continuum."""
    size = field.sizes(x)
    weights = abs(jacobian) @ size
    weights = 1 / np.where(weights > 0, weights, 1)

    def slopes(y: Point) -> Jacobian:
        return weights[:, None] * np.nan_to_num(field.jacobian(y))

    options = {"jac": slopes, "x_scale": size, "xtol": 1e-15, "gtol": None}
    with np.errstate(all="ignore"):
        return scipy.optimize.least_squares(
            lambda y: weights * field.expansion(y).value,
            x,
            method="dogbox",
            max_nfev=steps,
            **options,
        ).x
