"""Finding as many roots inside a contour as it counts."""

import contextlib

import numpy as np

from .characteristic import Logs
from .contour import Contour, Unresolved

# Power sums give usable guesses for this many roots at once.
_FEW = 4
# Cuts avoid the middle, where the real axis lies.
_CUTS = (0.47, 0.58, 0.36)


def roots_inside(contour: Contour) -> Logs:
    """The logarithms of the roots, each as often as its multiplicity."""
    found, pending = [np.zeros(0, complex)], [contour]
    while pending:
        part = pending.pop()
        if part.count == 0:
            continue
        roots = _polished(part, _guesses(part)) if part.count <= _FEW else None
        halves = _halves(part) if roots is None else ()
        pending += halves
        if not halves:
            found.append(_cluster(part) if roots is None else roots)
    return np.concatenate(found)


def _halves(contour: Contour) -> tuple[Contour, ...]:
    """The two halves, or none if the box is too small for the precision."""
    if abs(contour.extent) > 1e-11:
        for share in _CUTS:
            with contextlib.suppress(Unresolved):
                return contour.halves(share)
    return ()


def _cluster(contour: Contour) -> Logs:
    """Roots that rounding does not tell apart, all at their mean."""
    if abs(contour.extent) > 0.1:
        raise Unresolved
    return np.full(contour.count, _mean(contour))


def _mean(contour: Contour) -> complex:
    centre = contour.samples[1].mean()
    return centre + contour.power_sums(centre, 1)[0] / contour.count


def _guesses(contour: Contour) -> Logs:
    """The roots of the polynomial with the same power sums, by Newton's identities."""
    centre = _mean(contour)
    sums, coefficients = contour.power_sums(centre, contour.count), [1.0]
    for k in range(1, contour.count + 1):
        coefficients.append(-np.dot(coefficients[::-1], sums[:k]) / k)
    return centre + np.roots(coefficients)


def _polished(contour: Contour, w: Logs) -> Logs | None:
    """Aberth's iteration, in which guesses repel each other. None if it fails."""
    step = np.inf
    for _ in range(60):
        if not contour.holds(w).all():
            return None
        if step < 1e-13:
            return w
        slope = contour.block.log_det(w)[1]
        with np.errstate(divide="ignore", invalid="ignore"):
            repulsion = np.sum(
                1 / (w[:, None] - w), 1, where=~np.eye(len(w), dtype=bool)
            )
            change = np.where(np.isinf(slope), 0, 1 / (slope - repulsion))
        w, step = w - change, np.max(abs(change) / (1 + abs(w)))
    # At a double root, rounding leaves half of the digits.
    return w if step < 1e-7 else None
