"""The Hopfield network with a delay."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._equation.system import System
from .._input.arrays import as_real
from ._types import Scalar

Vector = Float[Array, " neurons"]

_FEW_NEURONS = 8


def hopfield(*, B: Any = None, C: Any = None, **changes: Any) -> System:
    """A Hopfield network with delay 1 and order 0.9.

        D^α x = −a x + B tanh x(t) + C tanh x(t − τ) + I

    From eq. (12) of "Nonlinear Dynamics and Chaos in Fractional-Order Hopfield Neural
    Networks with Delay". The default is its first network, B = [[2, −0.1], [−5, 2]]
    and C = [[−1.5, −0.1], [−0.2, −1.5]]; `hopfield(b22=3, c22=-2.5)` is its second.

    Args:
        B: instantaneous weights, whose size sets the number of neurons.
        C: delayed weights, of the same size.
        changes: the rates `a` (1) and inputs `I` (0), as one number or one per neuron;
            `b22`, `c22` or any other weight, as in `"B[0,1]"`; or any field. The start
            and history run evenly from 0.4 for the first neuron to 0.6 for the last.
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


def _network(t: Scalar, x: Vector, lag: Vector, args: dict[str, Any]) -> Vector:
    B, C = args["B"], args["C"]
    if not B.shape == C.shape == 2 * x.shape:
        raise ValueError(
            f"B has shape {B.shape} and C has shape {C.shape}, but y0 has shape "
            f"{x.shape}. Give hopfield() square B and C with one row per neuron."
        )
    if lag.shape != x.shape:
        raise ValueError("The network has one delay. Give delay as a single number.")
    return -args["a"] * x + _drive(B, x) + _drive(C, lag) + args["I"]


def _drive(weights: Float[Array, "neurons neurons"], x: Vector) -> Vector:
    activity = jnp.tanh(x)
    if len(x) > _FEW_NEURONS:
        return weights @ activity
    # Written out, a small product fuses with the step, in a sweep too.
    return jnp.asarray(sum(weights[:, j] * activity[j] for j in range(len(x))))
