"""Linear equations, whose exact solutions are Mittag-Leffler functions E."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._equation.multi_term import multi_term
from .._equation.signal import Signal
from .._equation.system import System
from .._input.checks import read_count
from ._types import Args, Scalar

Profile = Float[Array, " points"]


def relaxation(**changes: Any) -> System:
    """Relaxation from 1 with order 0.6: fast at first, then a power law.

        D^α y = −rate · y

    The solution is y0 E_α(−rate · t^α). See Mainardi and Gorenflo, "Time-Fractional
    Derivatives in Relaxation Processes: A Tutorial Survey".

    Args:
        changes: `rate` (1), or any field.
    """
    return System(_decay, 1.0, 0.6, {"rate": 1.0}, names=("y",)).replace(**changes)


def diffusion(*, points: int = 50, **changes: Any) -> System:
    """Subdiffusion on [0, 1] with order 0.8: a stiff decay that keeps its shape.

        D^α u = diffusivity · ∂²u/∂x²,   u(0, t) = u(1, t) = 0,   u(x, 0) = sin πx

    The time-fractional case of Mainardi, Luchko and Pagnini, "The Fundamental Solution
    of the Space-Time Fractional Diffusion Equation" (2001); the interval and start are
    ours. The state is u at x = h, 2h, …, 1 − h, with h = 1/(points + 1), and ∂²u/∂x²
    is its second difference. That system's solution is E_α(−λt^α) sin πx, with
    λ = diffusivity · (2 sin(πh/2) / h)².

    The fastest rate is nearly 4 · diffusivity / h², so at the defaults `PECE` needs a
    step below 1.8e-5.

    Args:
        points: the number of interior points.
        changes: `diffusivity` (1), or any field.
    """
    points = read_count("points", points)
    nodes = np.arange(1, points + 1)
    return System(
        _spreading,
        y0=np.sin(np.pi * nodes / (points + 1)),
        order=0.8,
        args={"diffusivity": 1.0},
        names=[f"u{node}" for node in nodes],
    ).replace(**changes)


def bagley_torvik(**changes: Any) -> System:
    """A plate on a spring in a fluid, struck from rest: a damped swing.

        y″ + 0.5 D^1.5 y + 0.5 y = force(t)

    The equation of Bagley and Torvik, "On the Appearance of the Fractional Derivative
    in the Behavior of Real Materials" (1984). The force is 8 until t = 1, and then 0.

    Args:
        changes: `force` (a number or a function of time), `"coefficients[k]"` and
            `"order[k]"` of the three terms, or any field.
    """
    args = {"force": Signal([0, 1], [8, 0], method="hold")}
    return multi_term(_force, [2, 1.5, 0], [1, 0.5, 0.5], [0, 0], args).replace(
        **changes
    )


def _force(t: Scalar, y: Scalar, args: Args) -> Any:
    return args["force"](t) if callable(args["force"]) else args["force"]


def _decay(t: Scalar, y: Scalar, args: Args) -> Scalar:
    return -args["rate"] * y


def _spreading(t: Scalar, u: Profile, args: Args) -> Profile:
    with_ends = jnp.pad(u, 1)
    return args["diffusivity"] * (len(u) + 1) ** 2 * jnp.diff(with_ends, 2)
