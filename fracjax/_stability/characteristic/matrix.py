"""The characteristic matrix Δ(s) = diag(s^α) − A − Σ B_k e^(−sτ_k), and its blocks.

Everything is a function of w = log s. There Δ has no branch cut, the principal sheet is
the strip |Im w| ≤ π, and the huge and tiny roots of small orders stay representable.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np
import scipy
from jaxtyping import Complex, Float, Inexact, Int
from scipy import linalg

Logs = Complex[np.ndarray, " points"]
Square = Inexact[np.ndarray, "size size"]
Stack = Complex[np.ndarray, "points size size"]

EPS = float(np.finfo(float).eps)
_ENTRIES_AT_ONCE = 2**19
# Up to this size a block is cheap as it stands, and keeps its entries exact.
_SMALL = 4


@dataclasses.dataclass(frozen=True, eq=False)
class CharacteristicMatrix:
    """Δ(s) of the system D^orders y = present y + Σ delayed[k] y(t − delays[k]).

    Attributes:
        uncertainty: how far each entry of `total` may be from its true value.
    """

    orders: Float[np.ndarray, " size"]
    present: Square
    delayed: Inexact[np.ndarray, "delays size size"]
    delays: Float[np.ndarray, " delays"]
    uncertainty: Float[np.ndarray, "size size"]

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

    def mapped(
        self, change: Callable[[np.ndarray], np.ndarray]
    ) -> "CharacteristicMatrix":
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


def independent_blocks(whole: CharacteristicMatrix) -> list[CharacteristicMatrix]:
    """Matrices whose determinants multiply to that of `whole`.

    Small determinants are cheaper, and the multiple roots of like units fall apart.
    """
    return [part for block in _components(whole) for part in _modes(_balanced(block))]


def rotated(block: CharacteristicMatrix, matrix: Square) -> CharacteristicMatrix:
    """A system of one order, in the unitary basis that makes `matrix` triangular."""
    basis = linalg.schur(matrix, output="complex")[1]
    uncertainty = abs(basis).T @ block.uncertainty @ abs(basis)
    turned = block.mapped(lambda part: basis.conj().T @ part @ basis)
    return dataclasses.replace(turned, uncertainty=uncertainty)


def _components(whole: CharacteristicMatrix) -> list[CharacteristicMatrix]:
    """The diagonal blocks of the permutation to block-triangular form."""
    count, labels = scipy.sparse.csgraph.connected_components(
        whole.couplings > 0, connection="strong"
    )
    return [_part(whole, np.flatnonzero(labels == label)) for label in range(count)]


def _part(
    whole: CharacteristicMatrix, members: Int[np.ndarray, " size"]
) -> CharacteristicMatrix:
    block = np.ix_(members, members)
    delayed = whole.delayed[:, *block]
    at_once = whole.delays == 0
    present = whole.present[block] + delayed[at_once].sum(0)
    lagging = delayed.any((1, 2)) & ~at_once
    orders, delays = whole.orders[members], whole.delays[lagging]
    return CharacteristicMatrix(
        orders, present, delayed[lagging], delays, whole.uncertainty[block]
    )


def _balanced(block: CharacteristicMatrix) -> CharacteristicMatrix:
    """The system in units that make its couplings alike in size."""
    between = block.couplings * (1 - np.eye(block.size))
    units = linalg.matrix_balance(between, permute=False, separate=True)[1][0]
    ratios = units[None, :] / units[:, None]
    scaled = block.mapped(lambda part: part * ratios)
    return dataclasses.replace(scaled, uncertainty=block.uncertainty * ratios)


def _modes(block: CharacteristicMatrix) -> list[CharacteristicMatrix]:
    """Split a delayed system whose matrices are triangular in one basis."""
    if block.size <= _SMALL or not block.has_common_order or not block.longest_delay:
        return [block]
    matrices = [part for part in (block.present, *block.delayed) if part.any()]
    # Irrational weights, so that the mixture's eigenvalues do not coincide by chance.
    mixture = np.zeros_like(block.present)
    for k, part in enumerate(matrices):
        mixture += np.exp(-k / 3) * part / linalg.norm(part)

    def without_rounding(part: np.ndarray) -> np.ndarray:
        norm = np.linalg.norm(part, axis=(-2, -1), keepdims=True)
        return np.where(abs(part) > 1e3 * EPS * norm, part, 0)

    parts = _components(rotated(block, mixture).mapped(without_rounding))
    return parts if len(parts) > 1 else [block]
