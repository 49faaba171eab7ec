"""Mechanical, chemical and electrical oscillators."""

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Pair, Scalar, Triple


def duffing(**changes: object) -> System:
    """A forced double well with orders (0.9, 1): chaotic hops between the wells.

        D^q₁ x = y
        D^q₂ y = x − x³ − damping · y + amplitude · cos ωt

    From eq. (5.46) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: New values for `damping` (0.15), `amplitude` (0.3), `omega` (1), or for
            any argument of `System`.

    Returns:
        The system, whose state (x, y) starts at (0.21, 0.13).

    Example:
        At the bottom of a well only the forcing acts, and at t = 0 it is at its peak.

        ```pycon
        >>> system = fj.systems.duffing(amplitude=0.5)
        >>> print(system.f(0, jnp.array([1.0, 0.0]), system.args))
        [0.  0.5]
        ```
    """
    args = {"damping": 0.15, "amplitude": 0.3, "omega": 1.0}
    system = System(_duffing, [0.21, 0.13], [0.9, 1.0], args, names=("x", "y"))
    return system.replace(**changes)


def _duffing(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    force = args["amplitude"] * jnp.cos(args["omega"] * t)
    return jnp.stack([y, x - x**3 - args["damping"] * y + force])


def van_der_pol(**changes: object) -> System:
    """Van der Pol's oscillator with order 0.9: a limit cycle.

        D^α x = y
        D^α y = μ (1 − x²) y − x

    From eq. (5.40) of Petráš, "Fractional-Order Nonlinear Systems" (2011), whose
    orders are (1.2, 0.8). For μ < 2 the origin is stable below order
    (2/π) arccos(μ/2), which is 2/3 at μ = 1.

    Args:
        changes: A new value for `mu` (1), or for any argument of `System`.

    Returns:
        The system, whose state (x, y) starts at (0.2, −0.2).

    Example:
        At x = 0 the damping is negative, and y grows at the rate μ.

        ```pycon
        >>> system = fj.systems.van_der_pol(mu=3)
        >>> print(system.f(0, jnp.array([0.0, 1.0]), system.args))
        [1. 3.]
        ```
    """
    system = System(_van_der_pol, [0.2, -0.2], 0.9, {"mu": 1.0}, names=("x", "y"))
    return system.replace(**changes)


def _van_der_pol(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    return jnp.stack([y, args["mu"] * (1 - x**2) * y - x])


def brusselator(**changes: object) -> System:
    """An autocatalytic reaction with orders (0.8, 0.7): a limit cycle.

        D^q₁ x = a − (b + 1) x + x²y
        D^q₂ y = bx − x²y

    See Ongun, Arslan and Garrappa, "Nonstandard Finite Difference Schemes for a
    Fractional-Order Brusselator System" (2013); the defaults are not taken from it. At
    them, the equilibrium (a, b/a) is stable below a common order of 2/3.

    Args:
        changes: New values for `a` (1), `b` (3), or for any argument of `System`.

    Returns:
        The system, whose state (x, y) starts at (1.2, 2.8).

    Example:
        The point (a, b/a) is an equilibrium.

        ```pycon
        >>> system = fj.systems.brusselator(a=2, b=6)
        >>> np.allclose(system.f(0, jnp.array([2.0, 3.0]), system.args), 0)
        True
        ```
    """
    args = {"a": 1.0, "b": 3.0}
    system = System(_brusselator, [1.2, 2.8], [0.8, 0.7], args, names=("x", "y"))
    return system.replace(**changes)


def _brusselator(t: Scalar, state: Pair, args: Args) -> Pair:
    x, y = state
    conversion = x**2 * y - args["b"] * x
    return jnp.stack([args["a"] - x + conversion, -conversion])


def chua(*, disturbances: bool = True, **changes: object) -> System:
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
        disturbances: Whether the equations include the disturbances d.
        changes: New values for `a1` (10.725), `a2` (10.593), `a3` (0.268),
            `m0` (−1.1726), `m1` (−0.7872), for the input `u` (0), which is a number or
            a function of time, or for any argument of `System`.

    Returns:
        The system, whose state (x1, x2, x3) starts at (1.2, −0.1, −0.9).

    Example:
        At the origin only the input acts, here u(t) = 2t at t = 3.

        ```pycon
        >>> system = fj.systems.chua(disturbances=False, u=lambda t: 2 * t)
        >>> print(system.f(3.0, jnp.array([0.0, 0.0, 0.0]), system.args))
        [0. 0. 6.]
        ```
    """
    args = {"a1": 10.725, "a2": 10.593, "a3": 0.268, "m0": -1.1726, "m1": -0.7872}
    return System(
        _disturbed if disturbances else _circuit,
        y0=[1.2, -0.1, -0.9],
        order=[0.98, 0.98, 0.94],
        args=args | {"u": 0.0},
        names=("x1", "x2", "x3"),
    ).replace(**changes)


def _circuit(t: Scalar, x: Triple, args: Args) -> Triple:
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


def _disturbed(t: Scalar, x: Triple, args: Args) -> Triple:
    x1, x2, x3 = x
    disturbance = [
        0.005 * jnp.sin(1.5 * t) * jnp.cos(0.6 * x1 * x2),
        0.04 * jnp.cos(1.5 * t) * jnp.cos(0.6 * x2 * x3),
        0.04 * jnp.sin(1.5 * t) * jnp.sin(1.5 * x1**2 * x3),
    ]
    return _circuit(t, x, args) + jnp.stack(disturbance)
