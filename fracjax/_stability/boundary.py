"""Where an equilibrium changes its stability."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from .._equation.system import System, read_system
from .branch import Branch, BranchEnds
from .linearise import check_autonomous, linearise
from .spectrum import spectrum
from .steady import Steady
from .verdict import MARGINAL, verdict_of


class _Reading(NamedTuple):
    """The verdict at one value, and a number that passes through 0 as it changes."""

    value: float
    verdict: str
    growth: float


Reader = Callable[[float], _Reading]


def stability_boundary(
    system: System,
    point: Any,
    name: str,
    bracket: tuple[float, float],
    *,
    samples: int = 25,
) -> float:
    """The lowest value of a quantity in `bracket` at which the verdict changes.

    Args:
        system: as for `stability`.
        point: an equilibrium of `system`, or of it at either end of the bracket. It is
            followed as the quantity moves.
        name: any name that `System.replace` takes, such as `"order"`, `"order[1]"`,
            `"delay"` or an entry of `args`.
        bracket: `(low, high)`. The two ends may have the same verdict.
        samples: at how many values to look first. More find narrower windows.
    """
    ends = _read_bracket(bracket)
    system = read_system(system)
    return _first_change(Branch(system, point, name, ends), name, ends, samples)


def _first_change(
    branch: Branch, name: str, ends: tuple[float, float], samples: int
) -> float:
    values, cut_short = _reachable(branch, _grid(*ends, samples))
    for value in (values[0], values[-1]):
        check_autonomous(branch.steady(value), branch.at(value))
    read = functools.cache(functools.partial(_read, branch))
    for before, after in _changes(read, values):
        return _critical(read, before, after, branch.steady(values[0]))
    raise cut_short or ValueError(
        f"The equilibrium is {read(values[0]).verdict} for every {name} from "
        f"{ends[0]:g} to {ends[1]:g}, so no boundary lies there. Give a wider bracket, "
        "or more samples if the verdict may change within a narrow window."
    )


def _read_bracket(bracket: Any) -> tuple[float, float]:
    try:
        low, high = map(float, bracket)
    except (TypeError, ValueError):
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise ValueError(
            f"bracket is {bracket!r}. Give two finite numbers (low, high), with low "
            "below high."
        )
    return low, high


def _grid(low: float, high: float, samples: int) -> list[float]:
    """Even values, and for a bracket that spans decades even ratios too."""
    if not isinstance(samples, int | np.integer) or samples < 2:
        raise ValueError(f"samples is {samples!r}. Give a whole number, at least 2.")
    values = np.linspace(low, high, samples)
    if 0 < 30 * low < high:
        values = np.union1d(values, np.geomspace(low, high, samples)[1:-1])
    return values.tolist()


def _reachable(
    branch: Branch, grid: list[float]
) -> tuple[list[float], Exception | None]:
    """The values at which the equilibrium exists, and the complaint if not at all."""
    below = [value for value in reversed(grid) if value < branch.anchor]
    reached, complaint = set(), None
    for side in (below, grid[len(below) :]):
        try:
            for value in side:
                branch.at(value)
        except BranchEnds as end:
            # At the fold itself a root is zero, which is no crossing: stop short of it.
            complaint, last = end, end.value + 1e-5 * (branch.anchor - end.value)
            low, high = sorted((branch.anchor, last))
            side = [
                v
                for v in (*side, last)
                if max(low, grid[0]) <= v <= min(high, grid[-1])
            ]
        reached.update(side)
    if complaint and not reached:
        raise complaint
    return sorted(reached), complaint


def _read(branch: Branch, value: float) -> _Reading:
    steady = branch.steady(value)
    linear = linearise(steady, branch.at(value), blur=16 * steady.eps)
    found = spectrum(linear)
    # A pair crosses as its angle becomes a right one, but a real root jumps from side
    # to side through zero, where an eigenvalue of Δ(0) vanishes.
    growth = found.lean * abs(np.linalg.eigvals(linear.total)).min()
    return _Reading(value, verdict_of(found, steady.eps), float(growth))


def _changes(read: Reader, values: list[float]) -> Iterator[tuple[_Reading, _Reading]]:
    """Pairs of readings with different verdicts, from the lowest value upwards."""
    for k, (low, high) in enumerate(itertools.pairwise(values)):
        if read(low).verdict != read(high).verdict:
            yield read(low), read(high)
        elif k and _is_dip(read(values[k - 1]), read(low), read(high)):
            closest = _closest_approach(read, values[k - 1], high)
            if closest.verdict != read(low).verdict:
                yield read(values[k - 1]), closest


def _is_dip(*readings: _Reading) -> bool:
    """Whether the growth turns back so near to zero that it may have crossed."""
    before, middle, after = (abs(reading.growth) for reading in readings)
    return middle <= min(before, after) and 1.5 * middle < max(before, after)


def _closest_approach(read: Reader, low: float, high: float) -> _Reading:
    sign = math.copysign(1, read(low).growth)
    closest: Any = scipy.optimize.minimize_scalar(
        lambda value: sign * read(value).growth,
        bounds=(low, high),
        options={"xatol": 1e-4 * (high - low)},
    )
    return read(float(closest.x))


def _critical(read: Reader, before: _Reading, after: _Reading, steady: Steady) -> float:
    """The value between two readings at which the verdict changes."""
    low, high = before.value, after.value
    options = {"xtol": max(1e-13, steady.eps / 4) * (high - low), "maxiter": 200}
    value: Any
    if MARGINAL not in (before.verdict, after.verdict):
        value = scipy.optimize.brentq(lambda v: read(v).growth, low, high, **options)
        return float(value)
    # A root may stay on the axis, as a conserved quantity's does: only verdicts count.
    value = scipy.optimize.bisect(
        lambda v: (read(v).verdict == before.verdict) - 0.5, low, high, **options
    )
    marginal = low if before.verdict == MARGINAL else high
    is_at_sample = abs(value - marginal) < max(1e-9, 1e3 * steady.eps) * (high - low)
    return marginal if is_at_sample else float(value)
