"""Telling rest, cycles, quasi-periodicity and chaos apart, or declining to.

Below order 1 a run nears its attractor only as a power of time, so nothing repeats
exactly. The evidence is therefore compared between the two halves of the measured time.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ._maxima import Peaks

KINDS = "rest", "periodic", "quasiperiodic", "chaotic", "undecided", "failed"
KEEP = 512

_LONGEST = 32  # The longest period, in maxima.
_E_FOLDS = 4  # In each half. A tangent that only drifts gains less than one.

Scalar = Float[Array, ""]
Index = Int[Array, ""]


class Evidence(NamedTuple):
    """What is known of one run.

    Attributes:
        peaks: the maxima of the signal.
        size: the range of the signal in the second half.
        slack: how far two maxima may differ and be equal.
        swings: how far the signal went against its drift, in the two halves.
        widths: each component's range in the whole run, and in the two halves.
        rounding: the least range of each component that is not rounding.
        growth: the logarithm of a tangent's growth in the two halves.
        significance: the exponent, in standard errors.
    """

    peaks: Peaks
    size: Scalar
    slack: Scalar
    swings: Float[Array, "2"]
    widths: Float[Array, "3 size"]
    rounding: Float[Array, " size"]
    growth: Float[Array, "2"]
    significance: Scalar


def kind_of_motion(evidence: Evidence, pace: Scalar) -> tuple[Index, Index]:
    """The position of a run's kind in `KINDS`, and its period.

    `pace` is the ratio of the halves' lengths in the logarithm of time.
    """
    _, early, late = evidence.widths + evidence.rounding[None]
    resolved, calm = evidence.slack < 0.05 * evidence.size, evidence.growth < _E_FOLDS
    steady = ((late < 1.5 * early) & (early < 3 * late)).all()
    bounded = (late < 3 * early).all() & (evidence.peaks.count >= 10)
    sensitive = (evidence.growth > _E_FOLDS).all() & (evidence.significance > 3)
    period, maxima = _period(evidence), evidence.peaks.maxima
    # A tangent also grows along a cycle that is unstable.
    scatter = _mismatches(maxima, jnp.zeros_like(period)).min()
    irregular = (scatter > 3 * evidence.slack) | ~resolved
    # Across a jump of the field the growth is unknown, and the maxima alone count.
    holds = calm[1] | jnp.isnan(evidence.growth[1])
    kinds = {
        "rest": _rests(evidence, pace),
        "periodic": (period > 0) & holds & resolved,
        "chaotic": sensitive & bounded & irregular,
        "quasiperiodic": _wanders(evidence) & calm.all() & steady & resolved,
    }
    codes = [KINDS.index(kind) for kind in kinds]
    code = jnp.select(list(kinds.values()), codes, KINDS.index("undecided"))
    return code, jnp.select([code == 0, code == 1], [0, period], -1)


def _rests(evidence: Evidence, pace: Scalar) -> Bool[Array, ""]:
    """Whether every component is still, creeping to a halt, or ringing down."""
    whole, early, late = evidence.widths
    still = late <= evidence.rounding
    slows = (late < 0.99 * pace * early) & (late < 0.05 * whole)
    # Two power laws of opposite sign can turn a component round as it creeps.
    turns = (late < 1e-3 * whole) & (evidence.growth[1] < 0)
    creeps = (evidence.peaks.count <= 1) & (slows | turns)
    ringing_down = evidence.swings[1] <= 0.75 * evidence.swings[0]
    fades = (late < 0.75 * early) & (late < 2e-3 * whole)
    fades &= ringing_down | (evidence.peaks.count <= 1)
    return (still | creeps | fades).all()


def _period(evidence: Evidence) -> Index:
    """The least k after which the later maxima repeat, or 0."""
    maxima, count = evidence.peaks.maxima, jnp.minimum(evidence.peaks.count, KEEP)
    periods, late = jnp.arange(1, _LONGEST + 1), _mismatches(maxima, count // 2)
    repeats = (late <= evidence.slack) & (count >= 4 * periods + 4)
    period = jnp.where(repeats.any(), repeats.argmax() + 1, 0)
    # A shorter cycle whose wobble is dying looks like a longer one, and a slow drift
    # like any cycle.
    divides = (periods < period) & (period % periods == 0)
    settles = (divides & (_mismatches(maxima, 3 * count // 4) < 0.9 * late)).any()
    turns = period * ((count - 1 - count // 2) // jnp.maximum(period, 1))
    drifts = _mismatch(maxima, count // 2, turns) > 10 * evidence.slack
    return jnp.where(settles | drifts, 0, period)


def _wanders(evidence: Evidence) -> Bool[Array, ""]:
    """Whether many maxima fill one band early and late, and come close to repeating."""
    maxima, count = evidence.peaks.maxima, jnp.minimum(evidence.peaks.count, KEEP)
    early = jnp.arange(KEEP) < count // 2
    halves = jnp.stack([jnp.where(side, maxima, jnp.nan) for side in (early, ~early)])
    low, high = jnp.nanmin(halves, 1), jnp.nanmax(halves, 1)
    band = high.max() - low.min()
    shift = jnp.maximum(abs(low[1] - low[0]), abs(high[1] - high[0]))
    levels = (jnp.diff(jnp.sort(halves[1])) > evidence.slack).sum()
    recurs = _mismatches(maxima, jnp.zeros_like(count)).min() < 0.3 * band
    return (count >= 60) & (shift < 0.03 * band) & (levels > 12) & recurs


def _mismatch(maxima: Float[Array, " keep"], begin: Index, k: Index) -> Scalar:
    """The largest difference between maxima k apart, from `begin` on."""
    gaps = abs(maxima - jnp.roll(maxima, k))
    compared = jnp.where(jnp.arange(KEEP) >= begin + k, gaps, jnp.nan)
    return jnp.nan_to_num(jnp.nanmax(compared), nan=jnp.inf)


def _mismatches(
    maxima: Float[Array, " keep"], begin: Index
) -> Float[Array, " periods"]:
    return lax.map(lambda k: _mismatch(maxima, begin, k), jnp.arange(1, _LONGEST + 1))
