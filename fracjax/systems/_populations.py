"""Populations of animals, patients and blood cells."""

from typing import Any

import jax.numpy as jnp

from .._equation.system import System
from ._types import Args, Pair, Scalar, Triple


def lotka_volterra(**changes: Any) -> System:
    """Prey x and predators y with order 0.95: a spiral into coexistence.

        D^α x = x (a − rx − by)
        D^α y = y (dx − c)

    From eq. (5.82) of Petráš, "Fractional-Order Nonlinear Systems" (2011); the
    values are ours. Without crowding (r = 0) the orbits are closed at order 1, and any
    lower order damps them towards (c/d, a/b).

    Args:
        changes: `a` (1), `b` (0.5), `c` (0.75), `d` (0.25), `r` (0), or any field.
    """
    args = {"a": 1.0, "b": 0.5, "c": 0.75, "d": 0.25, "r": 0.0}
    system = System(_predation, [2.0, 1.0], 0.95, args, names=("prey", "predators"))
    return system.replace(**changes)


def sir(**changes: Any) -> System:
    """Susceptible, infected and recovered shares with order 0.9: one epidemic wave.

        D^α S = −βSI
        D^α I = βSI − γI
        D^α R = γI

    From Kermack and McKendrick, "Contributions to the Mathematical Theory of
    Epidemics" (1927); the order and values are ours. S + I + R is conserved only if
    the three orders are equal. Below order 1 the infection fades as a power of time,
    and S rises again after the wave, although no term returns anyone to it.

    Args:
        changes: `beta` (0.4), `gamma` (0.1), or any field. For a `y0` that counts
            people, divide `beta` by their total.
    """
    args = {"beta": 0.4, "gamma": 0.1}
    system = System(_epidemic, [0.99, 0.01, 0.0], 0.9, args, names=("S", "I", "R"))
    return system.replace(**changes)


def mackey_glass(**changes: Any) -> System:
    """The production of blood cells, with delay 17 and order 0.995: chaos.

        D^α x = β x(t − τ) / (1 + |x(t − τ)|ⁿ) − γx

    From Mackey and Glass, "Oscillation and Chaos in Physiological Control Systems"
    (1977). The order is ours: at this delay 0.98 already gives a cycle. The start and
    history are 1.2.

    Args:
        changes: `beta` (0.2), `gamma` (0.1), `n` (10), `delay`, or any field.
    """
    args = {"beta": 0.2, "gamma": 0.1, "n": 10.0}
    system = System(_blood, 1.2, 0.995, args, delay=17.0, names=("x",))
    return system.replace(**changes)


def _predation(t: Scalar, state: Pair, args: Args) -> Pair:
    prey, predators = state
    growth = args["a"] - args["r"] * prey - args["b"] * predators
    return jnp.stack([prey * growth, predators * (args["d"] * prey - args["c"])])


def _epidemic(t: Scalar, state: Triple, args: Args) -> Triple:
    susceptible, infected, _ = state
    infections = args["beta"] * susceptible * infected
    recoveries = args["gamma"] * infected
    return jnp.stack([-infections, infections - recoveries, recoveries])


def _blood(t: Scalar, x: Scalar, lag: Scalar, args: Args) -> Scalar:
    # A solver may try a negative state, whose power is NaN unless n is whole.
    production = args["beta"] * lag / (1 + jnp.abs(lag) ** args["n"])
    return production - args["gamma"] * x
