"""Radii, as logarithms, between which all the roots in a part of the plane lie."""

import bisect
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from .matrix import EPS, CharacteristicMatrix, Square, rotated

Sizes = Float[np.ndarray, "size size"]

# A bound can be sharp, and a contour must keep clear of the roots.
_CLEARANCE = 0.1


class Window(NamedTuple):
    """The part of the plane with Re s ≥ −depth, and a margin that overlaps the cut."""

    depth: float
    margin: float

    def half_angle(
        self, log_radius: Float[np.ndarray, "*points"] | float
    ) -> np.ndarray:
        """The largest |arg s| in the window at this radius."""
        sine = np.exp(np.minimum(math.log(self.depth) - log_radius, 0))
        return np.pi / 2 + (1 + self.margin) * np.arcsin(sine)


def has_zero_root(block: CharacteristicMatrix) -> bool:
    """Whether Δ(0) cannot be told from a singular matrix."""
    return not _contracts(_inverse_sizes(block.total) @ block.uncertainty)


def inner_radius(block: CharacteristicMatrix) -> float:
    """A radius that encloses no root, except those that cannot be told from zero."""
    if has_zero_root(block):
        return _radius_of_zero_root(block)
    inverse = _inverse_sizes(block.total)
    reach = inverse @ abs(block.delayed)

    def may_hold_root(log_radius: float) -> bool:
        # |Δ(s) − Δ(0)| is at most this, entry by entry.
        phases = np.minimum(block.delays * _exp(log_radius), 100)
        change = inverse * _exp(block.orders * log_radius)
        return not _contracts(change + np.tensordot(np.expm1(phases), reach, 1))

    return _threshold(may_hold_root)[0] - _CLEARANCE


class OuterBound:
    """Where the diagonal of Δ dominates the rest, so that Δ is not singular."""

    def __init__(self, block: CharacteristicMatrix):
        self._bases = [_Dominance(block)]
        if block.has_common_order and block.size > 1:
            # Stiff but stable couplings move to the diagonal, where they help.
            self._bases.append(_Dominance(rotated(block, block.present)))

    def radius(self, window: Window, inner: float) -> float:
        """A radius beyond which the window holds no root; `inner` if it holds none."""

        def is_clear(log_radius: float) -> bool:
            return any(basis.holds(window, log_radius) for basis in self._bases)

        if is_clear(inner):
            return inner
        return _threshold(is_clear, inner)[1] + _CLEARANCE


class _Dominance:
    """Two tests, by Gershgorin's discs and by norms, for all radii from a given one."""

    def __init__(self, block: CharacteristicMatrix):
        self._block, self._diagonal = block, np.diag(block.present)
        rest = np.array([block.present - np.diag(self._diagonal), *block.delayed])
        self._sizes, self._norms = abs(rest), np.linalg.norm(rest, 2, (1, 2))

    def holds(self, window: Window, log_radius: float) -> bool:
        delays = self._block.delays
        gains = np.append(1, np.exp(delays * window.depth * (1 + window.margin)))
        least = self._least_diagonal(float(window.half_angle(log_radius)), log_radius)
        if least.min() > gains @ self._norms:
            return True
        rest = np.tensordot(gains, self._sizes, 1)
        return bool(least.all()) and _contracts(rest / least[:, None])

    def _least_diagonal(self, half_angle: float, log_radius: float) -> np.ndarray:
        """The distance of each a_ii from the sector in which s^α_i lies."""
        orders, size = self._block.orders, abs(self._diagonal)
        gap = np.maximum(abs(np.angle(self._diagonal)) - orders * half_angle, 0)
        nearest = np.maximum(_exp(orders * log_radius), size * np.cos(gap))
        return abs(nearest - size * np.exp(1j * gap))


def _radius_of_zero_root(block: CharacteristicMatrix) -> float:
    """The radius from which a singular Δ(0) no longer hides the value of det Δ."""
    smallest = block.couplings.min(initial=1, where=block.couplings > 0)
    lowest = math.log(EPS**2 * smallest) / min(block.orders.min(), 1)

    def is_resolved(log_radius: float) -> bool:
        # Off the axes, where other roots tend to lie.
        w = np.array([min(log_radius, 300) + 0.7j])
        divisors, (matrix, *_) = block.matrices(w)
        uncertainty = block.uncertainty * np.exp(-divisors[0, :, None])
        return _contracts(4 * _inverse_sizes(matrix[0]) @ uncertainty)

    return lowest if is_resolved(lowest) else _threshold(is_resolved, lowest)[1]


def _threshold(
    is_past: Callable[[float], bool], start: float = 0.0
) -> tuple[float, float]:
    """Close radii on either side of where a monotone test becomes true."""
    low, high, step = start, start + 1, 1.0
    while is_past(low) and step < 1e15:
        low, high, step = low - step, low, 2 * step
    while not is_past(high) and step < 1e15:
        low, high, step = high, high + step, 2 * step
    parts = 2 ** math.ceil(math.log2((high - low) / _CLEARANCE))
    width = (high - low) / parts
    below = bisect.bisect(
        range(1, parts), False, key=lambda k: is_past(low + k * width)
    )
    return low + below * width, low + (below + 1) * width


def _contracts(sizes: Sizes) -> bool:
    """Whether a non-negative matrix has a spectral radius below 1."""
    if not np.diag(sizes).max() < 1:
        return False
    try:
        fixed = np.linalg.solve(np.eye(len(sizes)) - sizes, np.ones(len(sizes)))
    except np.linalg.LinAlgError:
        return False
    return bool((fixed > 0).all())


def _inverse_sizes(matrix: Square) -> Sizes:
    try:
        return abs(np.linalg.inv(matrix))
    except np.linalg.LinAlgError:
        return np.full(matrix.shape, np.nan)


def _exp(x: np.ndarray | float) -> np.ndarray:
    return np.exp(np.minimum(x, 300))
