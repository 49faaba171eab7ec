"""Telling a zero of the field from a point where it is merely small, in any units."""

import numpy as np
from jaxtyping import Bool

from .field import Jacobian, Mask, Point, Points, SteadyField

# The share of a point's size at which the field is compared with its value there.
NEIGHBOURHOOD = 1e-2
# Where to probe between two roots. At a half, a symmetric field may have a third.
_BETWEEN = 0.382


def verified_roots(field: SteadyField, ends: Points) -> Points:
    """The ends of iterations at which the field vanishes, other than by rounding."""
    x = with_exact_zeros(field, ends[np.isfinite(ends).all(1)])
    x = x[is_root(field, x)]
    # Far out a constant is lost in rounding, and x − y + 1 passes for x − y.
    is_far = (abs(x) > field.scale.max() / field.eps**0.5).any(1)
    spurious = is_far | _underflows(field, x)
    spurious[spurious] = is_singular(field, x[spurious])
    return x[~spurious]


def is_root(field: SteadyField, x: Points) -> Mask:
    """Where the field is far smaller than nearby.

    At a pole it is larger, and on the way to a root at infinity as small on one side.
    """
    values = abs(field(x))
    passed = (values <= field.eps**0.55 * _field_nearby(field, x, abs(x))).all(1)
    if passed.all():
        return passed
    # Beside a constant, as in exp(y) − 1, a small unknown is rounded on a larger scale.
    rounding = field.eps / NEIGHBOURHOOD * _field_nearby(field, x, field.sizes(x))
    unsure = ~passed & (values <= 1e3 * rounding).all(1)
    passed[unsure] = [_meets_kantorovich(field, point) for point in x[unsure]]
    return passed


def with_exact_zeros(field: SteadyField, x: Points) -> Points:
    """The points, with zero for the unknowns that are only converging to it."""
    rounding = 8 * field.eps / NEIGHBOURHOOD * _field_nearby(field, x, abs(x))
    allowed = np.maximum(abs(field(x)), rounding)
    largest = np.maximum(abs(x).max(1, keepdims=True), field.scale)

    def is_no_worse(trial: Points) -> Bool[np.ndarray, "points 1"]:
        return (abs(field(trial)) <= allowed).all(1, keepdims=True)

    tiny = abs(x) < field.eps**1.5 * field.scale
    x = np.where(tiny & is_no_worse(x * ~tiny), 0, x)
    for share in (1e-3, 1e-7, 1e-12):
        small = abs(x) < share * largest
        # A small root beside one at zero has a ridge of the field between the two.
        between = np.where(small, _BETWEEN * x, x)
        x = np.where(small & is_no_worse(x * ~small) & is_no_worse(between), 0, x)
    return x


def is_same_root(field: SteadyField, root: Point, others: Points) -> Mask:
    """Which other roots are close to `root`, with no ridge of the field between."""
    gaps = abs(others - root)
    near = 2 * NEIGHBOURHOOD * abs(root).max() + 10 * field.eps * field.scale
    same = (gaps <= near).all(1)
    unsure = same & (gaps > 16 * field.eps * abs(root)).any(1)
    if unsure.any():
        same[unsure] = _vanishes_between(field, root, others[unsure])
    return same


def is_singular(field: SteadyField, roots: Points) -> Mask:
    """Where the Jacobian, in units of the field nearby, lacks full rank."""
    size = np.where(roots == 0, field.scale, abs(roots))
    nearby = _field_nearby(field, roots, size) / NEIGHBOURHOOD
    units = size[:, None] / np.where(nearby > 0, nearby, 1)[..., None]
    scaled = (field.jacobian(x) * unit for x, unit in zip(roots, units, strict=True))
    least = [
        np.linalg.svdvals(np.nan_to_num(m, posinf=0, neginf=0))[-1] for m in scaled
    ]
    return np.array(least) < field.eps**0.6


def is_near_singular(jacobian: Jacobian, change: Jacobian) -> bool:
    """Whether the change is as large as the Jacobian itself, in some direction."""
    try:
        relative = np.linalg.eigvals(np.linalg.solve(jacobian, change))
        return bool(abs(relative).max() > 0.25)
    except np.linalg.LinAlgError:
        return True


def generic_step(size: Points) -> Points:
    """A step of about this size in each unknown, in no special direction."""
    return size * np.random.default_rng(1).uniform(0.5, 1, size.shape[-1])


def _field_nearby(field: SteadyField, x: Points, size: Points) -> Points:
    """How large each component of the field is on both sides of each point."""
    directions = np.random.default_rng(0).uniform(-1, 1, (4, 1, x.shape[1]))
    steps = NEIGHBOURHOOD * size * directions / abs(directions).max(2, keepdims=True)
    sides = abs(field(np.stack([x + steps, x - steps])))
    return np.nan_to_num(np.fmin(*sides), posinf=0).max(0)


def _meets_kantorovich(field: SteadyField, x: Point) -> bool:
    """Whether Newton's step is short and the Jacobian holds along it."""
    value, jacobian = field(x), field.jacobian(x)
    try:
        step = -np.linalg.solve(jacobian, value)
    except np.linalg.LinAlgError:
        return False
    if not (abs(step) <= field.eps**0.5 * field.sizes(x)).all():
        return False
    return not is_near_singular(jacobian, field.jacobian(x + step) - jacobian)


def _underflows(field: SteadyField, x: Points) -> Mask:
    """Where the field only underflows or saturates: it is zero from there outwards."""
    # Powers of two scale a homogeneous component exactly, so that it stays zero.
    outwards, inwards = 2.0 ** np.array([0, 1, 10]), 0.5 ** np.arange(1, 48, 2)
    flat = (field(outwards[:, None, None] * x) == 0).all(0)
    suspect = flat.any(1)
    within = abs(field(inwards[:, None, None] * x[suspect]))
    flat[suspect] &= (within > np.finfo(field.dtype).tiny / field.eps).any(0)
    return flat.any(1)


def _vanishes_between(field: SteadyField, root: Point, others: Points) -> Mask:
    """Whether the field between a root and each of the others is mere rounding."""
    between = root + _BETWEEN * (others - root)
    ulps = 1 + field.eps * np.arange(-16, 17)[:, None]
    noise = np.nan_to_num(abs(field(ulps * root))).max(0)
    vanishes = (abs(field(between)) <= 4 * noise).all(1)
    vanishes[~vanishes] = is_root(field, between[~vanishes])
    return vanishes
