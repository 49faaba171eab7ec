"""Chaotic flows in three dimensions: the Lorenz family first, and then the others."""

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Scalar, Triple

_XYZ = ("x", "y", "z")


def lorenz(**changes: object) -> System:
    """Lorenz's model of convection with order 0.995: chaos on two wings.

        D^α x = σ (y − x)
        D^α y = x (ρ − z) − y
        D^α z = xy − βz

    From eq. (5.52) of Petráš, "Fractional-Order Nonlinear Systems" (2011). Below
    order 0.99413 the equilibria at the centres of the wings are stable.

    Args:
        changes: New values for `sigma` (10), `rho` (28), `beta` (8/3), or for any
            argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at (0.1, 0.1, 0.1).

    Example:
        The wings are centred on equilibria with z = ρ − 1 and x = y = ±√(βz).

        ```pycon
        >>> system = fj.systems.lorenz(rho=7, beta=1.5)
        >>> print(system.f(0, jnp.array([3.0, 3.0, 6.0]), system.args))
        [0. 0. 0.]
        ```
    """
    args = {"sigma": 10.0, "rho": 28.0, "beta": 8 / 3}
    system = System(_lorenz, [0.1, 0.1, 0.1], 0.995, args, names=_XYZ)
    return system.replace(**changes)


def _lorenz(t: Scalar, state: Triple, args: Args) -> Triple:
    return _lorenz_family(state, args["sigma"], args["beta"], c=-1.0, rho=args["rho"])


def chen(**changes: object) -> System:
    """Chen's system with order 0.9: chaos on two wings.

        D^α x = a (y − x)
        D^α y = (c − a) x − xz + cy
        D^α z = xy − bz

    From eq. (5.54) of Petráš, "Fractional-Order Nonlinear Systems" (2011). Below
    order 0.8244 the equilibria at the centres of the wings are stable.

    Args:
        changes: New values for `a` (35), `b` (3), `c` (28), or for any argument of
            `System`.

    Returns:
        The system, whose state (x, y, z) starts at (−9, −5, 14).

    Example:
        The wings are centred on equilibria with z = 2c − a and x = y = ±√(bz).

        ```pycon
        >>> system = fj.systems.chen(c=19)
        >>> print(system.f(0, jnp.array([3.0, 3.0, 3.0]), system.args))
        [0. 0. 0.]
        ```
    """
    args = {"a": 35.0, "b": 3.0, "c": 28.0}
    system = System(_chen, [-9.0, -5.0, 14.0], 0.9, args, names=_XYZ)
    return system.replace(**changes)


def _chen(t: Scalar, state: Triple, args: Args) -> Triple:
    return _lorenz_family(
        state, args["a"], args["b"], args["c"], rho=args["c"] - args["a"]
    )


def lu(**changes: object) -> System:
    """Lü's system with orders (0.985, 0.99, 0.98): chaos on two wings.

        D^q₁ x = a (y − x)
        D^q₂ y = −xz + cy
        D^q₃ z = xy − bz

    From eq. (5.58) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: New values for `a` (36), `b` (3), `c` (20), or for any argument of
            `System`.

    Returns:
        The system, whose state (x, y, z) starts at (0.2, 0.5, 0.3).

    Example:
        The wings are centred on equilibria with z = c and x = y = ±√(bz).

        ```pycon
        >>> system = fj.systems.lu(c=12)
        >>> print(system.f(0, jnp.array([6.0, 6.0, 12.0]), system.args))
        [0. 0. 0.]
        ```
    """
    args = {"a": 36.0, "b": 3.0, "c": 20.0}
    orders = [0.985, 0.99, 0.98]
    system = System(_lu, [0.2, 0.5, 0.3], orders, args, names=_XYZ)
    return system.replace(**changes)


def _lu(t: Scalar, state: Triple, args: Args) -> Triple:
    return _lorenz_family(state, args["a"], args["b"], args["c"], rho=0.0)


def _lorenz_family(
    state: Triple, a: Scalar, b: Scalar, c: Scalar | float, rho: Scalar | float
) -> Triple:
    """Return the vector field that Lorenz's, Chen's and Lü's systems are cases of."""
    x, y, z = state
    return jnp.stack([a * (y - x), x * (rho - z) + c * y, x * y - b * z])


def liu(**changes: object) -> System:
    """Liu's system with order 0.95: chaos on two wings.

        D^α x = −ax − ey²
        D^α y = by − kxz
        D^α z = mxy − cz

    From eq. (5.61) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: New values for `a` (1), `b` (2.5), `c` (5), `e` (1), `k` (4), `m` (4),
            or for any argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at (0.2, 0, 0.5).

    Example:
        At (1, 1, 1) the vector field is (−a − e, b − k, m − c).

        ```pycon
        >>> system = fj.systems.liu(b=3)
        >>> print(system.f(0, jnp.array([1.0, 1.0, 1.0]), system.args))
        [-2. -1. -1.]
        ```
    """
    args = {"a": 1.0, "b": 2.5, "c": 5.0, "e": 1.0, "k": 4.0, "m": 4.0}
    system = System(_liu, [0.2, 0.0, 0.5], 0.95, args, names=_XYZ)
    return system.replace(**changes)


def _liu(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            -args["a"] * x - args["e"] * y**2,
            args["b"] * y - args["k"] * x * z,
            args["m"] * x * y - args["c"] * z,
        ]
    )


def rossler(**changes: object) -> System:
    """Rössler's system with order 0.92: chaos on a folded band.

        D^α x = −y − z
        D^α y = x + ay
        D^α z = b + z (x − c)

    From eq. (5.75) of Petráš, "Fractional-Order Nonlinear Systems" (2011). The order
    is ours: at the book's (0.9, 0.85, 0.95) the chaos is a transient, and the orbit
    ends on a cycle. At order 0.95 the orbit diverges; the classical attractor is
    `rossler(order=1, a=0.2, c=5.7)`.

    Args:
        changes: New values for `a` (0.5), `b` (0.2), `c` (10), or for any argument of
            `System`.

    Returns:
        The system, whose state (x, y, z) starts at (0.5, 0.5, 0.1).

    Example:
        This is the classical system, whose vector field at (0, 1, 0) is (−1, a, b).

        ```pycon
        >>> system = fj.systems.rossler(order=1, a=0.2, c=5.7)
        >>> print(system.f(0, jnp.array([0.0, 1.0, 0.0]), system.args))
        [-1.   0.2  0.2]
        ```
    """
    args = {"a": 0.5, "b": 0.2, "c": 10.0}
    system = System(_rossler, [0.5, 0.5, 0.1], 0.92, args, names=_XYZ)
    return system.replace(**changes)


def _rossler(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack([-y - z, x + args["a"] * y, args["b"] + z * (x - args["c"])])


def rabinovich_fabrikant(**changes: object) -> System:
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
        changes: New values for `a` (1.1), `gamma` (0.87), or for any argument of
            `System`.

    Returns:
        The system, whose state (x, y, z) starts at (−1, 0, 0.5).

    Example:
        On the z axis the state decays at the rate 2a.

        ```pycon
        >>> system = fj.systems.rabinovich_fabrikant(a=1.5)
        >>> print(system.f(0, jnp.array([0.0, 0.0, 1.0]), system.args))
        [ 0.  0. -3.]
        ```
    """
    args = {"a": 1.1, "gamma": 0.87}
    system = System(_rabinovich_fabrikant, [-1.0, 0.0, 0.5], 0.995, args, names=_XYZ)
    return system.replace(**changes)


def _rabinovich_fabrikant(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            y * (z - 1 + x**2) + args["gamma"] * x,
            x * (3 * z + 1 - x**2) + args["gamma"] * y,
            -2 * z * (args["a"] + x * y),
        ]
    )


def newton_leipnik(**changes: object) -> System:
    """A rigid body under linear feedback, with order 0.95: chaos.

        D^α x = −ax + y + 10yz
        D^α y = −x − 0.4y + 5xz
        D^α z = bz − 5xy

    From eq. (5.79) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: New values for `a` (0.4), `b` (0.175), or for any argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at (0.19, 0, −0.18).

    Example:
        At (1, 1, 1) the vector field is (11 − a, 3.6, b − 5).

        ```pycon
        >>> system = fj.systems.newton_leipnik(a=1, b=2)
        >>> print(system.f(0, jnp.array([1.0, 1.0, 1.0]), system.args))
        [10.   3.6 -3. ]
        ```
    """
    args = {"a": 0.4, "b": 0.175}
    system = System(_newton_leipnik, [0.19, 0.0, -0.18], 0.95, args, names=_XYZ)
    return system.replace(**changes)


def _newton_leipnik(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            -args["a"] * x + y + 10 * y * z,
            -x - 0.4 * y + 5 * x * z,
            args["b"] * z - 5 * x * y,
        ]
    )


def financial(**changes: object) -> System:
    """Interest rate x, investment demand y and price index z, with order 0.95: chaos.

        D^α x = z + (y − a) x
        D^α y = 1 − by − x²
        D^α z = −x − cz

    Ma and Chen's model, from eq. (5.88) of Petráš, "Fractional-Order Nonlinear
    Systems" (2011). The order is ours: at the book's 0.9 the chaos is weaker and
    comes in spells.

    Args:
        changes: New values for `a` (1), `b` (0.1), `c` (1), or for any argument of
            `System`.

    Returns:
        The system, whose state (interest, investment, price) starts at (2, −1, 1).

    Example:
        Without interest or prices, investment demand rests at 1/b.

        ```pycon
        >>> system = fj.systems.financial(b=0.25)
        >>> np.allclose(system.f(0, jnp.array([0.0, 4.0, 0.0]), system.args), 0)
        True
        ```
    """
    args = {"a": 1.0, "b": 0.1, "c": 1.0}
    names = ("interest", "investment", "price")
    system = System(_financial, [2.0, -1.0, 1.0], 0.95, args, names=names)
    return system.replace(**changes)


def _financial(t: Scalar, state: Triple, args: Args) -> Triple:
    interest, investment, price = state
    return jnp.stack(
        [
            price + (investment - args["a"]) * interest,
            1 - args["b"] * investment - interest**2,
            -interest - args["c"] * price,
        ]
    )


def genesio_tesi(**changes: object) -> System:
    """Genesio and Tesi's quadratic jerk equation with order 0.985: chaos on one scroll.

        D^α x = y
        D^α y = z
        D^α z = −b₁x − b₂y − b₃z + b₄x²

    From eq. (5.65) of Petráš, "Fractional-Order Nonlinear Systems" (2011).

    Args:
        changes: New values for `b1` (1.1), `b2` (1.1), `b3` (0.45), `b4` (1), or for
            any argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at (−0.1, 0.5, 0.2).

    Example:
        The equilibrium away from the origin is (b₁/b₄, 0, 0).

        ```pycon
        >>> system = fj.systems.genesio_tesi(b1=2)
        >>> print(system.f(0, jnp.array([2.0, 0.0, 0.0]), system.args))
        [0. 0. 0.]
        ```
    """
    args = {"b1": 1.1, "b2": 1.1, "b3": 0.45, "b4": 1.0}
    system = System(_genesio_tesi, [-0.1, 0.5, 0.2], 0.985, args, names=_XYZ)
    return system.replace(**changes)


def _genesio_tesi(t: Scalar, state: Triple, args: Args) -> Triple:
    return _jerk(state, args, power=2)


def arneodo(**changes: object) -> System:
    """Arneodo's cubic jerk equation with order 0.975: chaos on two scrolls.

        D^α x = y
        D^α y = z
        D^α z = −b₁x − b₂y − b₃z + b₄x³

    From eq. (5.69) of Petráš, "Fractional-Order Nonlinear Systems" (2011). The order
    is ours: at the book's (0.97, 0.97, 0.96) the orbit is close to periodic. Orders
    0.97 and 0.98 end on cycles, and 0.99 diverges.

    Args:
        changes: New values for `b1` (−5.5), `b2` (3.5), `b3` (0.8), `b4` (−1), or for
            any argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at (−0.2, 0.5, 0.2).

    Example:
        The scrolls are centred on the equilibria (±√(b₁/b₄), 0, 0).

        ```pycon
        >>> system = fj.systems.arneodo(b1=-4)
        >>> print(system.f(0, jnp.array([2.0, 0.0, 0.0]), system.args))
        [0. 0. 0.]
        ```
    """
    args = {"b1": -5.5, "b2": 3.5, "b3": 0.8, "b4": -1.0}
    system = System(_arneodo, [-0.2, 0.5, 0.2], 0.975, args, names=_XYZ)
    return system.replace(**changes)


def _arneodo(t: Scalar, state: Triple, args: Args) -> Triple:
    return _jerk(state, args, power=3)


def _jerk(state: Triple, args: Args, power: int) -> Triple:
    x, y, z = state
    linear = args["b1"] * x + args["b2"] * y + args["b3"] * z
    return jnp.stack([y, z, args["b4"] * x**power - linear])
