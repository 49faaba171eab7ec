"""Chaotic flows in three dimensions, other than the Lorenz family."""

from typing import Any

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Scalar, Triple


def rossler(**changes: Any) -> System:
    """Rössler's system with order 0.92: chaos on a folded band.

        D^α x = −y − z
        D^α y = x + ay
        D^α z = b + z (x − c)

    From eq. (5.75) of Petráš, "Fractional-Order Nonlinear Systems" (2011). The order
    is ours: at the book's (0.9, 0.85, 0.95) the chaos is a transient, and the orbit
    ends on a cycle. At order 0.95 the orbit diverges; the classical attractor is
    `rossler(order=1, a=0.2, c=5.7)`.

    Args:
        changes: `a` (0.5), `b` (0.2), `c` (10), or any field.
    """
    args = {"a": 0.5, "b": 0.2, "c": 10.0}
    system = System(_rossler, [0.5, 0.5, 0.1], 0.92, args, names=("x", "y", "z"))
    return system.replace(**changes)


def rabinovich_fabrikant(**changes: Any) -> System:
    """Self-modulating waves with order 0.995: chaos.

        D^α x = y (z − 1 + x²) + γx
        D^α y = x (3z + 1 − x²) + γy
        D^α z = −2z (a + xy)

    From Rabinovich and Fabrikant, "Stochastic Self-Modulation of Waves in
    Nonequilibrium Media" (1979), with values that are chaotic at order 1. The order is
    ours: 0.99 gives a cycle and 0.98 rest. FractionalDiffEq.jl's manual reports a
    positive Lyapunov exponent for a = 0.98 and γ = 0.1 at order 0.98, from
    (0.1, 0.1, 0.1), but that orbit comes to rest.

    Args:
        changes: `a` (1.1), `gamma` (0.87), or any field.
    """
    args = {"a": 1.1, "gamma": 0.87}
    system = System(_waves, [-1.0, 0.0, 0.5], 0.995, args, names=("x", "y", "z"))
    return system.replace(**changes)


def newton_leipnik(**changes: Any) -> System:
    """A rigid body under linear feedback, with order 0.95: chaos.

        D^α x = −ax + y + 10yz
        D^α y = −x − 0.4y + 5xz
        D^α z = bz − 5xy

    From eq. (5.79) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: `a` (0.4), `b` (0.175), or any field.
    """
    args = {"a": 0.4, "b": 0.175}
    system = System(_rigid_body, [0.19, 0.0, -0.18], 0.95, args, names=("x", "y", "z"))
    return system.replace(**changes)


def financial(**changes: Any) -> System:
    """Interest rate x, investment demand y and price index z, with order 0.95: chaos.

        D^α x = z + (y − a) x
        D^α y = 1 − by − x²
        D^α z = −x − cz

    Ma and Chen's model, from eq. (5.88) of Petráš, "Fractional-Order Nonlinear
    Systems" (2011). The order is ours: at the book's 0.9 the chaos is weaker and
    comes in spells.

    Args:
        changes: `a` (1), `b` (0.1), `c` (1), or any field.
    """
    args = {"a": 1.0, "b": 0.1, "c": 1.0}
    names = ("interest", "investment", "price")
    system = System(_market, [2.0, -1.0, 1.0], 0.95, args, names=names)
    return system.replace(**changes)


def genesio_tesi(**changes: Any) -> System:
    """Genesio and Tesi's quadratic jerk equation with order 0.985: chaos on one scroll.

        D^α x = y
        D^α y = z
        D^α z = −b₁x − b₂y − b₃z + b₄x²

    From eq. (5.65) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: `b1` (1.1), `b2` (1.1), `b3` (0.45), `b4` (1), or any field.
    """
    args = {"b1": 1.1, "b2": 1.1, "b3": 0.45, "b4": 1.0}
    system = System(_quadratic, [-0.1, 0.5, 0.2], 0.985, args, names=("x", "y", "z"))
    return system.replace(**changes)


def arneodo(**changes: Any) -> System:
    """Arneodo's cubic jerk equation with order 0.975: chaos on two scrolls.

        D^α x = y
        D^α y = z
        D^α z = −b₁x − b₂y − b₃z + b₄x³

    From eq. (5.69) of Petráš, "Fractional-Order Nonlinear Systems" (2011). The order
    is ours: at the book's (0.97, 0.97, 0.96) the orbit is close to periodic. Orders
    0.97 and 0.98 end on cycles, and 0.99 diverges.

    Args:
        changes: `b1` (−5.5), `b2` (3.5), `b3` (0.8), `b4` (−1), or any field.
    """
    args = {"b1": -5.5, "b2": 3.5, "b3": 0.8, "b4": -1.0}
    system = System(_cubic, [-0.2, 0.5, 0.2], 0.975, args, names=("x", "y", "z"))
    return system.replace(**changes)


def _rossler(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack([-y - z, x + args["a"] * y, args["b"] + z * (x - args["c"])])


def _waves(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            y * (z - 1 + x**2) + args["gamma"] * x,
            x * (3 * z + 1 - x**2) + args["gamma"] * y,
            -2 * z * (args["a"] + x * y),
        ]
    )


def _rigid_body(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            -args["a"] * x + y + 10 * y * z,
            -x - 0.4 * y + 5 * x * z,
            args["b"] * z - 5 * x * y,
        ]
    )


def _market(t: Scalar, state: Triple, args: Args) -> Triple:
    interest, investment, price = state
    return jnp.stack(
        [
            price + (investment - args["a"]) * interest,
            1 - args["b"] * investment - interest**2,
            -interest - args["c"] * price,
        ]
    )


def _quadratic(t: Scalar, state: Triple, args: Args) -> Triple:
    return _jerk(state, args, power=2)


def _cubic(t: Scalar, state: Triple, args: Args) -> Triple:
    return _jerk(state, args, power=3)


def _jerk(state: Triple, args: Args, power: int) -> Triple:
    x, y, z = state
    linear = args["b1"] * x + args["b2"] * y + args["b3"] * z
    return jnp.stack([y, z, args["b4"] * x**power - linear])
