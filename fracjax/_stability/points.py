"""Telling whether a point is an equilibrium, whatever the units, and polishing it."""

import numpy as np
import scipy
from jaxtyping import Bool, Float

from .steady import Point, Points, Steady

Mask = Bool[np.ndarray, " points"]

# The share of a point's size at which the field is compared with its value there.
NEIGHBOURHOOD = 1e-2
# How far polishing may move a point that a user typed.
_TYPED = 1e-4
# Not a half, at which a symmetric field may have another root.
BETWEEN = 0.382


def sizes(steady: Steady, x: np.ndarray) -> np.ndarray:
    """The unit in which to measure each unknown near `x`."""
    return np.maximum(abs(x), steady.scale)


def contrast(steady: Steady, x: Points, size: Points) -> Points:
    """How large each component of the field is on both sides of each point."""
    directions = np.random.default_rng(0).uniform(-1, 1, (4, 1, x.shape[1]))
    steps = NEIGHBOURHOOD * size * directions / abs(directions).max(2, keepdims=True)
    sides = abs(steady.values(np.stack([x + steps, x - steps])))
    return np.nan_to_num(np.fmin(*sides), posinf=0).max(0)


def is_root(steady: Steady, x: Points) -> Mask:
    """Where the field is far smaller than nearby, whatever its units.

    At a pole it is larger, and on the way to a root at infinity as small on one side.
    """
    values = abs(steady.values(x))
    passed = (values <= steady.eps**0.55 * contrast(steady, x, abs(x))).all(1)
    if passed.all():
        return passed
    # Beside a constant, as in exp(y) − 1, a small unknown is rounded on a larger scale.
    rounding = steady.eps / NEIGHBOURHOOD * contrast(steady, x, sizes(steady, x))
    unsure = ~passed & (values <= 1e3 * rounding).all(1)
    passed[unsure] = [_is_beside_simple_root(steady, point) for point in x[unsure]]
    return passed


def is_near_singular(jacobian: np.ndarray, change: np.ndarray) -> bool:
    """Whether the change is as large as the Jacobian itself, in some direction."""
    try:
        relative = np.linalg.eigvals(np.linalg.solve(jacobian, change))
        return bool(abs(relative).max() > 0.25)
    except np.linalg.LinAlgError:
        return True


def is_root_at_all_times(steady: Steady, x: Point) -> bool:
    """Whether the field at a root stays as small as it was found to be."""
    # At other times the field may be stronger, and its rounding with it.
    nearby = abs(steady.over_time(x + NEIGHBOURHOOD * generic(sizes(steady, x))))
    allowed = steady.eps**0.55 * nearby + 4 * abs(steady.values(x))
    return not (abs(steady.over_time(x)) > allowed).any()


def generic(size: np.ndarray) -> np.ndarray:
    """A step of about this size in each unknown, in no special direction."""
    return size * np.random.default_rng(1).uniform(0.5, 1, size.shape[-1])


def with_exact_zeros(steady: Steady, x: Points) -> Points:
    """Set to zero the unknowns that are only converging to it."""
    rounding = 8 * steady.eps / NEIGHBOURHOOD * contrast(steady, x, abs(x))
    allowed = np.maximum(abs(steady.values(x)), rounding)
    whole = np.maximum(abs(x).max(1, keepdims=True), steady.scale)

    def is_no_worse(trial: Points) -> Bool[np.ndarray, "points 1"]:
        return (abs(steady.values(trial)) <= allowed).all(1, keepdims=True)

    dust = abs(x) < steady.eps**1.5 * steady.scale
    x = np.where(dust & is_no_worse(x * ~dust), 0, x)
    for share in (1e-3, 1e-7, 1e-12):
        small = abs(x) < share * whole
        # A small root beside one at zero has a ridge of the field between the two.
        downhill = is_no_worse(x * ~small) & is_no_worse(
            np.where(small, BETWEEN * x, x)
        )
        x = np.where(small & downhill, 0, x)
    return x


def polished(steady: Steady, x: Point, steps: int = 100) -> Point | None:
    """The equilibrium that Gauss-Newton steps reach from `x`, if they reach one."""
    value, jacobians, *_ = steady.linearised(x)
    if not value.any():
        return x
    if np.isfinite(value).all() and np.isfinite(jacobians).all():
        x = _least_squares(steady, x, jacobians.sum(0), steps)
    x = with_exact_zeros(steady, x[None])[0]
    return x if is_root(steady, x[None])[0] else None


def typed_equilibrium(steady: Steady, typed: Point) -> Point | None:
    """The equilibrium of which `typed` gives the first five digits or more."""
    x = polished(steady, typed)
    if x is None:
        return None
    size = abs(x).max() or steady.scale.max()
    return x if abs(x - typed).max() <= max(_TYPED, 1e3 * steady.eps) * size else None


def no_equilibrium(steady: Steady, x: Point) -> Exception:
    """The complaint about a point at which the field does not vanish."""
    if depends_on_time(steady):
        return changes_with_time("point is no equilibrium")
    return ValueError(
        "point is no equilibrium: the largest component of the field there is "
        f"{abs(steady.values(x)).max():.3g}. Give one of equilibria(system), to 6 "
        "digits or more."
    )


def depends_on_time(steady: Steady) -> bool:
    values = steady.over_time(steady.start + generic(steady.scale) / 10)
    return varies(steady, values[np.isfinite(values).all(1)])


def varies(steady: Steady, samples: Float[np.ndarray, "times ..."]) -> bool:
    """Whether any quantity changes along the first axis, by more than rounding."""
    with np.errstate(invalid="ignore"):
        change = abs(samples - samples[:1])
    return bool((change > 100 * steady.eps * abs(samples[:1])).any())


def changes_with_time(consequence: str) -> Exception:
    return ValueError(
        f"The field depends on time, and {consequence}: it must vanish there at all "
        "times. Switch the forcing off or make it constant, as in "
        "duffing(amplitude=0) or chua(disturbances=False)."
    )


def _is_beside_simple_root(steady: Steady, x: Point) -> bool:
    """Kantorovich's test: Newton's step is short, and the Jacobian holds along it."""
    value, jacobian = steady.values(x), steady.jacobian(x)
    try:
        step = -np.linalg.solve(jacobian, value)
    except np.linalg.LinAlgError:
        return False
    is_short = (abs(step) <= steady.eps**0.5 * sizes(steady, x)).all()
    return bool(is_short) and not is_near_singular(
        jacobian, steady.jacobian(x + step) - jacobian
    )


def _least_squares(steady: Steady, x: Point, jacobian: np.ndarray, steps: int) -> Point:
    """The dogleg method, whose shortest steps do not slide along a continuum."""
    size = sizes(steady, x)
    weights = abs(jacobian) @ size
    weights = 1 / np.where(weights > 0, weights, 1)

    def slopes(y: Point) -> np.ndarray:
        return weights[:, None] * np.nan_to_num(steady.jacobian(y))

    options = {"jac": slopes, "x_scale": size, "xtol": 1e-15, "gtol": None}
    with np.errstate(all="ignore"):
        return scipy.optimize.least_squares(
            lambda y: weights * steady.linearised(y)[0],
            x,
            method="dogbox",
            max_nfev=steps,
            **options,
        ).x
