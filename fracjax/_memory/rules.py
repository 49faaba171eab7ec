"""Quadrature rules: the weight that I^α gives to each past sample.

Everything is in units of one step. A rule states lags 0 to 2 in closed form, and the
later ones through the modes: the weight of lag k is Σ w(s) profile(s) e^(−s(k−2)).
That avoids the textbook differences of large powers, which lose every digit in float32.

Above order 1 the weights grow with the lag. The samples are then running sums of the
field, and their weights are the differences of the rule's, which the modes of order
α − 1 can give. A pair of profiles serves the two cases.
"""

import abc
from typing import ClassVar

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from scipy.special import exprel, hyp1f1

from .._input.checks import Numeric
from .gamma import inverse_factorial

Rates = Float[np.ndarray, " modes"]
Order = Float[Array, "*shape"]
Profiles = tuple[Numeric, Numeric]


class AbstractRule(eqx.Module):
    """A way of weighting the samples of the field.

    Attributes:
        opening_share: the part of the sample at t0 that counts in a running sum.
    """

    opening_share: ClassVar[float] = 1.0

    @abc.abstractmethod
    def nearest(self, order: Order) -> tuple[Order, Order, Order]:
        """The weights of lags 0, 1 and 2."""

    @abc.abstractmethod
    def profiles(self, rates: Rates, fraction: Order) -> Profiles:
        """Each mode's share of a weight, and of a difference of weights."""

    def opening(self, order: Order) -> Order:
        """The weight of the sample at t0 in the first step."""
        return self.nearest(order)[1]

    def opening_profiles(self, rates: Rates) -> tuple[Rates, Rates]:
        """The correction for that sample: Σ w(s) profile(s) e^(−s(n−1)) in step n."""
        return np.zeros_like(rates), np.zeros_like(rates)


class RectangleRule(AbstractRule):
    """Hold each sample until the next: weights (k^α − (k−1)^α) / Γ(α+1).

    The sample at the end of a step has no weight, so this rule is explicit.

    Example:
        At order 1, these are the weights of the newest three samples.

        ```pycon
        >>> [round(float(w), 6) for w in fj.RectangleRule().nearest(jnp.array(1.0))]
        [0.0, 1.0, 1.0]

        ```
    """

    def nearest(self, order: Order) -> tuple[Order, Order, Order]:
        first = inverse_factorial(order)
        return jnp.zeros_like(order), first, first * _power_less_one(2, order)

    def profiles(self, rates: Rates, fraction: Order) -> Profiles:
        mean = exprel(-rates)
        return np.exp(-rates) * mean, mean**2


class TrapezoidRule(AbstractRule):
    """Join samples by lines: weights ((k+1)^p − 2k^p + (k−1)^p) / Γ(p+1), p = α+1.

    Example:
        At order 1, these are the weights of the newest three samples.

        ```pycon
        >>> [round(float(w), 6) for w in fj.TrapezoidRule().nearest(jnp.array(1.0))]
        [0.5, 1.0, 1.0]

        ```
    """

    opening_share: ClassVar[float] = 0.5

    def nearest(self, order: Order) -> tuple[Order, Order, Order]:
        newest = inverse_factorial(order) / (order + 1)
        two, three = _power_less_one(2, order), _power_less_one(3, order)
        return newest, 2 * two * newest, (3 * three - 4 * two) * newest

    def profiles(self, rates: Rates, fraction: Order) -> Profiles:
        mean = exprel(-rates)
        return np.exp(-rates) * mean**2, mean**3

    def opening(self, order: Order) -> Order:
        return order * self.nearest(order)[0]

    def opening_profiles(self, rates: Rates) -> tuple[Rates, Rates]:
        # These remove the half of the hat function that lies before t0. They are
        # (e^(−s) − 1 + s) / s² and (sinh s − s) / s³, without their cancellation.
        half_hat = hyp1f1(1, 3, -rates) / 2
        odd_part = (hyp1f1(1, 4, rates) + hyp1f1(1, 4, -rates)) / 12
        return -np.exp(-rates) * half_hat, -np.exp(-rates) * odd_part


class BinomialRule(AbstractRule):
    """The coefficients of x (1 − x)^(−α), which invert Grünwald's differences.

    Lag 0 has no weight. In its place stands 2^(−α), the inverse of the edge of
    stability, which the method needs in order to watch for that edge.
    """

    def nearest(self, order: Order) -> tuple[Order, Order, Order]:
        return 2**-order, jnp.ones_like(order), order

    def profiles(self, rates: Rates, fraction: Order) -> Profiles:
        rates = rates.reshape((1,) * fraction.ndim + (-1,))
        profile = jnp.exp(-rates - fraction[..., None] * np.log(exprel(rates)))
        return profile, profile


def closed_forms(
    rule: AbstractRule, order: Order, above: Bool[Array, "*shape"]
) -> tuple[Order, Order, Order, Order]:
    """The weights of lags 0 to 2 as the samples take them, and the first correction."""
    newest, first, second = rule.nearest(order)
    counted = first * jnp.where(above, rule.opening_share, 1)
    return newest, first, second - above * first, rule.opening(order) - counted


def _power_less_one(base: int, order: Order) -> Order:
    return jnp.exp(order * float(np.log(base))) - 1
