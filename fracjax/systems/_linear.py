"""Linear equations, whose exact solutions are Mittag-Leffler functions E."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from .._equation.multi_term import multi_term
from .._equation.signal import Signal
from .._equation.system import System
from .._input.checks import read_count
from ._types import Args, Scalar

Profile = Float[Array, " points"]


def relaxation(**changes: object) -> System:
    """Relaxation from 1 with order 0.6: fast at first, then a power law.

        D^α y = −rate · y

    The solution is y0 E_α(−rate · t^α). See Mainardi and Gorenflo, "Time-Fractional
    Derivatives in Relaxation Processes: A Tutorial Survey".

    Args:
        changes: A new value for `rate` (1), or for any argument of `System`.

    Returns:
        The system, whose state y is one number that starts at 1.

    Example:
        At order 1/2 the solution is exp(t) erfc(√t), which is 0.4276 at t = 1.

        ```pycon
        >>> solution = fj.solve(fj.systems.relaxation(order=0.5), t1=1, dt=0.001)
        >>> round(float(solution.ys[-1]), 4)
        0.4276
        ```
    """
    return System(_relaxation, 1.0, 0.6, {"rate": 1.0}, names=("y",)).replace(**changes)


def _relaxation(t: Scalar, y: Scalar, args: Args) -> Scalar:
    return -args["rate"] * y


def diffusion(*, points: int = 50, **changes: object) -> System:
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
        points: The number of interior points.
        changes: A new value for `diffusivity` (1), or for any argument of `System`.

    Returns:
        The system, whose state (u1, u2, …) holds u at the interior points.

    Example:
        With three points h is 1/4, and a spike spreads at the rate 1/h² = 16.

        ```pycon
        >>> system = fj.systems.diffusion(points=3)
        >>> system.names
        ('u1', 'u2', 'u3')
        >>> print(system.f(0, jnp.array([0.0, 1.0, 0.0]), system.args))
        [ 16. -32.  16.]
        ```
    """
    points = read_count("points", points)
    nodes = np.arange(1, points + 1)
    return System(
        _diffusion,
        y0=np.sin(np.pi * nodes / (points + 1)),
        order=0.8,
        args={"diffusivity": 1.0},
        names=[f"u{node}" for node in nodes],
    ).replace(**changes)


def _diffusion(t: Scalar, u: Profile, args: Args) -> Profile:
    with_ends = jnp.pad(u, 1)
    return args["diffusivity"] * (len(u) + 1) ** 2 * jnp.diff(with_ends, 2)


def bagley_torvik(**changes: object) -> System:
    """A plate on a spring in a fluid, struck from rest: a damped swing.

        y″ + 0.5 D^1.5 y + 0.5 y = force(t)

    The equation of Bagley and Torvik, "On the Appearance of the Fractional Derivative
    in the Behavior of Real Materials" (1984). The force is 8 until t = 1, and then 0.

    Args:
        changes: New values for `force`, which is a number or a function of time, for
            `"coefficients[k]"` and `"order[k]"` of the three terms, or for any argument
            of `System`.

    Returns:
        The multi-term system, which starts with y = y′ = 0.

    Example:
        The force is a `Signal`, which can be read at any time.

        ```pycon
        >>> system = fj.systems.bagley_torvik()
        >>> print(system.args["force"](0.5), system.args["force"](1.5))
        8.0 0.0
        ```
    """
    args = {"force": Signal([0, 1], [8, 0], method="hold")}
    system = multi_term(_force, [2, 1.5, 0], [1, 0.5, 0.5], [0, 0], args)
    return system.replace(**changes)


def _force(t: Scalar, y: Scalar, args: Args) -> Scalar:
    force = args["force"]
    return force(t) if callable(force) else force
