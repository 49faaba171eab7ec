"""The states at which a system rests."""

import warnings
from collections.abc import Sized

import jax
import numpy as np
from jaxtyping import ArrayLike, Int, PyTree

from .._equation.system import System, read_system
from .._input.arrays import as_inexact, parts_like
from .._input.checks import read_count
from .steady import criteria, multistart, time_dependence
from .steady.field import Mask, Point, Points, SteadyField

Bounds = tuple[Point, Point]

_MANY = 16
_MOST_ROUNDS = 8


def equilibria(
    system: System,
    *,
    starts: int | PyTree[ArrayLike] | None = None,
    bounds: tuple[PyTree[ArrayLike], PyTree[ArrayLike]] | None = None,
    seed: int = 0,
) -> PyTree[np.ndarray]:
    """The states at which the field vanishes, by Newton's method from many starts.

    Delayed states equal the state. Only equilibria in the system's `region` are kept:
    for the others, pass `system.replace(region=None)`. Of a continuum, one point near
    `y0` is kept, with a warning.

    Args:
        system: a system whose field does not depend on time, or vanishes at all times
            at some states.
        starts: how many random starts to take, or states along a leading axis. By
            default up to 1,024, over many decades around the size of `y0`.
        bounds: `(low, high)`, each a number or a state: the box in which to search.
            Its sides may be infinite.
        seed: the seed of the random starts.

    Returns:
        The equilibria along a leading axis, which is empty if there are none. They are
        sorted by their first component, then by their second, and so on.

    Example:
        Logistic growth rests at zero and at its capacity.

        ```pycon
        >>> def logistic(t, y, capacity):
        ...     return y * (capacity - y)
        >>> fj.equilibria(fj.System(logistic, y0=1.0, order=0.5, args=3.0))
        array([0., 3.])

        ```
    """
    field = SteadyField(read_system(system))
    box = None if bounds is None else _read_bounds(field, bounds)
    if starts is None:
        starts = multistart.default_count(len(field.scale))
    if isinstance(starts, int | np.integer):
        roots = _explore(field, read_count("starts", starts), box, seed)
    else:
        roots = _roots_from(field, _read_starts(field, starts), box)
        roots = _distinct(field, roots)[0]
    return field.states(_sorted(field, _at_all_times(field, roots)))


def _explore(field: SteadyField, count: int, box: Bounds | None, seed: int) -> Points:
    """The distinct roots from random starts, and from starts among those roots."""
    rng = np.random.default_rng(seed)
    starts = multistart.random_starts(field, count, rng)
    if box is not None:
        starts = multistart.moved_into(*box, starts, rng)
    reached = _roots_from(field, starts, box)
    if not len(reached):
        return reached
    roots, hits = _distinct(field, reached)
    for _ in range(_MOST_ROUNDS):
        more = _roots_from(field, multistart.starts_among(roots, count, rng), box)
        reached, known = np.vstack([reached, more]), len(roots)
        roots, hits = _distinct(field, reached)
        # A root that few starts reach suggests others that none has.
        if (len(roots) == known and hits.min() > 2) or len(roots) > count / 8:
            break
    on_continuum = _on_continuum(field, roots, count)
    if on_continuum.any():
        return _with_one_of_continuum(field, roots, on_continuum)
    if len(roots) > _MANY and np.mean(hits == 1) > 0.2:
        warnings.warn(
            f"Of {len(roots)} equilibria, {np.sum(hits == 1)} were reached from one "
            "start only, so there are probably more. Give bounds, or more starts.",
            stacklevel=3,
        )
    return roots


def _roots_from(field: SteadyField, starts: Points, box: Bounds | None) -> Points:
    """The roots that the starts reach within the region and the box, with repeats."""
    roots = criteria.verified_roots(field, multistart.iterate_from(field, starts))
    roots = roots[field.in_region(roots)]
    if box is None:
        return roots
    slack = 100 * field.eps * abs(roots)
    return roots[((box[0] - slack <= roots) & (roots <= box[1] + slack)).all(1)]


def _distinct(
    field: SteadyField, roots: Points
) -> tuple[Points, Int[np.ndarray, " points"]]:
    """Each root once, as the copy with the most exact zeros, and how often it came."""
    kept, hits = [], []
    roots = roots[np.argsort(np.count_nonzero(roots, axis=1), kind="stable")]
    while len(roots):
        same = criteria.is_same_root(field, roots[0], roots)
        kept.append(roots[0])
        hits.append(same.sum())
        roots = roots[~same]
    return np.reshape(kept, (-1, roots.shape[1])), np.array(hits)


def _on_continuum(field: SteadyField, roots: Points, count: int) -> Mask:
    """The singular roots, if several of them do not come back after a push."""
    singular = criteria.is_singular(field, roots)
    if singular.sum() < 3:
        return np.zeros(len(roots), bool)
    x = roots[singular][:count]
    size = field.sizes(x)
    signs = np.random.default_rng(0).choice([-1, 1], x.shape)
    pushed = x + 3 * criteria.NEIGHBOURHOOD * signs * criteria.generic_step(size)
    # With as many starts as before, the iteration is not compiled again.
    starts = np.resize(pushed, (count, x.shape[1]))
    ends = multistart.iterate_from(field, starts)[: len(x)]
    moved = (abs(ends - x) / size).max(1) > field.eps**0.3
    return singular & (len(criteria.verified_roots(field, ends[moved])) > len(x) / 4)


def _with_one_of_continuum(
    field: SteadyField, roots: Points, on_continuum: Mask
) -> Points:
    """The isolated roots, and of the others the nearest to the initial state."""
    warnings.warn(
        "The equilibria are not isolated: they form a continuum, of which only a point "
        "near y0 is returned. For others, give starts near them.",
        stacklevel=4,
    )
    others = roots[on_continuum]
    distance = np.linalg.norm((others - field.start) / field.scale, axis=1)
    return np.vstack([roots[~on_continuum], others[distance.argmin()]])


def _at_all_times(field: SteadyField, roots: Points) -> Points:
    """The roots at which the field vanishes at all times."""
    is_driven = time_dependence.depends_on_time(field)
    if len(roots) > _MANY and not is_driven:
        return roots
    lasts = [time_dependence.is_root_at_all_times(field, x) for x in roots]
    if not any(lasts) and (len(roots) or is_driven):
        consequence = "no state was found to be an equilibrium"
        raise time_dependence.time_dependence_error(consequence)
    return roots[np.array(lasts, bool)]


def _sorted(field: SteadyField, roots: Points) -> Points:
    """The roots in lexicographic order, with a tie where only rounding differs."""
    ranks = []
    for column in roots.T:
        values = np.unique(column)
        apart = np.diff(values) > field.eps**0.6 * abs(values[1:])
        ranks.append(np.append(0, np.cumsum(apart))[np.searchsorted(values, column)])
    return roots[np.lexsort(ranks[::-1])]


def _read_bounds(field: SteadyField, bounds: tuple[PyTree, PyTree]) -> Bounds:
    remedy = "Give bounds=(low, high), each a number or a state, with low ≤ high."
    if not isinstance(bounds, Sized) or len(bounds) != 2:
        raise ValueError(f"bounds is {bounds!r}. {remedy}")
    low, high = (
        np.full(len(field.scale), end, float)
        if np.isscalar(end) and np.isrealobj(np.asarray(end))
        else field.read("bounds", end, finite=False)
        for end in bounds
    )
    if not ((low <= high) & (low < np.inf) & (high > -np.inf)).all():
        raise ValueError(f"bounds is empty or holds NaN. {remedy}")
    return low, high


def _read_starts(field: SteadyField, starts: PyTree[ArrayLike]) -> Points:
    leaves, structure = jax.tree.flatten(field.system.y0)
    parts = parts_like("starts", field.system.y0, starts)
    parts = [np.asarray(as_inexact("starts", part)) for part in parts]
    lead = parts[0].shape[:1]
    shapes = [(*lead, *leaf.shape) for leaf in leaves]
    if lead in ((), (0,)) or shapes != [part.shape for part in parts]:
        raise ValueError(
            f"starts has shape {parts[0].shape}, but y0 has shape {leaves[0].shape}. "
            "Give a number of starts, or one or more states along a leading axis."
        )
    states = (jax.tree.unflatten(structure, row) for row in zip(*parts, strict=True))
    return np.array([field.read("starts", state) for state in states])
