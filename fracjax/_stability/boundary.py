"""Where an equilibrium changes its stability."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import ArrayLike, PyTree

from .._equation.system import System, read_system
from .._jax.platform import rounding
from .characteristic.spectrum import Verdict, spectrum
from .linearisation import linearise
from .steady.branch import Branch, BranchEnds
from .steady.time_dependence import check_autonomous


class _Sample(NamedTuple):
    """The verdict at one value, and a number that passes through 0 as it changes."""

    value: float
    verdict: Verdict
    growth: float


Sampler = Callable[[float], _Sample]


def stability_boundary(
    system: System,
    point: PyTree[ArrayLike],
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

    Returns:
        The critical value. It is an error if the verdict does not change.

    Example:
        In logistic growth, zero loses its stability as the capacity turns positive.

        ```pycon
        >>> def logistic(t, y, capacity):
        ...     return y * (capacity - y)
        >>> system = fj.System(logistic, y0=1.0, order=0.5, args=3.0)
        >>> abs(fj.stability_boundary(system, 0, "args", (-1, 2))) < 1e-10
        True

        ```
    """
    ends = _read_bracket(bracket)
    branch = Branch(read_system(system), point, name, ends)
    values, branch_end = _reachable(branch, _grid(*ends, samples))
    for value in (values[0], values[-1]):
        check_autonomous(branch.field(value), branch.at(value))
    sample_at = functools.cache(functools.partial(_sample, branch))
    for before, after in _changes(sample_at, values):
        return _critical(sample_at, before, after)
    raise branch_end or ValueError(
        f"The equilibrium is {sample_at(values[0]).verdict} for every {name} from "
        f"{ends[0]:g} to {ends[1]:g}, so no boundary lies there. Give a wider bracket, "
        "or more samples if the verdict may change within a narrow window."
    )


def _read_bracket(bracket: tuple[float, float]) -> tuple[float, float]:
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
) -> tuple[list[float], BranchEnds | None]:
    """The values at which the equilibrium exists, and where it ends, if it does."""
    below = [value for value in reversed(grid) if value < branch.start]
    reached, branch_end = set(), None
    for side in (below, grid[len(below) :]):
        try:
            for value in side:
                branch.at(value)
        except BranchEnds as end:
            # At the fold itself a root is zero, which is no crossing: stop short of it.
            branch_end, last = end, end.value + 1e-5 * (branch.start - end.value)
            low, high = sorted((branch.start, last))
            low, high = max(low, grid[0]), min(high, grid[-1])
            side = [value for value in (*side, last) if low <= value <= high]
        reached.update(side)
    if branch_end and not reached:
        raise branch_end
    return sorted(reached), branch_end


def _sample(branch: Branch, value: float) -> _Sample:
    field = branch.field(value)
    linear = linearise(field, branch.at(value), error=16 * field.eps)
    found = spectrum(linear)
    # A pair crosses as its angle becomes a right one, but a real root jumps from side
    # to side through zero, where an eigenvalue of Δ(0) vanishes.
    growth = -found.damping_ratio * abs(np.linalg.eigvals(linear.total)).min()
    return _Sample(value, found.verdict(field.eps), float(growth))


def _changes(
    sample_at: Sampler, values: list[float]
) -> Iterator[tuple[_Sample, _Sample]]:
    """Pairs of samples with different verdicts, from the lowest value upwards."""
    for k, (low, high) in enumerate(itertools.pairwise(map(sample_at, values))):
        if low.verdict != high.verdict:
            yield low, high
        elif k and _is_dip(before := sample_at(values[k - 1]), low, high):
            closest = _closest_approach(sample_at, before.value, high.value)
            if closest.verdict != low.verdict:
                yield before, closest


def _is_dip(*samples: _Sample) -> bool:
    """Whether the growth turns back so near to zero that it may have crossed."""
    before, middle, after = (abs(sample.growth) for sample in samples)
    return middle <= min(before, after) and 1.5 * middle < max(before, after)


def _closest_approach(sample_at: Sampler, low: float, high: float) -> _Sample:
    sign = math.copysign(1, sample_at(low).growth)
    closest = scipy.optimize.minimize_scalar(
        lambda value: sign * sample_at(value).growth,
        bounds=(low, high),
        options={"xatol": 1e-4 * (high - low)},
    )
    return sample_at(float(closest.x))


def _critical(sample_at: Sampler, before: _Sample, after: _Sample) -> float:
    """The value between two samples at which the verdict changes."""
    low, high, eps = before.value, after.value, rounding()
    options = {"xtol": max(1e-13, eps / 4) * (high - low), "maxiter": 200}
    if "marginal" not in (before.verdict, after.verdict):
        value = scipy.optimize.brentq(
            lambda v: sample_at(v).growth, low, high, **options
        )
        return float(value)
    # A root may stay on the axis, as a conserved quantity's does: only verdicts count.
    value = scipy.optimize.bisect(
        lambda v: (sample_at(v).verdict == before.verdict) - 0.5, low, high, **options
    )
    marginal = low if before.verdict == "marginal" else high
    is_at_sample = abs(value - marginal) < max(1e-9, 1e3 * eps) * (high - low)
    return marginal if is_at_sample else float(value)
