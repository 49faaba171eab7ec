"""Product-integration rules: the weight that I^α gives to each past sample.

Everything is in units of one step. A rule states lags 0 and 1 in closed form, and the
later ones through the modes: the weight of lag k ≥ 2 is Σ w(s) profile(s) e^(−s(k−2)).
That avoids the textbook differences of large powers, which lose every digit in float32.
"""

import abc

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from scipy.special import exprel, hyp1f1

Rates = Float[np.ndarray, " fine"]


class AbstractRule(eqx.Module):
    """A way of interpolating the field between its samples."""

    @abc.abstractmethod
    def nearest(self, order: Float[Array, "*shape"]) -> Float[Array, "2 *shape"]:
        """The weights of lags 0 and 1."""

    @abc.abstractmethod
    def profile(self, rates: Rates) -> Rates:
        """Each mode's share of the weight of lag 2."""

    @abc.abstractmethod
    def first_sample(self, rates: Rates) -> Rates:
        """Each mode's correction to the weight of the sample at t0, one step later."""


class RectangleRule(AbstractRule):
    """Hold each sample until the next: weights (k^α − (k−1)^α) / Γ(α+1)."""

    def nearest(self, order: Float[Array, "*shape"]) -> Float[Array, "2 *shape"]:
        return jnp.stack([jnp.zeros_like(order), _inverse_factorial(order)])

    def profile(self, rates: Rates) -> Rates:
        return np.exp(-rates) * exprel(-rates)

    def first_sample(self, rates: Rates) -> Rates:
        return np.zeros_like(rates)


class TrapezoidRule(AbstractRule):
    """Join samples by lines: weights ((k+1)^p − 2k^p + (k−1)^p) / Γ(p+1), p = α+1."""

    def nearest(self, order: Float[Array, "*shape"]) -> Float[Array, "2 *shape"]:
        newest = _inverse_factorial(order) / (order + 1)
        return jnp.stack([newest, 2 * jnp.expm1(order * np.log(2)) * newest])

    def profile(self, rates: Rates) -> Rates:
        return np.exp(-rates) * exprel(-rates) ** 2

    def first_sample(self, rates: Rates) -> Rates:
        # Removes the half of the hat function that lies before t0. ₁F₁(1; 3; −s) / 2
        # is (e^(−s) − 1 + s) / s² without its cancellation at small s.
        return -np.exp(-rates) * hyp1f1(1, 3, -rates) / 2


def _inverse_factorial(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.exp(-gammaln(x + 1))
