"""Mechanical, electrical and chemical oscillators in the plane."""

from typing import Any

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Pair, Scalar


def duffing(**changes: Any) -> System:
    """A forced double well with orders (0.9, 1): chaotic hops between the wells.

        D^q₁ x = y
        D^q₂ y = x − x³ − damping · y + amplitude · cos ωt

    From eq. (5.46) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: `damping` (0.15), `amplitude` (0.3), `omega` (1), or any field.
    """
    args = {"damping": 0.15, "amplitude": 0.3, "omega": 1.0}
    system = System(_double_well, [0.21, 0.13], [0.9, 1.0], args, names=("x", "y"))
    return system.replace(**changes)


def van_der_pol(**changes: Any) -> System:
    """Van der Pol's oscillator with order 0.9: a limit cycle.

        D^α x = y
        D^α y = μ (1 − x²) y − x

    From eq. (5.40) of Petráš, "Fractional-Order Nonlinear Systems" (2011), whose
    orders are (1.2, 0.8). For μ < 2 the origin is stable below order
    (2/π) arccos(μ/2), which is 2/3 at μ = 1.

    Args:
        changes: `mu` (1), or any field.
    """
    system = System(_van_der_pol, [0.2, -0.2], 0.9, {"mu": 1.0}, names=("x", "y"))
    return system.replace(**changes)


def brusselator(**changes: Any) -> System:
    """An autocatalytic reaction with orders (0.8, 0.7): a limit cycle.

        D^q₁ x = a − (b + 1) x + x²y
        D^q₂ y = bx − x²y

    See Ongun, Arslan and Garrappa, "Nonstandard Finite Difference Schemes for a
    Fractional-Order Brusselator System" (2013); the defaults are not taken from it. At
    them, the equilibrium (a, b/a) is stable below a common order of 2/3.

    Args:
        changes: `a` (1), `b` (3), or any field.
    """
    args = {"a": 1.0, "b": 3.0}
    system = System(_reaction, [1.2, 2.8], [0.8, 0.7], args, names=("x", "y"))
    return system.replace(**changes)


def _double_well(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    force = args["amplitude"] * jnp.cos(args["omega"] * t)
    return jnp.stack([y, x - x**3 - args["damping"] * y + force])


def _van_der_pol(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    return jnp.stack([y, args["mu"] * (1 - x**2) * y - x])


def _reaction(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    conversion = x**2 * y - args["b"] * x
    return jnp.stack([args["a"] - x + conversion, -conversion])
