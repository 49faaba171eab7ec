"""A quantity that training cannot push out of its range."""

import functools

import equinox as eqx
import jax.numpy as jnp
import numpy.typing as npt
from jaxtyping import Array, Float

from .._input.arrays import as_real
from .._input.checks import Complaint, Numeric, guard


class Bounded(eqx.Module):
    """Numbers between `low` and `high`, reflected back wherever a step crosses an end.

    Unlike a logit, this keeps the quantity's own units and its given value exactly,
    and its gradient does not vanish near an end.
    """

    free: Float[Array, "*shape"]
    low: float = eqx.field(static=True)
    high: float = eqx.field(static=True)
    learned: bool = eqx.field(static=True)

    def __init__(
        self, name: str, value: npt.ArrayLike, low: float, high: float, learned: bool
    ):
        value = as_real(name, value)
        self.free = guard(value, _within, _complaint(name), value, low, high)
        self.low, self.high, self.learned = low, high, bool(learned)

    @property
    def frozen_fields(self) -> tuple[str, ...]:
        return () if self.learned else ("free",)

    @property
    def value(self) -> Float[Array, "*shape"]:
        """The numbers, inside their range."""
        width = self.high - self.low
        reflected = self.high - abs((self.free - self.low) % (2 * width) - width)
        return jnp.where(_within(self.free, self.low, self.high), self.free, reflected)


def _within(value: Numeric, low: Numeric | float, high: Numeric | float) -> Numeric:
    # The slack admits an end that was rounded to float32.
    return (low * (1 - 1e-7) <= value) & (value <= high * (1 + 1e-7))


@functools.cache  # `guard` compiles once for each complaint.
def _complaint(name: str) -> Complaint:
    return lambda value, low, high: ValueError(
        f"{name} must lie in [{low:g}, {high:g}], but is {value:g}. Give one in that "
        "range."
    )
