"""Factoring a characteristic determinant into those of independent blocks.

Small determinants are cheaper, and the multiple roots of identical units fall apart.
"""

import dataclasses

import numpy as np
import scipy
from jaxtyping import Int
from scipy import linalg

from .characteristic import EPS, Characteristic, Square

# Up to this size a block is cheap as it stands, and keeps its entries exact.
_SMALL = 4


def independent_blocks(whole: Characteristic) -> list[Characteristic]:
    """Systems whose determinants multiply to that of `whole`."""
    return [part for block in _components(whole) for part in _modes(_balanced(block))]


def rotated(block: Characteristic, matrix: Square) -> Characteristic:
    """A system of one order, in the unitary basis that makes `matrix` triangular."""
    basis = linalg.schur(matrix, output="complex")[1]
    doubt = abs(basis).T @ block.doubt @ abs(basis)
    turned = block.mapped(lambda part: basis.conj().T @ part @ basis)
    return dataclasses.replace(turned, doubt=doubt)


def _components(whole: Characteristic) -> list[Characteristic]:
    """The diagonal blocks of the permutation to block-triangular form."""
    count, labels = scipy.sparse.csgraph.connected_components(
        whole.couplings > 0, connection="strong"
    )
    return [_part(whole, np.flatnonzero(labels == label)) for label in range(count)]


def _part(whole: Characteristic, members: Int[np.ndarray, " size"]) -> Characteristic:
    block = np.ix_(members, members)
    delayed = whole.delayed[:, *block]
    at_once = whole.delays == 0
    present = whole.present[block] + delayed[at_once].sum(0)
    felt = delayed.any((1, 2)) & ~at_once
    orders, delays = whole.orders[members], whole.delays[felt]
    return Characteristic(orders, present, delayed[felt], delays, whole.doubt[block])


def _balanced(block: Characteristic) -> Characteristic:
    """The system in units that make its couplings alike in size."""
    between = block.couplings * (1 - np.eye(block.size))
    units = linalg.matrix_balance(between, permute=False, separate=True)[1][0]
    ratios = units[None, :] / units[:, None]
    scaled = block.mapped(lambda part: part * ratios)
    return dataclasses.replace(scaled, doubt=block.doubt * ratios)


def _modes(block: Characteristic) -> list[Characteristic]:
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
