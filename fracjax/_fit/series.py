"""What a series shows without a model: its noise, and whether it oscillates."""

from typing import NamedTuple

import numpy as np
import scipy
from jaxtyping import Bool

from .experiments import Experiment, Series

_STENCIL = 5
_FEWEST_CYCLES = 3
_FEWEST_PER_CYCLE = 4
# Shares of a series' range: the noise that smoothing leaves, and a peak's least height.
_RIPPLE, _PROMINENCE = 0.015, 0.12
_SWING = 6  # From the lowest of noise to its highest, in standard deviations.
_NEARBY = 31  # Samples.


class Oscillation(NamedTuple):
    """The period of a record, and the channels that are sampled well within it."""

    period: float
    dense: Bool[np.ndarray, " channels"]

    @classmethod
    def at(cls, period: float, experiment: Experiment) -> "Oscillation":
        """Return the oscillation of an experiment whose period is known."""
        gaps = [usual_gap(experiment.ts[present]) for present in experiment.present.T]
        return cls(period, np.array(gaps) * _FEWEST_PER_CYCLE <= period)


def distinct(ts: Series, values: Series) -> tuple[Series, Series]:
    """Return the times and values present, with those of a repeated time averaged."""
    present = ~np.isnan(values)
    times, slots = np.unique(ts[present], return_inverse=True)
    return times, np.bincount(slots, values[present]) / np.bincount(slots)


def roughness(ts: Series, values: Series) -> Series:
    """Return fourth divided differences, scaled to leave white noise at its size."""
    if len(ts) < _STENCIL:
        return np.zeros(1)
    count = len(ts) - _STENCIL + 1
    times = np.stack([ts[j : j + count] for j in range(_STENCIL)])
    times = (times - times[0]) / (times[-1] - times[0])
    gaps = times[:, None] - times[None] + np.eye(_STENCIL)[..., None]
    weights = 1 / gaps.prod(1)
    total = sum(w * values[j : j + count] for j, w in enumerate(weights))
    return total / np.linalg.norm(weights, axis=0)


def oscillations_of(experiments: list[Experiment]) -> list[Oscillation] | None:
    """Return one for each experiment if any oscillates. The others take its period."""
    found = list(map(oscillation_of, experiments))
    periods = [oscillation.period for oscillation in found if oscillation]
    if not periods:
        return None
    return [
        oscillation or Oscillation.at(float(np.median(periods)), experiment)
        for oscillation, experiment in zip(found, experiments, strict=True)
    ]


def oscillation_of(experiment: Experiment) -> Oscillation | None:
    """Return the oscillation, if some channel goes through several cycles."""
    series = [distinct(experiment.ts, column) for column in experiment.ys.T]
    periods = [period for one in series if (period := _period(*one)) is not None]
    if not periods:
        return None
    oscillation = Oscillation.at(float(np.median(periods)), experiment)
    return oscillation if oscillation.dense.any() else None


def usual_gap(ts: Series, quantile: float = 0.5) -> float:
    """Return the spacing of sorted times, repeated ones aside."""
    gaps = np.diff(ts)
    return float(np.quantile(gaps[gaps > 0], quantile)) if gaps.any() else np.inf


def _period(ts: Series, values: Series) -> float | None:
    """Return the usual time between peaks, if there are enough above the noise."""
    if len(ts) < _FEWEST_CYCLES * _FEWEST_PER_CYCLE:
        return None
    low, high = np.quantile(values, [0.01, 0.99])
    if low == high:
        return None
    sizes = 1.48 * np.abs(roughness(ts, values))
    window = round((np.median(sizes) / (_RIPPLE * (high - low))) ** 2)
    window = int(np.clip(window, 1, len(ts)))
    smooth = scipy.ndimage.uniform_filter1d(values, window)
    # A stretch that is noisier than the rest keeps more ripple.
    nearby = scipy.ndimage.median_filter(np.pad(sizes, _STENCIL // 2, "edge"), _NEARBY)
    least = np.maximum(_PROMINENCE * (high - low), _SWING * nearby / np.sqrt(window))
    # Bounding the search for a peak's base keeps the time linear on a long trend.
    peaks, _ = scipy.signal.find_peaks(smooth, prominence=least, wlen=20_001)
    return usual_gap(ts[peaks]) if len(peaks) >= _FEWEST_CYCLES else None
