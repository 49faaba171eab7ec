"""Residuals as white noise plus a slow part, whose correlation decays as e^(−Δt/τ)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy import linalg

from .experiments import Series
from .linearisation import triangle_of
from .series import usual_gap

Columns = Float[np.ndarray, "samples columns"]

_SLOW_SHARES = (0.03, 0.1, 0.25, 0.5, 0.7, 0.85, 0.95, 0.99, 0.9999)
_TIME_SCALES = 12
_NEIGHBOURS = 7
_SIGNIFICANT = 2.5  # Standard deviations.


class Noise(NamedTuple):
    """The covariance D⁻¹ L Lᵀ D⁻ᵀ, with both factors bidiagonal, so all work is linear.

    Attributes:
        decays: the correlation of the slow part with that at the sample before.
        factor: L, in LAPACK's lower band storage.
    """

    decays: Series
    factor: Float[np.ndarray, "2 samples"]

    def whiten(self, columns: Columns) -> Columns:
        """Return L⁻¹ D x, which turns this noise into independent shocks."""
        steps = columns - self.decays[:, None] * np.roll(columns, 1, axis=0)
        return linalg.solve_banded((1, 0), self.factor, steps)

    def exposure(self, columns: Columns) -> Columns:
        """Return Lᵀ D⁻ᵀ x: what each shock adds to the sum of x times noise."""
        band = np.stack([-self.decays, np.ones(len(columns))])
        later = linalg.solve_banded((0, 1), band, columns)
        diagonal, below = self.factor[:, :, None]
        return diagonal * later + below * np.roll(later, -1, axis=0)


def fit_noise(ts: Series, residuals: Series, jacobian: Columns) -> tuple[Noise, float]:
    """Return the likeliest noise and its variance.

    The likelihood is the restricted one. It allows for the slow part of the noise that
    the fit has taken up, which the residuals no longer show.
    """
    candidates = [(1.0, 0.0)]
    if _is_correlated(residuals) and ts[-1] > ts[0]:
        scales = np.geomspace(usual_gap(ts) / 2, (ts[-1] - ts[0]) / 2, _TIME_SCALES)
        candidates += [(scale, share) for scale in scales for share in _SLOW_SHARES]
    columns = np.column_stack([_span(jacobian), residuals])
    best = min(candidates, key=lambda pair: _misfit(_noise(ts, *pair), columns)[0])
    noise = _noise(ts, *best)
    return noise, _misfit(noise, columns)[1]


def local_sizes(shocks: Series, jacobian: Columns) -> Series:
    """Return the size of the shocks about each sample, over that in the whole record.

    It is 1 throughout unless large ones cluster, as in proportional noise.
    """
    if not _is_correlated(abs(shocks) - abs(shocks).mean()):
        return np.ones(len(shocks))
    # The fit takes up much of the noise in the samples that bear on it most.
    leverage = np.sum(_span(jacobian) ** 2, 1)
    restored = shocks / np.maximum(1 - leverage, 0.1)
    nearby = np.convolve(restored**2, np.ones(_NEIGHBOURS) / _NEIGHBOURS, "same")
    return np.sqrt(nearby / np.mean(shocks**2))


def _noise(ts: Series, scale: float, share: float) -> Noise:
    decays = np.exp(-np.diff(ts, prepend=-np.inf) / scale) * (share > 0)
    diagonal = share * (1 - decays**2) + (1 - share) * (1 + decays**2)
    band = np.stack([diagonal, -(1 - share) * np.roll(decays, -1)])
    return Noise(decays, linalg.cholesky_banded(band, lower=True))


def _misfit(noise: Noise, columns: Columns) -> tuple[float, float]:
    """Return minus the restricted log-likelihood and the variance that minimises it."""
    *spanned, left = np.abs(np.diag(triangle_of(noise.whiten(columns))))
    count = len(columns) - len(spanned)
    volume = np.log(noise.factor[0]).sum() + np.log(spanned).sum()
    return volume + count * np.log(left + 1e-300), left**2 / count


def _is_correlated(residuals: Series) -> bool:
    """Tell whether neighbours are alike, singly or as means of 4, 16, … samples."""
    while len(residuals) >= 8:
        # Against their own scatter, or a noisier stretch would pass for correlation.
        products = residuals[1:] * residuals[:-1]
        if products.sum() > _SIGNIFICANT * np.linalg.norm(products):
            return True
        residuals = residuals[: len(residuals) // 4 * 4].reshape(-1, 4).mean(1)
    return False


def _span(jacobian: Columns) -> Columns:
    """Return an orthonormal basis for the columns."""
    lengths = np.linalg.norm(jacobian, axis=0)
    return linalg.orth(jacobian / np.where(lengths > 0, lengths, 1), 1e-8)
