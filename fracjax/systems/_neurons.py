"""Models of one neuron."""

import math
from typing import Any

import jax.numpy as jnp

from .._equation.reset import Reset
from .._equation.system import System
from ._types import Args, Pair, Scalar, Triple


def fitzhugh_nagumo(**changes: Any) -> System:
    """A neuron with orders (0.7, 0.8): large swings with small ripples between them.

        D^q₁ v = v − v³/3 − w + I
        D^q₂ w = r (v + c − dw)

    From eq. (8) of Brandibur and Kaslik, "Stability of Two-component Incommensurate
    Fractional-order Systems and Applications to the Investigation of a FitzHugh-Nagumo
    Neuronal Model" (2018). The current puts the equilibrium at (0.8, 1.875), which is
    stable below a common order of 0.574.

    Args:
        changes: `I` (1.24567), `r` (0.08), `c` (0.7), `d` (0.8), or any field.
    """
    args = {"I": 1.24567, "r": 0.08, "c": 0.7, "d": 0.8}
    system = System(_membrane, [0.7, 1.775], [0.7, 0.8], args, names=("v", "w"))
    return system.replace(**changes)


def hindmarsh_rose(**changes: Any) -> System:
    """A neuron with slow adaptation z and order 0.8: bursts of spikes.

        D^α x = y − ax³ + bx² − z + I
        D^α y = c − dx² − y
        D^α z = ε (s (x − x₀) − z)

    From eq. (4.1) of Kaslik, "Analysis of Two- and Three-Dimensional Fractional-Order
    Hindmarsh-Rose Type Neuronal Models" (2017). The neuron starts in the state in
    which it rests without a current, at x = x₀.

    Args:
        changes: `I` (3.25), `a` (1), `b` (3), `c` (1), `d` (5), `epsilon` (0.005),
            `s` (4), `x0` (−1.618), or any field.
    """
    rest = -(1 + math.sqrt(5)) / 2
    spiking = {"I": 3.25, "a": 1.0, "b": 3.0, "c": 1.0, "d": 5.0}
    return System(
        _burster,
        y0=[rest, spiking["c"] - spiking["d"] * rest**2, 0.0],
        order=0.8,
        args=spiking | {"epsilon": 0.005, "s": 4.0, "x0": rest},
        names=("x", "y", "z"),
    ).replace(**changes)


def izhikevich(**changes: Any) -> System:
    """A spiking neuron with order 0.9, whose spikes come ever further apart.

        D^α v = 0.04v² + 5v + 140 − u + I
        D^α u = a (bv − u)
        as v reaches 30:  v ← c,  u ← u + d

    The regular spiking cell of Izhikevich, "Simple Model of Spiking Neurons" (2003), in
    mV and ms. The order is ours, and a reset keeps the memory.

    Args:
        changes: `I` (10), `a` (0.02), `b` (0.2), `c` (−65), `d` (8), or any field.
    """
    return System(
        _spiker,
        y0=[-65.0, -13.0],
        order=0.9,
        args={"I": 10.0, "a": 0.02, "b": 0.2, "c": -65.0, "d": 8.0},
        reset=Reset(_after_spike, when=_past_peak),
        names=("v", "u"),
    ).replace(**changes)


def _spiker(t: Scalar, state: Pair, args: Args) -> Pair:
    v, u = state
    current = 0.04 * v**2 + 5 * v + 140 - u + args["I"]
    return jnp.stack([current, args["a"] * (args["b"] * v - u)])


def _past_peak(t: Scalar, state: Pair, args: Args) -> Scalar:
    return state[0] - 30


def _after_spike(t: Scalar, state: Pair, args: Args) -> Pair:
    return jnp.stack([args["c"], state[1] + args["d"]])


def _membrane(t: Scalar, state: Pair, args: Args) -> Pair:
    v, w = state
    recovery = args["r"] * (v + args["c"] - args["d"] * w)
    return jnp.stack([v - v**3 / 3 - w + args["I"], recovery])


def _burster(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            y - args["a"] * x**3 + args["b"] * x**2 - z + args["I"],
            args["c"] - args["d"] * x**2 - y,
            args["epsilon"] * (args["s"] * (x - args["x0"]) - z),
        ]
    )
