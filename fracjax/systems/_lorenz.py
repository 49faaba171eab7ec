"""Lorenz's equations and their two-winged relatives."""

from typing import Any

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Scalar, Triple


def lorenz(**changes: Any) -> System:
    """Lorenz's model of convection with order 0.995: chaos on two wings.

        D^α x = σ (y − x)
        D^α y = x (ρ − z) − y
        D^α z = xy − βz

    From eq. (5.52) of Petráš, "Fractional-Order Nonlinear Systems" (2011). Below
    order 0.99413 the equilibria at the centres of the wings are stable.

    Args:
        changes: `sigma` (10), `rho` (28), `beta` (8/3), or any field.
    """
    args = {"sigma": 10.0, "rho": 28.0, "beta": 8 / 3}
    system = System(_lorenz, [0.1, 0.1, 0.1], 0.995, args, names=("x", "y", "z"))
    return system.replace(**changes)


def chen(**changes: Any) -> System:
    """Chen's system with order 0.9: chaos on two wings.

        D^α x = a (y − x)
        D^α y = (c − a) x − xz + cy
        D^α z = xy − bz

    From eq. (5.54) of Petráš, "Fractional-Order Nonlinear Systems" (2011). Below
    order 0.8244 the equilibria at the centres of the wings are stable.

    Args:
        changes: `a` (35), `b` (3), `c` (28), or any field.
    """
    args = {"a": 35.0, "b": 3.0, "c": 28.0}
    system = System(_chen, [-9.0, -5.0, 14.0], 0.9, args, names=("x", "y", "z"))
    return system.replace(**changes)


def lu(**changes: Any) -> System:
    """Lü's system with orders (0.985, 0.99, 0.98): chaos on two wings.

        D^q₁ x = a (y − x)
        D^q₂ y = −xz + cy
        D^q₃ z = xy − bz

    From eq. (5.58) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: `a` (36), `b` (3), `c` (20), or any field.
    """
    args = {"a": 36.0, "b": 3.0, "c": 20.0}
    orders = [0.985, 0.99, 0.98]
    system = System(_lu, [0.2, 0.5, 0.3], orders, args, names=("x", "y", "z"))
    return system.replace(**changes)


def liu(**changes: Any) -> System:
    """Liu's system with order 0.95: chaos on two wings.

        D^α x = −ax − ey²
        D^α y = by − kxz
        D^α z = mxy − cz

    From eq. (5.61) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: `a` (1), `b` (2.5), `c` (5), `e` (1), `k` (4), `m` (4), or any field.
    """
    args = {"a": 1.0, "b": 2.5, "c": 5.0, "e": 1.0, "k": 4.0, "m": 4.0}
    system = System(_liu, [0.2, 0.0, 0.5], 0.95, args, names=("x", "y", "z"))
    return system.replace(**changes)


def _lorenz(t: Scalar, state: Triple, args: Args) -> Triple:
    return _wings(state, args["sigma"], args["beta"], c=-1.0, drive=args["rho"])


def _chen(t: Scalar, state: Triple, args: Args) -> Triple:
    return _wings(state, args["a"], args["b"], args["c"], drive=args["c"] - args["a"])


def _lu(t: Scalar, state: Triple, args: Args) -> Triple:
    return _wings(state, args["a"], args["b"], args["c"], drive=0.0)


def _wings(
    state: Triple, a: Scalar, b: Scalar, c: Scalar | float, drive: Scalar | float
) -> Triple:
    """The family to which the systems of Lorenz, Chen and Lü belong."""
    x, y, z = state
    return jnp.stack([a * (y - x), x * (drive - z) + c * y, x * y - b * z])


def _liu(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            -args["a"] * x - args["e"] * y**2,
            args["b"] * y - args["k"] * x * z,
            args["m"] * x * y - args["c"] * z,
        ]
    )
