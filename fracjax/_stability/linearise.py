"""The characteristic equation of a system at an equilibrium."""

import dataclasses

import numpy as np
from jaxtyping import Float, Inexact

from .._equation.orders import form_of
from .._equation.system import System
from .._input.components import is_complex
from .characteristic import EPS, Characteristic
from .points import (
    changes_with_time,
    generic,
    is_near_singular,
    is_root_at_all_times,
    sizes,
    varies,
)
from .steady import Point, Steady


def check_constant_orders(system: System) -> None:
    if form_of(system.order) is not None:
        raise ValueError(
            "The system has a variable order (VariableOrder), so it has no "
            "characteristic roots. Freeze it, as in system.replace(order=0.9)."
        )


def check_autonomous(steady: Steady, x: Point) -> None:
    """Refuse a point about which the linearised system changes with time."""
    if not is_root_at_all_times(steady, x):
        raise changes_with_time("point is no equilibrium")
    times = steady.times[1 :: len(steady.times) // 64]
    _, first, first_delays, _ = steady.linearised(x)
    for _, jacobians, delays, _ in (steady.linearised(x, t) for t in times):
        if varies(steady, np.array([first_delays, delays])):
            raise ValueError(
                "The delay depends on time, so the system has no characteristic "
                "roots. Give a constant delay, or one that depends on the state alone."
            )
        if varies(steady, np.array([first, jacobians])):
            raise ValueError(
                "The field's Jacobian at point depends on time, so there are no "
                "characteristic roots. Make its coefficients constant, or measure the "
                "growth of a small disturbance with solve."
            )


def linearise(steady: Steady, x: Point, blur: float) -> Characteristic:
    """The linear system at `x`, which at a multiple root is known to within `blur`."""
    _, jacobians, delays, orders = steady.linearised(x)
    _check_values(jacobians, delays)
    if steady.jumps_at(x, sizes(steady, x), len(delays)):
        raise ValueError(
            "The field jumps at point, as sign(y) does at 0, so it cannot be "
            "linearised. Smooth the jump, as in tanh(100 * y), or follow a small "
            "disturbance with solve."
        )
    doubt = (4 * steady.eps + 64 * EPS) * abs(jacobians).sum(0)
    change = steady.jacobian(x + blur * generic(x)) - jacobians.sum(0)
    if np.isfinite(change).all() and is_near_singular(jacobians.sum(0), change):
        doubt += 8 * abs(change)
    linear = Characteristic(orders, jacobians[0], jacobians[1:], delays, doubt)
    if is_complex(steady.system.y0).all():
        linear = _complex_if_analytic(linear)
    terms = steady.system.left_side.terms(steady.system.order)
    return linear if terms is None else _companion(steady.system, *terms, linear)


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


def _complex_if_analytic(linear: Characteristic) -> Characteristic:
    """Where Cauchy and Riemann's equations hold, drop the mirror image of each root."""
    half = linear.size // 2
    doubt = linear.doubt[:half, :half] + linear.doubt[half:, :half]
    halved = linear.mapped(lambda m: m[..., :half, :half] + 1j * m[..., half:, :half])
    twin = linear.mapped(lambda m: m[..., half:, half:] - 1j * m[..., :half, half:])
    gap = abs(halved.present - twin.present) + abs(halved.delayed - twin.delayed).sum(0)
    if (gap > doubt).any():
        return linear
    return dataclasses.replace(halved, orders=linear.orders[:half], doubt=doubt)


def _companion(
    system: System, orders: np.ndarray, factors: np.ndarray, linear: Characteristic
) -> Characteristic:
    """A chain through the orders of the terms, with determinant Σ c_k s^order_k − f′.

    The system's own state would add a root at zero for each fractional lower term.
    """
    rungs, size = np.unique(np.append(0, orders)), linear.size
    weights = [factors[orders == order].sum() for order in rungs]
    split = size > system.size // len(system.y0)
    lower = [-_times(weight, size, split) for weight in weights[1:-1]]
    last = np.hstack([linear.present, *lower]) / _leading(weights[-1], rungs[-1])
    total = last.shape[1]
    present = np.vstack([np.eye(total - size, total, size), last])
    doubt = np.zeros((total, total))
    doubt[-size:, :size] = linear.doubt
    none = np.zeros((0, total, total))
    gaps = np.repeat(np.diff(rungs), size)
    return Characteristic(gaps, present, none, linear.delays, doubt)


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
