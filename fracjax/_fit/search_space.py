"""Where the unknowns may lie, and coordinates in which all have the same scale."""

import math
from typing import NamedTuple, Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, PyTree

from .._equation.delays import is_derived
from .._equation.quantities import path_to, value_of
from .._equation.system import System

Vector = Float[np.ndarray, " unknowns"]
Flags = Bool[np.ndarray, " unknowns"]
Entries = Float[np.ndarray, " entries"]  # The numbers of one quantity.
Limit = np.ndarray | float

_SCATTER = 1.5  # How far from the start further starts lie, in the coordinates.
_ORDER_MARGIN = 0.01
_DELAY_GROWTH = 4


class SearchSpace(NamedTuple):
    """Bounds on the unknowns θ, and the coordinates x in which they are searched.

    θ = scale · sinh(unit · x), so x is a logarithm of large θ that passes through zero.

    Attributes:
        bounded: whether the user gave both bounds.
        scale: zero until it is known, for an entry that starts at zero.
        unit: the relative change of a large θ that a step of 1 in x makes.
    """

    lower: Vector
    upper: Vector
    bounded: Flags
    scale: Vector
    unit: Vector

    @property
    def movable(self) -> Flags:
        return self.lower < self.upper

    def x[V: (np.ndarray, Array)](self, theta: V) -> V:
        """Return the coordinates of `theta`, in NumPy or JAX as that is."""
        return theta.__array_namespace__().asinh(theta / self.scale) / self.unit

    def theta[V: (np.ndarray, Array)](self, x: V) -> V:
        """Return the unknowns at `x`, which never pass their bounds."""
        xp = x.__array_namespace__()
        return xp.clip(self.scale * xp.sinh(self.unit * x), self.lower, self.upper)

    def size(self, theta: Vector) -> Vector:
        """Return what a change of each entry is relative to."""
        return np.hypot(self.scale, theta)

    def slope(self, theta: Vector) -> Vector:
        """Return dθ/dx."""
        return self.unit * self.size(theta)

    def sides(self, theta: Vector) -> tuple[Flags, Flags]:
        """Return which entries are on their lower bound, and which on their upper."""
        rounding = 1e-12 * self.size(theta)
        return theta <= self.lower + rounding, theta >= self.upper - rounding

    def scaled(self, reach: Vector) -> Self:
        """Fill in the unknown scales from the changes that would matter to the fit."""
        reach = np.where(np.isfinite(reach) & (reach > 0), reach / 10, 1.0)
        return self._replace(scale=np.where(self.scale > 0, self.scale, reach))

    def holding(self, where: Flags, values: Vector | float) -> Self:
        """Return this space with some entries held at `values`."""
        lower, upper = (np.where(where, values, side) for side in self[:2])
        return self._replace(lower=lower, upper=upper)

    def scatter(self, theta: Vector, count: int) -> list[Vector]:
        """Return a Latin hypercube over the user's bounds, or else around `theta`."""
        x, lower, upper = self.x(theta), self.x(self.lower), self.x(self.upper)
        lower = np.where(self.bounded, lower, np.maximum(lower, x - _SCATTER))
        upper = np.where(self.bounded, upper, np.minimum(upper, x + _SCATTER))
        strata = np.tile(np.arange(count) + 0.5, (len(x), 1))
        shares = np.random.default_rng(0).permuted(strata, axis=1).T / max(count, 1)
        return [self.theta(lower + share * (upper - lower)) for share in shares]


def read_bounds(
    system: System, name: str, start: Entries, given: object
) -> tuple[Entries, Entries, Entries]:
    """Return the lower and upper bounds of a quantity, and where the user gave both.

    They are the user's bounds, narrowed to what the equation allows.
    """
    lower, upper = _given_bounds(system, name, len(start), given)
    wrong = ~((lower <= start) & (start <= upper))
    # The slack admits a start on a bound that float32 has rounded.
    wrong &= ~np.isclose(start, np.clip(start, lower, upper), rtol=1e-7, atol=0)
    if wrong.any():
        i = np.argmax(wrong)
        raise ValueError(
            f"{name} starts at {start[i]:g}, outside its bounds ({lower[i]:g}, "
            f"{upper[i]:g}). Widen them, or change the start with system.replace."
        )
    field = path_to(system.fields(), name)[0]
    least, most = (
        _entries(system, name, field, limit, len(start))
        for limit in _limits(system, field, upper.max())
    )
    if (least == most).all():
        raise ValueError(
            f"{name} is fixed by the structure of this multi-term equation. To fit a "
            "whole lower order, build the equation with a fractional one."
        )
    return (
        np.minimum(np.maximum(lower, least), start),
        np.maximum(np.minimum(upper, most), start),
        np.isfinite(lower) & np.isfinite(upper),
    )


def _given_bounds(
    system: System, name: str, size: int, pair: PyTree
) -> tuple[Entries, Entries]:
    shape = getattr(value_of(system.fields(), name), "shape", (size,))
    try:
        lower, upper = (
            np.broadcast_to(np.asarray(bound, float), shape).ravel()
            for bound in ((None, None) if pair is None else pair)
        )
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The bounds of {name} must be (lower, upper), each None, a number or an "
            f"array of shape {shape}, but are {pair!r}."
        ) from error
    if (lower > upper).any():
        raise ValueError(f"The bounds of {name} are reversed. Give (lower, upper).")
    return np.fmax(lower, -np.inf), np.fmin(upper, np.inf)  # None has become NaN.


def _limits(system: System, field: str, highest: float) -> tuple[Limit, Limit]:
    """Return the least and greatest that the equation allows in one of its fields."""
    if field in ("order", "y0"):
        return system.left_side.bounds(system.y0, _ORDER_MARGIN)[field]
    if field == "delay":
        return 0.0, _longest_delay(system, highest)
    return -np.inf, np.inf


def _longest_delay(system: System, highest: float) -> float:
    assert system.max_delay is not None
    if not is_derived(system.max_delay) or not eqx.is_array(system.delay):
        return system.max_delay
    if highest < math.inf:
        return highest
    return _DELAY_GROWTH * float(np.max(system.delay)) or math.inf


def _entries(system: System, name: str, field: str, limit: Limit, size: int) -> Entries:
    if np.ndim(limit) == 0:
        return np.full(size, limit)
    return np.ravel(jax.device_get(value_of(system.fields() | {field: limit}, name)))
