"""Where the unknowns may lie, and coordinates in which all have the same scale."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

Vector = Float[np.ndarray, " unknowns"]

_SCATTER = 1.5


class Box(NamedTuple):
    """θ = scale · sinh(pace · x): a logarithm for large θ that passes through zero.

    Attributes:
        bounded: whether the user gave both bounds.
        scale: zero until it is known, for an entry that starts at zero.
    """

    lower: Vector
    upper: Vector
    bounded: Bool[np.ndarray, " unknowns"]
    scale: Vector
    pace: Vector

    @property
    def movable(self) -> Bool[np.ndarray, " unknowns"]:
        return self.lower < self.upper

    def x(self, theta: Any) -> Any:
        return theta.__array_namespace__().asinh(theta / self.scale) / self.pace

    def theta(self, x: Any) -> Any:
        """The inverse of `x`, in NumPy or JAX. It meets the bounds exactly."""
        xp = x.__array_namespace__()
        theta = self.scale * xp.sinh(self.pace * x)
        return xp.clip(theta, self.lower, self.upper)

    def size(self, theta: Vector) -> Vector:
        """What a change of each entry is relative to."""
        return np.hypot(self.scale, theta)

    def slope(self, theta: Vector) -> Vector:
        """dθ/dx."""
        return self.pace * self.size(theta)

    def sides(self, theta: Vector) -> tuple[np.ndarray, np.ndarray]:
        """Which entries are on their lower bound, and which on their upper."""
        rounding = 1e-12 * self.size(theta)
        return theta <= self.lower + rounding, theta >= self.upper - rounding

    def scaled(self, reach: Vector) -> "Box":
        """Fill in the unknown scales from the changes that would matter to the fit."""
        reach = np.where(np.isfinite(reach) & (reach > 0), reach / 10, 1.0)
        return self._replace(scale=np.where(self.scale > 0, self.scale, reach))

    def pinned(self, where: np.ndarray, values: Any) -> "Box":
        """This box, with some entries held at `values`."""
        lower, upper = (np.where(where, values, side) for side in self[:2])
        return self._replace(lower=lower, upper=upper)

    def scatter(self, theta: Vector, count: int) -> list[Vector]:
        """A Latin hypercube over the user's bounds, or else around `theta`."""
        x, lower, upper = map(self.x, (theta, self.lower, self.upper))
        lower = np.where(self.bounded, lower, np.maximum(lower, x - _SCATTER))
        upper = np.where(self.bounded, upper, np.minimum(upper, x + _SCATTER))
        strata = np.tile(np.arange(count) + 0.5, (len(x), 1))
        shares = np.random.default_rng(0).permuted(strata, axis=1).T / max(count, 1)
        return [self.theta(lower + share * (upper - lower)) for share in shares]
