"""The characteristic matrix of a system at an equilibrium."""

import dataclasses

import numpy as np
from jaxtyping import Float, Inexact

from .._input.components import is_complex
from .characteristic.matrix import EPS, CharacteristicMatrix
from .steady.criteria import generic_step, is_near_singular
from .steady.field import Point, SteadyField


def linearise(field: SteadyField, x: Point, error: float) -> CharacteristicMatrix:
    """The linear system at the equilibrium `x`.

    Args:
        field: the field that vanishes there.
        x: the equilibrium.
        error: its relative error, if it is a multiple root of the field.
    """
    _, jacobians, delays, orders = field.expansion(x)
    _check_values(jacobians, delays)
    if field.jumps_at(x, len(delays)):
        raise ValueError(
            "The field jumps at point, as sign(y) does at 0, so it cannot be "
            "linearised. Smooth the jump, as in tanh(100 * y), or follow a small "
            "disturbance with solve."
        )
    uncertainty = (4 * field.eps + 64 * EPS) * abs(jacobians).sum(0)
    change = field.jacobian(x + error * generic_step(x)) - jacobians.sum(0)
    if np.isfinite(change).all() and is_near_singular(jacobians.sum(0), change):
        uncertainty += 8 * abs(change)
    linear = CharacteristicMatrix(
        orders, jacobians[0], jacobians[1:], delays, uncertainty
    )
    system = field.system
    if is_complex(system.y0).all():
        linear = _complex_if_analytic(linear)
    terms = system.left_side.terms(system.order)
    if terms is None:
        return linear
    split = linear.size > system.size // system.left_side.layout.rows
    return _companion(linear, *terms, split)


def _check_values(jacobians: np.ndarray, delays: Float[np.ndarray, " delays"]) -> None:
    if not np.isfinite(jacobians).all():
        raise ValueError(
            "The field has no finite derivative at point, so it cannot be linearised. "
            "Smooth any root, norm or fractional power that is taken of zero there."
        )
    if not (np.isfinite(delays) & (delays >= 0)).all():
        raise ValueError(
            f"The delay at point is {delays}. Make it finite and not negative there."
        )


def _complex_if_analytic(linear: CharacteristicMatrix) -> CharacteristicMatrix:
    """Where Cauchy and Riemann's equations hold, drop the mirror image of each root."""
    half = linear.size // 2
    uncertainty = linear.uncertainty[:half, :half] + linear.uncertainty[half:, :half]
    halved = linear.mapped(lambda m: m[..., :half, :half] + 1j * m[..., half:, :half])
    other_half = linear.mapped(
        lambda m: m[..., half:, half:] - 1j * m[..., :half, half:]
    )
    gap = abs(halved.present - other_half.present) + abs(
        halved.delayed - other_half.delayed
    ).sum(0)
    if (gap > uncertainty).any():
        return linear
    return dataclasses.replace(
        halved, orders=linear.orders[:half], uncertainty=uncertainty
    )


def _companion(
    linear: CharacteristicMatrix,
    orders: Float[np.ndarray, " terms"],
    factors: Inexact[np.ndarray, " terms"],
    split: bool,
) -> CharacteristicMatrix:
    """A chain through the orders of the terms, with determinant Σ c_k s^order_k − f′.

    The system's own state would add a root at zero for each fractional lower term.

    Args:
        linear: holds f′ less the terms of order 0, divided by the highest coefficient.
        orders: those of the terms.
        factors: their coefficients, divided by the highest.
        split: whether the unknowns are real and imaginary parts.
    """
    levels, size = np.unique(np.append(0, orders)), linear.size
    weights = [factors[orders == order].sum() for order in levels]
    lower = [-_times(weight, size, split) for weight in weights[1:-1]]
    last = np.hstack([linear.present, *lower]) / _leading(weights[-1], levels[-1])
    total = last.shape[1]
    present = np.vstack([np.eye(total - size, total, size), last])
    uncertainty = np.zeros((total, total))
    uncertainty[-size:, :size] = linear.uncertainty
    none = np.zeros((0, total, total))
    gaps = np.repeat(np.diff(levels), size)
    return CharacteristicMatrix(gaps, present, none, linear.delays, uncertainty)


def _leading(weight: complex, order: float) -> float:
    if weight.imag or not weight:
        raise ValueError(
            f"Two terms have the highest order, {order:g}. Merge them, by adding their "
            "coefficients."
        )
    return weight.real


def _times(factor: complex, size: int, split: bool) -> Inexact[np.ndarray, "size size"]:
    """Multiplication by a number, of unknowns that may be split into two parts."""
    if not split:
        return np.eye(size) * (factor if factor.imag else factor.real)
    turn = np.array([[factor.real, -factor.imag], [factor.imag, factor.real]])
    return np.kron(turn, np.eye(size // 2))
