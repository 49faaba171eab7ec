"""Models of one neuron, and a network of them."""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from .._equation.reset import Reset
from .._equation.system import System
from .._input.arrays import as_real
from ._types import Args, Pair, Scalar, Triple

Vector = Float[Array, " neurons"]

_FEW_NEURONS = 8


def fitzhugh_nagumo(**changes: object) -> System:
    """A neuron with orders (0.7, 0.8): large swings with small ripples between them.

        D^q₁ v = v − v³/3 − w + I
        D^q₂ w = r (v + c − dw)

    From eq. (8) of Brandibur and Kaslik, "Stability of Two-component Incommensurate
    Fractional-order Systems and Applications to the Investigation of a FitzHugh-Nagumo
    Neuronal Model" (2018). The current puts the equilibrium at (0.8, 1.875), which is
    stable below a common order of 0.574.

    Args:
        changes: New values for `I` (1.24567), `r` (0.08), `c` (0.7), `d` (0.8), or for
            any argument of `System`.

    Returns:
        The system, whose state (v, w) starts at (0.7, 1.775).

    Example:
        At the origin the vector field is (I, rc).

        ```pycon
        >>> system = fj.systems.fitzhugh_nagumo(I=2)
        >>> print(system.f(0, jnp.array([0.0, 0.0]), system.args))
        [2.    0.056]
        ```
    """
    args = {"I": 1.24567, "r": 0.08, "c": 0.7, "d": 0.8}
    system = System(_fitzhugh_nagumo, [0.7, 1.775], [0.7, 0.8], args, names=("v", "w"))
    return system.replace(**changes)


def _fitzhugh_nagumo(t: Scalar, state: Pair, args: Args) -> Pair:
    v, w = state
    recovery = args["r"] * (v + args["c"] - args["d"] * w)
    return jnp.stack([v - v**3 / 3 - w + args["I"], recovery])


def hindmarsh_rose(**changes: object) -> System:
    """A neuron with slow adaptation z and order 0.8: bursts of spikes.

        D^α x = y − ax³ + bx² − z + I
        D^α y = c − dx² − y
        D^α z = ε (s (x − x₀) − z)

    From eq. (4.1) of Kaslik, "Analysis of Two- and Three-Dimensional Fractional-Order
    Hindmarsh-Rose Type Neuronal Models" (2017). The neuron starts in the state in
    which it rests without a current, at x = x₀.

    Args:
        changes: New values for `I` (3.25), `a` (1), `b` (3), `c` (1), `d` (5),
            `epsilon` (0.005), `s` (4), `x0` (−1.618), or for any argument of `System`.

    Returns:
        The system, whose state (x, y, z) starts at about (−1.618, −12.09, 0).

    Example:
        Without a current, the neuron starts at an equilibrium.

        ```pycon
        >>> system = fj.systems.hindmarsh_rose(I=0)
        >>> np.allclose(system.f(0, system.y0, system.args), 0)
        True
        ```
    """
    rest = -(1 + math.sqrt(5)) / 2
    spiking = {"I": 3.25, "a": 1.0, "b": 3.0, "c": 1.0, "d": 5.0}
    return System(
        _hindmarsh_rose,
        y0=[rest, spiking["c"] - spiking["d"] * rest**2, 0.0],
        order=0.8,
        args=spiking | {"epsilon": 0.005, "s": 4.0, "x0": rest},
        names=("x", "y", "z"),
    ).replace(**changes)


def _hindmarsh_rose(t: Scalar, state: Triple, args: Args) -> Triple:
    x, y, z = state
    return jnp.stack(
        [
            y - args["a"] * x**3 + args["b"] * x**2 - z + args["I"],
            args["c"] - args["d"] * x**2 - y,
            args["epsilon"] * (args["s"] * (x - args["x0"]) - z),
        ]
    )


def izhikevich(**changes: object) -> System:
    """A spiking neuron with order 0.9, whose spikes come ever further apart.

        D^α v = 0.04v² + 5v + 140 − u + I
        D^α u = a (bv − u)
        as v reaches 30:  v ← c,  u ← u + d

    The regular spiking cell of Izhikevich, "Simple Model of Spiking Neurons" (2003), in
    mV and ms. The order is ours, and a reset keeps the memory.

    Args:
        changes: New values for `I` (10), `a` (0.02), `b` (0.2), `c` (−65), `d` (8), or
            for any argument of `System`.

    Returns:
        The system, whose state (v, u) starts at (−65, −13).

    Example:
        Without a current, the neuron rests at −70 mV.

        ```pycon
        >>> system = fj.systems.izhikevich(I=0)
        >>> np.allclose(system.f(0, jnp.array([-70.0, -14.0]), system.args), 0)
        True
        ```
    """
    return System(
        _izhikevich,
        y0=[-65.0, -13.0],
        order=0.9,
        args={"I": 10.0, "a": 0.02, "b": 0.2, "c": -65.0, "d": 8.0},
        reset=Reset(_after_spike, when=_past_peak),
        names=("v", "u"),
    ).replace(**changes)


def _izhikevich(t: Scalar, state: Pair, args: Args) -> Pair:
    v, u = state
    current = 0.04 * v**2 + 5 * v + 140 - u + args["I"]
    return jnp.stack([current, args["a"] * (args["b"] * v - u)])


def _past_peak(t: Scalar, state: Pair, args: Args) -> Scalar:
    return state[0] - 30


def _after_spike(t: Scalar, state: Pair, args: Args) -> Pair:
    return jnp.stack([args["c"], state[1] + args["d"]])


def hopfield(
    *, B: ArrayLike | None = None, C: ArrayLike | None = None, **changes: object
) -> System:
    """A Hopfield network with delay 1 and order 0.9.

        D^α x = −a x + B tanh x(t) + C tanh x(t − τ) + I

    From eq. (12) of "Nonlinear Dynamics and Chaos in Fractional-Order Hopfield Neural
    Networks with Delay". The default is its first network, B = [[2, −0.1], [−5, 2]]
    and C = [[−1.5, −0.1], [−0.2, −1.5]]; `hopfield(b22=3, c22=-2.5)` is its second.
    The start and history run evenly from 0.4 for the first neuron to 0.6 for the last.

    Args:
        B: The instantaneous weights, a square matrix whose size sets the number of
            neurons.
        C: The delayed weights, a matrix of the same size.
        changes: New values for the rates `a` (1) and the inputs `I` (0), as one number
            or one for each neuron; for `b22`, `c22` or any other weight, as in
            `"B[0,1]"`; or for any argument of `System`.

    Returns:
        The system, whose state is (x1, x2, …).

    Example:
        Weights can be changed one by one, or given whole for another number of neurons.

        ```pycon
        >>> fj.systems.hopfield(b22=3).args["B"].tolist()
        [[2.0, -0.1], [-5.0, 3.0]]
        >>> fj.systems.hopfield(B=np.eye(3), C=-np.eye(3)).names
        ('x1', 'x2', 'x3')
        ```
    """
    B = as_real("B", [[2.0, -0.1], [-5.0, 2.0]] if B is None else B)
    C = as_real("C", [[-1.5, -0.1], [-0.2, -1.5]] if C is None else C)
    neurons = len(B) if B.ndim else 1
    return System(
        _network,
        y0=np.linspace(0.4, 0.6, neurons),
        order=0.9,
        args={"a": 1.0, "B": B, "C": C, "I": 0.0},
        delay=1.0,
        names=[f"x{i + 1}" for i in range(neurons)],
        aliases={"b22": "B[1,1]", "c22": "C[1,1]"} if neurons > 1 else None,
    ).replace(**changes)


def _network(t: Scalar, x: Vector, lag: Vector, args: Args) -> Vector:
    B, C = args["B"], args["C"]
    if not B.shape == C.shape == 2 * x.shape:
        raise ValueError(
            f"B has shape {B.shape} and C has shape {C.shape}, but y0 has shape "
            f"{x.shape}. Give hopfield() square B and C with one row per neuron."
        )
    if lag.shape != x.shape:
        raise ValueError("The network has one delay. Give delay as a single number.")
    return -args["a"] * x + _synaptic_input(B, x) + _synaptic_input(C, lag) + args["I"]


def _synaptic_input(weights: Float[Array, "neurons neurons"], x: Vector) -> Vector:
    activity = jnp.tanh(x)
    if len(x) > _FEW_NEURONS:
        return weights @ activity
    # Written out, a small product fuses with the step, in a sweep too.
    return jnp.asarray(sum(weights[:, j] * activity[j] for j in range(len(x))))
