"""Chua's circuit."""

from typing import Any

import jax.numpy as jnp

from .._equation.system import System
from ._types import Scalar, Triple


def chua(*, disturbances: bool = True, **changes: Any) -> System:
    """Chua's circuit with orders (0.98, 0.98, 0.94): a double scroll.

        D^q₁ x₁ = a₁ (x₂ − x₁ − m₁x₁ − ½(m₀ − m₁)(|x₁ + 1| − |x₁ − 1|)) + d₁
        D^q₂ x₂ = x₁ − x₂ + x₃ + d₂
        D^q₃ x₃ = −a₂x₂ − a₃x₃ + u + d₃

        d₁ = 0.005 sin(1.5t) cos(0.6 x₁x₂)
        d₂ = 0.04 cos(1.5t) cos(0.6 x₂x₃)
        d₃ = 0.04 sin(1.5t) sin(1.5 x₁²x₃)

    From eq. (5) of "A Novel Approach to Modeling Incommensurate Fractional Order
    Systems Using Fractional Neural Networks", with its m₀ and m₁ exchanged: as printed
    the circuit diverges.

    Args:
        disturbances: whether to include d.
        changes: `a1`, `a2`, `a3`, `m0`, `m1`, the input `u` (a number or a function
            of time, by default 0), or any field.
    """
    args = {"a1": 10.725, "a2": 10.593, "a3": 0.268, "m0": -1.1726, "m1": -0.7872}
    return System(
        _disturbed if disturbances else _circuit,
        y0=[1.2, -0.1, -0.9],
        order=[0.98, 0.98, 0.94],
        args=args | {"u": 0.0},
        names=("x1", "x2", "x3"),
    ).replace(**changes)


def _circuit(t: Scalar, x: Triple, args: dict[str, Any]) -> Triple:
    x1, x2, x3 = x
    m0, m1, u = args["m0"], args["m1"], args["u"]
    diode = m1 * x1 + (m0 - m1) * jnp.clip(x1, -1, 1)
    return jnp.stack(
        [
            args["a1"] * (x2 - x1 - diode),
            x1 - x2 + x3,
            -args["a2"] * x2 - args["a3"] * x3 + (u(t) if callable(u) else u),
        ]
    )


def _disturbed(t: Scalar, x: Triple, args: dict[str, Any]) -> Triple:
    x1, x2, x3 = x
    disturbance = [
        0.005 * jnp.sin(1.5 * t) * jnp.cos(0.6 * x1 * x2),
        0.04 * jnp.cos(1.5 * t) * jnp.cos(0.6 * x2 * x3),
        0.04 * jnp.sin(1.5 * t) * jnp.sin(1.5 * x1**2 * x3),
    ]
    return _circuit(t, x, args) + jnp.stack(disturbance)
