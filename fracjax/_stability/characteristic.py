"""The characteristic matrix Δ(s) = diag(s^α) − A − Σ B_k e^(−sτ_k).

Everything is a function of w = log s. There Δ has no branch cut, the principal sheet is
the strip |Im w| ≤ π, and the huge and tiny roots of small orders stay representable.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
from jaxtyping import Complex, Float, Inexact

Logs = Complex[np.ndarray, " points"]
Square = Inexact[np.ndarray, "size size"]
Stack = Complex[np.ndarray, "points size size"]

EPS = float(np.finfo(float).eps)
_ENTRIES_AT_ONCE = 2**19


@dataclasses.dataclass(frozen=True, eq=False)
class Characteristic:
    """The linear system D^orders y = present y + Σ delayed[k] y(t − delays[k]).

    Attributes:
        doubt: how far each entry of `total` may be from its true value.
    """

    orders: Float[np.ndarray, " size"]
    present: Square
    delayed: Inexact[np.ndarray, "delays size size"]
    delays: Float[np.ndarray, " delays"]
    doubt: Float[np.ndarray, "size size"]

    @property
    def size(self) -> int:
        return len(self.orders)

    @property
    def has_common_order(self) -> bool:
        return bool(np.ptp(self.orders) == 0)

    @property
    def longest_delay(self) -> float:
        return float(self.delays.max(initial=0))

    @functools.cached_property
    def total(self) -> Square:
        """−Δ(0): the Jacobian of the field when the delayed states equal the state."""
        return self.present + self.delayed.sum(0)

    @functools.cached_property
    def couplings(self) -> Float[np.ndarray, "size size"]:
        """How strongly each component acts on each other, now or later."""
        return abs(self.present) + abs(self.delayed).sum(0)

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Characteristic":
        """The system with a change of basis applied to the last axes of each matrix."""
        parts = {name: change(getattr(self, name)) for name in ("present", "delayed")}
        return dataclasses.replace(self, **parts)

    def matrices(self, w: Logs) -> tuple[Float[np.ndarray, "points size"], list[Stack]]:
        """Δ and two derivatives in w, after the logs of their rows' divisors."""
        exponents = w[:, None] * self.orders
        floor = np.log(np.maximum(self.couplings.max(1), 1e-300))
        divisors = np.maximum(np.real(exponents), floor)
        powers, shrink = np.exp(exponents - divisors), np.exp(-divisors)[..., None]
        stacks = [
            self.total * -shrink + 0j,
            *np.zeros((2, *shrink.shape[:2], self.size), complex),
        ]
        for delay, matrix in zip(self.delays, self.delayed, strict=True):
            phase = -delay * np.exp(w)[:, None, None]
            slope = phase * np.exp(phase)
            factors = np.expm1(phase), slope, slope * (1 + phase)
            for stack, factor in zip(stacks, factors, strict=True):
                stack -= factor * shrink * matrix
        diagonal = np.arange(self.size)
        for derivative, stack in enumerate(stacks):
            stack[:, diagonal, diagonal] += powers * self.orders**derivative
        return divisors, stacks

    def log_det(self, w: Logs) -> Complex[np.ndarray, "3 points"]:
        """log det Δ and two derivatives in w. They are infinite at a root."""
        most = max(1, _ENTRIES_AT_ONCE // self.size**2)
        chunks = [self._log_det(w[i : i + most]) for i in range(0, len(w), most)]
        return np.concatenate(chunks, 1)

    def _log_det(self, w: Logs) -> Complex[np.ndarray, "3 points"]:
        divisors, (matrix, first, second) = self.matrices(w)
        sign, magnitude = np.linalg.slogdet(matrix)
        singular = ~np.isfinite(magnitude)
        matrix[singular] = np.eye(self.size)
        inverse = np.linalg.inv(matrix)
        ratio = inverse @ first
        value = magnitude + divisors.sum(1) + 1j * np.angle(sign)
        bend = _trace_of_product(inverse, second) - _trace_of_product(ratio, ratio)
        return np.where(singular, np.inf, [value, np.einsum("pii->p", ratio), bend])


def _trace_of_product(left: Stack, right: Stack) -> Complex[np.ndarray, " points"]:
    return np.einsum("pij,pji->p", left, right)
