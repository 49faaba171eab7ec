"""From the ends of many iterations to a short list of equilibria."""

import numpy as np
from jaxtyping import Int

from . import points, search
from .points import BETWEEN, NEIGHBOURHOOD, Mask
from .steady import Point, Points, Steady


def true_roots(steady: Steady, ends: Points) -> Points:
    """The ends at which the field vanishes, other than by the limits of arithmetic."""
    x = points.with_exact_zeros(steady, ends[np.isfinite(ends).all(1)])
    x = x[points.is_root(steady, x)]
    # Far out a constant is lost in rounding, and x − y + 1 passes for x − y.
    is_far = (abs(x) > steady.scale.max() / steady.eps**0.5).any(1)
    false = is_far | _has_faded(steady, x)
    false[false] = _is_singular(steady, x[false])
    return x[~false]


def distinct(steady: Steady, roots: Points) -> tuple[Points, Int[np.ndarray, " kept"]]:
    """One of each group of close roots with no ridge between them, and their number."""
    kept, hits = [], []
    roots = roots[np.argsort(np.count_nonzero(roots, axis=1), kind="stable")]
    while len(roots):
        first, gaps = roots[0], abs(roots - roots[0])
        near = 2 * NEIGHBOURHOOD * abs(first).max() + 10 * steady.eps * steady.scale
        same = (gaps <= near).all(1)
        unsure = same & (gaps > 16 * steady.eps * abs(first)).any(1)
        if unsure.any():
            same[unsure] = _is_level(steady, first, roots[unsure])
        kept.append(first)
        hits.append(same.sum())
        roots = roots[~same]
    return np.reshape(kept, (-1, roots.shape[1])), np.array(hits)


def on_continuum(steady: Steady, roots: Points, batch: int) -> Mask:
    """The singular roots, if several of them stay where they land after a push."""
    singular = _is_singular(steady, roots)
    if singular.sum() < 3:
        return np.zeros(len(roots), bool)
    x = roots[singular][:batch]
    size = points.sizes(steady, x)
    signs = np.random.default_rng(0).choice([-1, 1], x.shape)
    pushed = x + 3 * NEIGHBOURHOOD * signs * points.generic(size)
    # The batch keeps its shape, so that the search is not compiled again.
    ends = search.settle(steady, np.resize(pushed, (batch, x.shape[1])))[: len(x)]
    moved = (abs(ends - x) / size).max(1) > steady.eps**0.3
    return singular & (len(true_roots(steady, ends[moved])) > len(x) / 4)


def in_order(steady: Steady, roots: Points) -> Points:
    """In lexicographic order, in which values that differ by rounding are a tie."""
    ranks = []
    for column in roots.T:
        values = np.unique(column)
        apart = np.diff(values) > steady.eps**0.6 * abs(values[1:])
        ranks.append(np.append(0, np.cumsum(apart))[np.searchsorted(values, column)])
    return roots[np.lexsort(ranks[::-1])]


def _has_faded(steady: Steady, x: Points) -> Mask:
    """Where the field only underflows or saturates: it is zero from there outwards."""
    # Powers of two scale a homogeneous component exactly, so that it stays zero.
    outwards, inwards = 2.0 ** np.array([0, 1, 10]), 0.5 ** np.arange(1, 48, 2)
    faded = (steady.values(outwards[:, None, None] * x) == 0).all(0)
    suspect = faded.any(1)
    within = abs(steady.values(inwards[:, None, None] * x[suspect]))
    faded[suspect] &= (within > np.finfo(steady.dtype).tiny / steady.eps).any(0)
    return faded.any(1)


def _is_level(steady: Steady, root: Point, others: Points) -> Mask:
    """Whether the field between a root and each of the others is mere rounding."""
    between = root + BETWEEN * (others - root)
    ulps = 1 + steady.eps * np.arange(-16, 17)[:, None]
    noise = np.nan_to_num(abs(steady.values(ulps * root))).max(0)
    level = (abs(steady.values(between)) <= 4 * noise).all(1)
    level[~level] = points.is_root(steady, between[~level])
    return level


def _is_singular(steady: Steady, roots: Points) -> Mask:
    """Whether the Jacobian, in units of the field nearby, lacks full rank."""
    size = np.where(roots == 0, steady.scale, abs(roots))
    nearby = points.contrast(steady, roots, size) / NEIGHBOURHOOD
    units = size[:, None] / np.where(nearby > 0, nearby, 1)[..., None]
    scaled = (steady.jacobian(x) * unit for x, unit in zip(roots, units, strict=True))
    least = [
        np.linalg.svdvals(np.nan_to_num(m, posinf=0, neginf=0))[-1] for m in scaled
    ]
    return np.array(least) < steady.eps**0.6
