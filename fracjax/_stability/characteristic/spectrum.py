"""The rightmost roots of a characteristic equation, with none left out."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Complex

from .contour import Box, Contour, Unresolved, roots_inside, trace
from .matrix import CharacteristicMatrix, Logs, independent_blocks
from .radii import OuterBound, Window, has_zero_root, inner_radius

Verdict = Literal["stable", "marginal", "unstable"]

# If a root lies on the edge of one window, the next margin moves the edge.
_MARGINS = (0.0213, 0.0347, 0.0561)
# Limits on the work for one block: roots to find, and size × delay × |s| to scan.
_MOST_ROOTS = 1000
_MOST_PHASE = 1e5
# e^(−sτ) swamps the other terms of Δ once Re s is this many times −1/τ.
_DEEPEST = 24
_ON_AXIS = 1e-11


class Spectrum(NamedTuple):
    """The roots with Re s ≥ −depth.

    Attributes:
        logs: the logarithms of those that are not zero.
        zeros: how many are zero.
        depth: how far left the search went, which is infinitely far without delays.
        radius: the |s| beyond which there may be more, if the search was cut short.
    """

    logs: Logs
    zeros: int
    depth: float
    radius: float

    @property
    def damping_ratio(self) -> float:
        """The least −cos(arg s): negative if a root is unstable, 1 without roots."""
        return -float(np.cos(np.imag(self.logs)).max(initial=-1))

    def verdict(self, eps: float) -> Verdict:
        """What the roots mean for a matrix whose entries are rounded to `eps`.

        A root counts as imaginary if its angle is a right one, to within rounding.
        """
        tolerance = max(16 * eps, 1e-11)
        if self.damping_ratio < -tolerance:
            return "unstable"
        if self.radius < math.inf:
            raise ArithmeticError(
                f"No root with |s| < {self.radius:.3g} is unstable, but larger ones "
                "cannot be ruled out: the delay is too long beside the system's "
                "fastest rate. Shorten the delay, or remove the fastest components "
                "from the model."
            )
        return "marginal" if self.zeros or self.damping_ratio <= tolerance else "stable"

    def roots(self) -> Complex[np.ndarray, " roots"]:
        """The roots in the s-plane: rightmost first, and of a pair the upper first."""
        cosine, sine = np.cos(np.imag(self.logs)), np.sin(np.imag(self.logs))
        # Beyond this, the roots of very small orders would overflow.
        size = np.exp(np.minimum(np.real(self.logs), 709))
        roots = size * (cosine + 1j * np.where(abs(sine) > _ON_AXIS, sine, 0))
        roots = np.sort(np.append(roots, np.zeros(self.zeros)))[::-1]
        apart = -np.diff(np.real(roots)) > _ON_AXIS * np.abs(roots[1:])
        ties = np.cumsum(np.append(0, apart))[: len(roots)]
        return roots[np.lexsort((-np.imag(roots), ties))]


def spectrum(whole: CharacteristicMatrix, wanted: int = 0) -> Spectrum:
    """All the roots; with delays, those right of a line that leaves `wanted`."""
    searches = [_BlockSearch(block) for block in independent_blocks(whole)]
    zeros = sum(search.zeros for search in searches)
    found = None
    for depth in _depths([search for search in searches if search.block.longest_delay]):
        parts, radii = zip(
            *(search.right_of(depth) for search in searches), strict=True
        )
        if found is not None and min(radii) < math.inf:
            break
        found = Spectrum(np.concatenate(parts), zeros, depth, min(radii))
        if len(found.logs) >= wanted or found.radius < math.inf:
            break
    assert found is not None
    return found


class _BlockSearch:
    """The roots of one independent block."""

    def __init__(self, block: CharacteristicMatrix):
        self.block, self.zeros, self._all = block, int(has_zero_root(block)), None
        if block.has_common_order and not block.longest_delay:
            self._take_eigenvalues()
        if self._all is None and not block.longest_delay:
            self._all = self._by_contour(math.inf)[0]

    @functools.cached_property
    def _inner(self) -> float:
        return inner_radius(self.block)

    @functools.cached_property
    def _outer(self) -> OuterBound:
        return OuterBound(self.block)

    def right_of(self, depth: float) -> tuple[Logs, float]:
        """The roots with Re s ≥ −depth, and the radius up to which that is all."""
        w, radius = (
            self._by_contour(depth) if self._all is None else (self._all, np.inf)
        )
        # A root on the cut is met from above and from below, and is kept once. With
        # whole orders any line will do, so take one clear of the real roots' rounding.
        tilt = _ON_AXIS if (self.block.orders % 1).any() else _MARGINS[0] / 2
        w = w[abs(np.imag(w) - tilt) <= np.pi]
        w = w - 2j * np.pi * (np.imag(w) > np.pi + _ON_AXIS)
        widest = Window(depth, _ON_AXIS).half_angle(np.real(w))
        return w[abs(np.imag(w)) <= widest], radius

    def reach(self, depth: float, margin: float = _MARGINS[0]) -> float:
        """The log of a radius that encloses the roots with Re s ≥ −depth."""
        return self._outer.radius(Window(depth, margin), self._inner)

    def _take_eigenvalues(self) -> None:
        """With one order and no delay, s^α is an eigenvalue."""
        order, values = self.block.orders[0], np.linalg.eigvals(self.block.present)
        least = math.exp(order * self._inner) if self.zeros else 0
        values = values[abs(values) > least].astype(complex)
        if (abs(values) < 1e-8 * abs(values).max(initial=0)).any():
            return  # Rounding on the scale of the largest has spoilt the smallest.
        sheets = np.arange(-math.ceil(order), math.ceil(order) + 1)
        self.zeros = self.block.size - len(values)
        self._all = (np.log(values)[:, None] + 2j * np.pi * sheets).ravel() / order

    def _by_contour(self, depth: float) -> tuple[Logs, float]:
        for margin in _MARGINS:
            outer = self.reach(depth, margin)
            if outer <= self._inner:
                return np.zeros(0, complex), math.inf
            with contextlib.suppress(Unresolved):
                contour = self._affordable(Window(depth, margin), outer + margin)
                edge = contour.box.high.real
                return roots_inside(contour), math.exp(edge) if edge < outer else np.inf
        raise ArithmeticError(
            "The characteristic determinant is lost in rounding, so its roots cannot "
            "be counted. Rescale the state so that its components are alike in size, "
            "or reduce the system to fewer components."
        )

    def _affordable(self, window: Window, outer: float) -> Contour:
        """The contour out to `outer`, or a smaller one if that holds too much."""
        inner, delay = self._inner - window.margin, self.block.longest_delay
        if delay:
            widest = math.log(_MOST_PHASE / (self.block.size * delay)) - window.margin
            outer = min(outer, widest)
            inner = min(inner, outer - 1)
        while True:
            box = Box(complex(inner, -1), complex(outer, 1))
            contour = trace(self.block, window, box)
            if not delay or contour.count <= max(_MOST_ROOTS, 4 * self.block.size):
                return contour
            outer -= math.log(1.2 * contour.count / _MOST_ROOTS)
            inner = min(inner, outer - 1)


def _depths(delayed: list[_BlockSearch]) -> Iterator[float]:
    """Lines ever further left, each of which adds a moderate number of roots."""
    if not delayed:
        yield math.inf
        return
    delay = max(search.block.longest_delay for search in delayed)
    # The bound on |s| grows like e^(depth · delay / order).
    unit = min(search.block.orders.min() for search in delayed) / delay

    @functools.cache
    def reach(depth: float) -> float:
        return max(math.log(10 / delay), *(search.reach(depth) for search in delayed))

    depth = unit / 4
    while reach(depth) > reach(1e-6 * unit) + 1:
        depth /= 4
    step, farthest = 2 * depth, max(reach(depth), math.log(_MOST_ROOTS * np.pi / delay))
    while depth * delay < _DEEPEST and reach(depth) <= farthest:
        yield depth
        while step > unit / 16 and reach(depth + step) > reach(depth) + 1:
            step /= 2
        depth, step = depth + step, 2 * step
