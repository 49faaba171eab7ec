"""The states at which a system rests."""

import warnings
from typing import Any

import jax
import numpy as np
from jaxtyping import PyTree

from .._equation.system import System, read_system
from .._input.arrays import as_inexact, parts_like
from .._input.checks import read_count
from . import points, search, sifting
from .points import Mask
from .steady import Point, Points, Steady

Bounds = tuple[Point, Point]

_MANY = 16
_MOST_ROUNDS = 8


def equilibria(
    system: System,
    *,
    starts: Any = None,
    bounds: tuple[Any, Any] | None = None,
    seed: int = 0,
) -> PyTree[np.ndarray]:
    """The states at which the field vanishes, by Newton's method from many starts.

    They come along a leading axis, sorted by their first component, then their second,
    and so on. Delayed states equal the state. Only those in the system's `region` are
    kept: for the others, pass `system.replace(region=None)`. Of a continuum, one point
    near `y0` is kept, with a warning.

    Args:
        system: a system whose field does not depend on time, or vanishes at all times
            at some states.
        starts: how many random starts to take, or states along a leading axis. By
            default up to 1,024, over many decades around the size of `y0`.
        bounds: `(low, high)`, each a number or a state: the box in which to search.
            Its sides may be infinite.
        seed: the seed of the random starts.
    """
    steady = Steady(read_system(system))
    box = None if bounds is None else _read_bounds(steady, bounds)
    if starts is None:
        starts = search.default_count(len(steady.scale))
    if isinstance(starts, int | np.integer):
        roots = _explore(steady, read_count("starts", starts), box, seed)
    else:
        roots = _roots_from(steady, _read_starts(steady, starts), box)
        roots = sifting.distinct(steady, roots)[0]
    return steady.states(sifting.in_order(steady, _lasting(steady, roots)))


def _explore(steady: Steady, count: int, box: Bounds | None, seed: int) -> Points:
    """The distinct roots from random starts, and from starts among those roots."""
    rng = np.random.default_rng(seed)
    starts = search.scattered(steady, count, rng)
    if box is not None:
        starts = search.within(*box, starts, rng)
    roots = _roots_from(steady, starts, box)
    if not len(roots):
        return roots
    reached, (roots, hits) = roots, sifting.distinct(steady, roots)
    for _ in range(_MOST_ROUNDS):
        more = _roots_from(steady, search.among(roots, count, rng), box)
        reached, known = np.vstack([reached, more]), len(roots)
        roots, hits = sifting.distinct(steady, reached)
        # A root that few starts reach suggests others that none has.
        if (len(roots) == known and hits.min() > 2) or len(roots) > count / 8:
            break
    sliding = sifting.on_continuum(steady, roots, count)
    if sliding.any():
        return _with_one_of_continuum(steady, roots, sliding)
    if len(roots) > _MANY and np.mean(hits == 1) > 0.2:
        warnings.warn(
            f"Of {len(roots)} equilibria, {np.sum(hits == 1)} were reached from one "
            "start only, so there are probably more. Give bounds, or more starts.",
            stacklevel=3,
        )
    return roots


def _with_one_of_continuum(steady: Steady, roots: Points, sliding: Mask) -> Points:
    warnings.warn(
        "The equilibria are not isolated: they form a continuum, of which only a point "
        "near y0 is returned. For others, give starts near them.",
        stacklevel=4,
    )
    distance = np.linalg.norm((roots[sliding] - steady.start) / steady.scale, axis=1)
    return np.vstack([roots[~sliding], roots[sliding][distance.argmin()]])


def _roots_from(steady: Steady, starts: Points, box: Bounds | None) -> Points:
    roots = sifting.true_roots(steady, search.settle(steady, starts))
    roots = roots[steady.in_region(roots)]
    if box is None:
        return roots
    slack = 100 * steady.eps * abs(roots)
    return roots[((box[0] - slack <= roots) & (roots <= box[1] + slack)).all(1)]


def _lasting(steady: Steady, roots: Points) -> Points:
    """The roots at which the field vanishes at all times."""
    is_driven = points.depends_on_time(steady)
    if len(roots) > _MANY and not is_driven:
        return roots
    lasts = np.array([points.is_root_at_all_times(steady, x) for x in roots], bool)
    if not lasts.any() and (len(roots) or is_driven):
        raise points.changes_with_time("no state was found to be an equilibrium")
    return roots[lasts]


def _read_bounds(steady: Steady, bounds: Any) -> Bounds:
    remedy = "Give bounds=(low, high), each a number or a state, with low ≤ high."
    if not hasattr(bounds, "__len__") or len(bounds) != 2:
        raise ValueError(f"bounds is {bounds!r}. {remedy}")
    low, high = (
        np.full(len(steady.scale), end, float)
        if np.isscalar(end) and np.isrealobj(np.asarray(end))
        else steady.read("bounds", end, finite=False)
        for end in bounds
    )
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(f"bounds is empty or holds NaN. {remedy}")
    return low, high


def _read_starts(steady: Steady, starts: Any) -> Points:
    leaves, structure = jax.tree.flatten(steady.system.y0)
    parts = parts_like("starts", steady.system.y0, starts)
    parts = [np.asarray(as_inexact("starts", part)) for part in parts]
    lead = parts[0].shape[:1]
    shapes = [(*lead, *leaf.shape) for leaf in leaves]
    if lead in ((), (0,)) or shapes != [part.shape for part in parts]:
        raise ValueError(
            f"starts has shape {parts[0].shape}, but y0 has shape {leaves[0].shape}. "
            "Give a number of starts, or one or more states along a leading axis."
        )
    states = (jax.tree.unflatten(structure, row) for row in zip(*parts, strict=True))
    return np.array([steady.read("starts", state) for state in states])
