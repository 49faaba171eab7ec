"""Populations of animals, patients and cells."""

import jax.numpy as jnp
from jaxtyping import Array, Bool
from numpy.typing import ArrayLike

from .._equation.orders import VariableOrder
from .._equation.system import System
from ._types import Args, Pair, Scalar, Triple


def lotka_volterra(**changes: object) -> System:
    """Prey x and predators y with order 0.95: a spiral into coexistence.

        D^α x = x (a − rx − by)
        D^α y = y (dx − c)

    From eq. (5.82) of Petráš, "Fractional-Order Nonlinear Systems" (2011); the
    values are ours. Without crowding (r = 0) the orbits are closed at order 1, and any
    lower order damps them towards (c/d, a/b).

    Args:
        changes: New values for `a` (1), `b` (0.5), `c` (0.75), `d` (0.25), `r` (0), or
            for any argument of `System`.

    Returns:
        The system, whose state (prey, predators) starts at (2, 1).

    Example:
        The two species coexist at (c/d, a/b).

        ```pycon
        >>> system = fj.systems.lotka_volterra(c=1)
        >>> print(system.f(0, jnp.array([4.0, 2.0]), system.args))
        [0. 0.]
        ```
    """
    args = {"a": 1.0, "b": 0.5, "c": 0.75, "d": 0.25, "r": 0.0}
    names = ("prey", "predators")
    system = System(_lotka_volterra, [2.0, 1.0], 0.95, args, names=names)
    return system.replace(**changes)


def _lotka_volterra(t: Scalar, state: Pair, args: Args) -> Pair:
    prey, predators = state
    growth = args["a"] - args["r"] * prey - args["b"] * predators
    return jnp.stack([prey * growth, predators * (args["d"] * prey - args["c"])])


def sir(**changes: object) -> System:
    """Susceptible, infected and recovered shares with order 0.9: one epidemic wave.

        D^α S = −βSI
        D^α I = βSI − γI
        D^α R = γI

    From Kermack and McKendrick, "Contributions to the Mathematical Theory of
    Epidemics" (1927); the order and values are ours. S + I + R is conserved only if
    the three orders are equal. Below order 1 the infection fades as a power of time,
    and S rises again after the wave, although no term returns anyone to it.

    Args:
        changes: New values for `beta` (0.4), `gamma` (0.1), or for any argument of
            `System`. For a `y0` that counts people, divide `beta` by their total.

    Returns:
        The system, whose state (S, I, R) starts at (0.99, 0.01, 0).

    Example:
        The share of the infected is stationary where S = γ/β.

        ```pycon
        >>> system = fj.systems.sir(beta=2, gamma=1)
        >>> print(system.f(0, jnp.array([0.5, 0.25, 0.25]), system.args))
        [-0.25  0.    0.25]
        ```
    """
    args = {"beta": 0.4, "gamma": 0.1}
    system = System(_sir, [0.99, 0.01, 0.0], 0.9, args, names=("S", "I", "R"))
    return system.replace(**changes)


def _sir(t: Scalar, state: Triple, args: Args) -> Triple:
    susceptible, infected, _ = state
    infections = args["beta"] * susceptible * infected
    recoveries = args["gamma"] * infected
    return jnp.stack([-infections, infections - recoveries, recoveries])


def mackey_glass(**changes: object) -> System:
    """The production of blood cells, with delay 17 and order 0.995: chaos.

        D^α x = β x(t − τ) / (1 + |x(t − τ)|ⁿ) − γx

    From Mackey and Glass, "Oscillation and Chaos in Physiological Control Systems"
    (1977). The order is ours: at this delay 0.98 already gives a cycle.

    Args:
        changes: New values for `beta` (0.2), `gamma` (0.1), `n` (10), or for any
            argument of `System`, such as `delay`.

    Returns:
        The system, whose state x is one number. Its start and history are 1.2.

    Example:
        The vector field also takes the delayed state. With β = 2γ, x = 1 is an
        equilibrium.

        ```pycon
        >>> system = fj.systems.mackey_glass(delay=30)
        >>> print(system.f(0, 1.0, 1.0, system.args))
        0.0
        ```
    """
    args = {"beta": 0.2, "gamma": 0.1, "n": 10.0}
    system = System(_mackey_glass, 1.2, 0.995, args, delay=17.0, names=("x",))
    return system.replace(**changes)


def _mackey_glass(t: Scalar, x: Scalar, lag: Scalar, args: Args) -> Scalar:
    # A solver may try a negative state, whose power is NaN unless n is whole.
    production = args["beta"] * lag / (1 + jnp.abs(lag) ** args["n"])
    return production - args["gamma"] * x


def cancer(*, uncertainty: ArrayLike | None = None, **changes: object) -> System:
    """Tumour, healthy and immune cells, with orders (0.97, 0.95, 0.97): a limit cycle.

        D^q₁ y₁ = y₁(1 − y₁) − k₁y₁y₂ − k₂y₁y₃
        D^q₂ y₂ = k₃y₂(1 − y₂) − k₄y₁y₂
        D^q₃ y₃ = k₅y₁y₃ / (k₆ + y₁) − k₇y₁y₃ − k₈y₃

    From eq. (1) and Table 1 of "Utilizing Fractional Artificial Neural Networks for
    Modeling Cancer Cell Behavior", which gives no start; ours is (0.1, 0.1, 0.1).
    The states are densities, so a run in which one turns negative has failed.

    Args:
        uncertainty: The amplitude d of the paper's uncertain orders q + d sin 10t,
            which are taken in derivative form. If it is given, `args` gains the entries
            `uncertainty` and `q`.
        changes: New values for `k1` to `k8` (1, 2.5, 0.6, 1.5, 4.5, 1, 0.2, 0.5), or
            for any argument of `System`.

    Returns:
        The system, whose state is (tumour, healthy, immune).

    Example:
        Healthy tissue alone is at rest. Uncertain orders add two named quantities.

        ```pycon
        >>> system = fj.systems.cancer(uncertainty=0.005)
        >>> np.allclose(system.f(0, jnp.array([0.0, 1.0, 0.0]), system.args), 0)
        True
        >>> print(system.args["q"], system.args["uncertainty"])
        [0.97 0.95 0.97] 0.005
        ```
    """
    rates = (1.0, 2.5, 0.6, 1.5, 4.5, 1.0, 0.2, 0.5)
    system = System(
        _populations,
        y0=[0.1, 0.1, 0.1],
        order=[0.97, 0.95, 0.97],
        args={f"k{i}": rate for i, rate in enumerate(rates, start=1)},
        region=_not_negative,
        names=("tumour", "healthy", "immune"),
    ).replace(**changes)
    if uncertainty is None:
        return system
    args = system.args | {"q": system.order, "uncertainty": uncertainty}
    return system.replace(order=VariableOrder(_uncertain_orders), args=args)


def _populations(t: Scalar, y: Triple, k: Args) -> Triple:
    tumour, healthy, immune = y
    recruitment = k["k5"] * tumour / (k["k6"] + tumour)
    return jnp.stack(
        [
            tumour * (1 - tumour - k["k1"] * healthy - k["k2"] * immune),
            healthy * (k["k3"] * (1 - healthy) - k["k4"] * tumour),
            immune * (recruitment - k["k7"] * tumour - k["k8"]),
        ]
    )


def _uncertain_orders(t: Scalar, args: Args) -> Triple:
    return args["q"] + args["uncertainty"] * jnp.sin(10 * t)


def _not_negative(t: Scalar, y: Triple, k: Args) -> Bool[Array, "3"]:
    return y >= 0
