"""Counting the roots in a box by the argument principle, and then locating them.

A box is cut up until it holds few. Contour integrals then give their power sums, and
those give a polynomial with the same roots, as in the method of Delves and Lyness.

A place u + iv in a window stands for log s = u + i·v·half_angle(u), so the whole window
between two radii is the box with −1 ≤ v ≤ 1.
"""

import contextlib
import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex

from .matrix import CharacteristicMatrix, Logs
from .radii import Window

Places = Complex[np.ndarray, " points"]
# The rows are the place, log s, and log det Δ with its two derivatives.
Samples = Complex[np.ndarray, "5 points"]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(5)
_CHEAP_SIZE = 8
# Power sums give usable guesses for this many roots at once.
_FEW = 4
# Cuts avoid the middle, where the real axis lies.
_CUTS = (0.47, 0.58, 0.36)


class Unresolved(ArithmeticError):
    """A contour passes through a root, or through the rounding noise around one."""


class Box(NamedTuple):
    """A rectangle of places, between two opposite corners."""

    low: complex
    high: complex

    def corners(self) -> Places:
        low, high = self
        others = complex(high.real, low.imag), complex(low.real, high.imag)
        return np.array([low, high, *others])

    def holds(self, places: Places) -> Bool[np.ndarray, " points"]:
        above, below = places - self.low, self.high - places
        return np.min([above.real, above.imag, below.real, below.imag], 0) >= 0

    def around(self, samples: Samples) -> Samples:
        """The samples on the edges, anticlockwise, with the first again at the end."""
        samples = samples[:, np.unique(samples[0], return_index=True)[1]]
        samples = samples[:, self.holds(samples[0])]
        u, v, (low, high) = samples[0].real, samples[0].imag, self
        on = [v == low.imag, u == high.real, v == high.imag, u == low.real]
        edge, along = np.select(on, [0, 1, 2, 3], 4), np.select(on, [u, v, -u, -v])
        rank = np.lexsort((along, edge))[: np.sum(edge < 4)]
        return samples[:, np.append(rank, rank[0])]


@dataclasses.dataclass(frozen=True, eq=False)
class Contour:
    """The edges of a box, sampled finely enough to follow the phase of det Δ."""

    block: CharacteristicMatrix
    window: Window
    box: Box
    samples: Samples

    @functools.cached_property
    def count(self) -> int:
        """The number of roots inside, with their multiplicities."""
        expected, defect = _increments(self.samples)
        return round(np.imag(expected + defect).sum() / (2 * np.pi))

    @property
    def extent(self) -> complex:
        """The width and height of the box in log s."""
        span = self.box.high - self.box.low
        return complex(span.real, span.imag * self.window.half_angle(self.box.low.real))

    def holds(self, w: Logs) -> Bool[np.ndarray, " points"]:
        return self.box.holds(
            np.real(w) + 1j * np.imag(w) / self.window.half_angle(np.real(w))
        )

    def power_sums(self, centre: complex, most: int) -> Complex[np.ndarray, " most"]:
        """Σ (root − centre)^k for k = 1 … most, as ∮ (w − centre)^k d log det Δ."""
        _, w, _, slope, curvature = self.samples
        t, h = (_NODES[:, None] + 1) / 2, np.diff(w)
        # The quartic with the slope and curvature of each end, and the true integral.
        rate = h * (1 - t) ** 2 * ((1 + 2 * t) * slope[:-1] + t * h * curvature[:-1])
        rate += h * t**2 * ((3 - 2 * t) * slope[1:] - (1 - t) * h * curvature[1:])
        rate += 30 * (t * (1 - t)) ** 2 * _increments(self.samples)[1]
        weights = _WEIGHTS[:, None] * rate / (4j * np.pi)
        offsets = w[:-1] + t * h - centre
        return np.array([np.sum(weights * offsets**k) for k in range(1, most + 1)])

    def halves(self, share: float) -> tuple["Contour", "Contour"]:
        """The two sides of a cut across the box's longer direction."""
        low, high = self.box
        cut = low + share * (high - low)
        if self.extent.real > self.extent.imag:
            end, start = complex(cut.real, high.imag), complex(cut.real, low.imag)
        else:
            end, start = complex(high.real, cut.imag), complex(low.real, cut.imag)
        first = trace(self.block, self.window, Box(low, end), self.samples)
        known = np.hstack([self.samples, first.samples])
        second = trace(self.block, self.window, Box(start, high), known)
        if first.count + second.count != self.count:
            raise Unresolved
        return first, second


def trace(
    block: CharacteristicMatrix, window: Window, box: Box, known: Samples | None = None
) -> Contour:
    """Sample the edges of a box, adding points to those known until all are close."""

    def with_places(samples: Samples, places: Places) -> Samples:
        w = np.real(places) + 1j * np.imag(places) * window.half_angle(np.real(places))
        new = np.vstack([places, w, block.log_det(w)])
        if not np.isfinite(new).all():
            raise Unresolved
        return box.around(np.hstack([samples, new]))

    # Where evaluations are cheap, fewer rounds are worth some needless points.
    shares = np.array([[0.25], [0.5], [0.75]] if block.size <= _CHEAP_SIZE else [[0.5]])
    samples = with_places(np.zeros((5, 0)) if known is None else known, box.corners())
    while (coarse := _too_coarse(block, samples)).any():
        starts, steps = samples[0, :-1][coarse], np.diff(samples[0])[coarse]
        if (abs(steps) < 1e-13 * (1 + abs(starts))).any():
            raise Unresolved
        samples = with_places(samples, (starts + shares * steps).ravel())
    contour = Contour(block, window, box, samples)
    if contour.count < 0:
        raise Unresolved
    return contour


def _increments(samples: Samples) -> tuple[Logs, Logs]:
    """Each step of log det Δ as its derivatives predict it, and what is left of it."""
    _, w, value, slope, curvature = samples
    h = np.diff(w)
    expected = h * (slope[:-1] + slope[1:]) / 2 - h**2 * np.diff(curvature) / 12
    defect = np.diff(value) - expected
    return expected, defect - 2j * np.pi * np.round(defect.imag / (2 * np.pi))


def _too_coarse(
    block: CharacteristicMatrix, samples: Samples
) -> Bool[np.ndarray, " steps"]:
    """The steps that could hide a turn of the phase."""
    w, curvature = samples[1], abs(samples[4])
    lengths = _natural_lengths(block, w)
    if len(w) > 500 * block.size + 100 * lengths.sum():
        raise Unresolved
    # A root at a distance d adds 1/d² to the curvature.
    near_root = abs(np.diff(w)) ** 2 * np.maximum(curvature[:-1], curvature[1:]) > 1
    return (lengths > 1) | near_root | (abs(_increments(samples)[1]) > 0.05)


def _natural_lengths(block: CharacteristicMatrix, w: Logs) -> np.ndarray:
    """Each step, in units over which the powers and exponentials in Δ change."""
    lengths = abs(np.diff(w)) * block.orders.max()
    for delay in block.delays:
        phase = delay * np.exp(w)
        matters = np.minimum(phase.real[:-1], phase.real[1:]) < 40
        lengths = np.maximum(lengths, matters * abs(np.diff(phase)) / 2)
    return lengths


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
    """The roots by Aberth's iteration, or None if it fails.

    Its guesses repel each other. SciPy has no such method, and with its `newton` a root
    of two nearly equal units was lost in 7 boxes of 83.
    """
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
