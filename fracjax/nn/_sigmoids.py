"""The fractional sigmoids, as functions and as modules whose order can be learned.

Both follow "A Novel Approach to Modeling Incommensurate Fractional Order Systems Using
Fractional Neural Networks".
"""

import functools
from collections.abc import Callable
from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import lax
from jax.scipy.special import gamma
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.special import zeta

from .._calculus.polynomials import horner
from .._input.arrays import as_real
from .._input.checks import Holds, Numeric, guard
from .._jax.platform import full_precision
from ._bounded import Bounded

Reading = Literal["odd", "even"]
Values = Float[Array, "*shape"]
Order = Float[Array, "*#shape"]

_HIGHEST = 0.999  # At order 1 the odd RLFσ has a pole, and the other sigmoid a jump.
_SATURATED = 1000.0  # e^(−x) is zero from here on, in any precision.
# Where the quadrature hands over to the series, and the length of each.
_FAR, _NODES, _TERMS = 18.0, 28, 16


def rlf_sigmoid(
    x: npt.ArrayLike, alpha: npt.ArrayLike, *, reading: Reading = "odd"
) -> Values:
    """The fractional sigmoid RLFσ, 1 / (1 + e^(−x) [(1 − α) − α P(x)]), elementwise.

    The paper's P = x^(1−α) is undefined below 0. Both readings are the ordinary sigmoid
    at α = 0. The slope of P is infinite at x = 0, and is taken as zero there.

    Args:
        x: any real numbers.
        alpha: the order, in [0, 1), or an array of orders that broadcasts with `x`.
        reading: `"odd"` is P = sign(x) |x|^(1−α), the printed formula for x ≥ 0.
            `"even"` is P = −|x|^(1−α), which also takes α = 1 and is the sigmoid there.

    Returns:
        The values, in the shape to which `x` and `alpha` broadcast.

    Example:
        At x = 0 the value is 1 / (2 − α), and at x = 1 it is 1 / (1 + (1 − 2α) / e).

        ```pycon
        >>> [round(y, 4) for y in fj.nn.rlf_sigmoid([0, 1], 0.5).tolist()]
        [0.6667, 1.0]

        ```
    """
    _check_reading(reading)
    holds = _up_to_one if reading == "even" else _below_one
    return _evaluate(_RLF[reading], x, _read_order(alpha, holds))


def proportional_caputo_sigmoid(x: npt.ArrayLike, alpha: npt.ArrayLike) -> Values:
    """The proportional Caputo derivative of the sigmoid σ, elementwise, to 1e-7.

        sign(x) |x|^(1−α) / Γ(1−α) · ∫₀¹ (1−u)^(−α) [(1−α) σ(xu) + α σ′(xu)] du

    This is a reconstruction: the paper compares with the function but does not define
    it. Its slope is infinite at x = 0 unless α = 0, and is taken as zero there. It is
    constant where |x| is within a factor of 2,048 of the largest float.

    Args:
        x: any real numbers.
        alpha: the order, in [0, 1), or an array of orders that broadcasts with `x`.

    Returns:
        The values, in the shape to which `x` and `alpha` broadcast.

    Example:
        At order 0 it is the integral of σ from 0 to x, which is log((1 + eˣ) / 2).

        ```pycon
        >>> round(float(fj.nn.proportional_caputo_sigmoid(np.log(3), 0)), 4)
        0.6931

        ```
    """
    return _evaluate(_proportional_caputo, x, _read_order(alpha, _below_one))


class RLFSigmoid(eqx.Module):
    """`rlf_sigmoid` at an order that the module holds.

    Args:
        alpha: one order or one for each neuron, in [0, 0.999], or in [0, 1] for the
            even reading. It stays in that range whatever the optimiser does.
        reading: as for `rlf_sigmoid`.
        learn_order: whether `train` changes the order.

    Example:
        ```pycon
        >>> activation = fj.nn.RLFSigmoid(0.5, learn_order=True)
        >>> [round(y, 4) for y in activation([0, 1]).tolist()]
        [0.6667, 1.0]

        ```
    """

    bounded: Bounded
    reading: Reading = eqx.field(static=True)

    def __init__(
        self,
        alpha: npt.ArrayLike = 0.3,
        *,
        reading: Reading = "odd",
        learn_order: bool = False,
    ):
        _check_reading(reading)
        highest = 1.0 if reading == "even" else _HIGHEST
        self.bounded = Bounded("alpha", alpha, 0.0, highest, learn_order)
        self.reading = reading

    @property
    def alpha(self) -> Float[Array, "*neurons"]:
        """The order, or that of each neuron."""
        return self.bounded.value

    def __call__(self, x: npt.ArrayLike, *, key: PRNGKeyArray | None = None) -> Values:
        """Apply the sigmoid to each element.

        Args:
            x: any real numbers.
            key: unused. `equinox.nn.Sequential` passes one to every layer.

        Returns:
            An array with the shape of `x`.
        """
        return _evaluate(_RLF[self.reading], x, self.alpha)


class ProportionalCaputoSigmoid(eqx.Module):
    """`proportional_caputo_sigmoid` at an order that the module holds.

    Args:
        alpha: one order or one for each neuron, in [0, 0.999]. It stays in that range
            whatever the optimiser does.
        learn_order: whether `train` changes the order.

    Example:
        ```pycon
        >>> activation = fj.nn.ProportionalCaputoSigmoid(0.0)
        >>> round(float(activation(np.log(3))), 4)
        0.6931

        ```
    """

    bounded: Bounded

    def __init__(self, alpha: npt.ArrayLike = 0.3, *, learn_order: bool = False):
        self.bounded = Bounded("alpha", alpha, 0.0, _HIGHEST, learn_order)

    @property
    def alpha(self) -> Float[Array, "*neurons"]:
        """The order, or that of each neuron."""
        return self.bounded.value

    def __call__(self, x: npt.ArrayLike, *, key: PRNGKeyArray | None = None) -> Values:
        """Apply the sigmoid to each element.

        Args:
            x: any real numbers.
            key: unused. `equinox.nn.Sequential` passes one to every layer.

        Returns:
            An array with the shape of `x`.
        """
        return _evaluate(_proportional_caputo, x, self.alpha)


def _evaluate(
    formula: Callable[[Values, Order], Values], x: npt.ArrayLike, alpha: Array
) -> Values:
    """Apply a formula at an order known to be in range. A float keeps its dtype."""
    real = as_real("x", x)
    try:
        shape = np.broadcast_shapes(real.shape, alpha.shape)
    except ValueError as error:
        raise ValueError(
            f"alpha has shape {alpha.shape}, which does not broadcast with the shape "
            f"{real.shape} of x. Give one order, or one for each neuron."
        ) from error
    alpha = lax.broadcast_to_rank(alpha, len(shape))
    y = formula(jnp.broadcast_to(real, shape), alpha)
    if isinstance(x, jax.Array) and jnp.issubdtype(x.dtype, jnp.floating):
        return y.astype(x.dtype)
    return y


def _check_reading(reading: object) -> None:
    if reading not in ("odd", "even"):
        raise ValueError(f"reading must be 'odd' or 'even', but is {reading!r}.")


def _rlf(x: Values, alpha: Order, odd: bool) -> Values:
    x = jnp.clip(x, -_SATURATED, _SATURATED)
    negative = x < 0
    size = jnp.where(negative, -x, x)
    power, decay = alpha * _power(size, 1 - alpha), jnp.exp(-size)
    bracket = 1 - alpha + (jnp.where(negative, power, -power) if odd else power)
    # Below zero the fraction is extended by e^x, so that nothing overflows.
    below = jnp.where(negative, decay + bracket, 1 + decay * bracket)
    return jnp.where(negative, decay, 1) / below


_RLF = {
    "odd": jax.jit(functools.partial(_rlf, odd=True)),
    "even": jax.jit(functools.partial(_rlf, odd=False)),
}


@jax.jit
def _proportional_caputo(x: Values, alpha: Order) -> Values:
    # Any further out the slope in the order, about x log x, would overflow.
    size, sign = jnp.minimum(abs(x), jnp.finfo(x.dtype).max / 2048), jnp.sign(x)
    near = size < _FAR
    integral = jnp.where(
        near,
        _by_quadrature(jnp.where(near, x, 0), alpha),
        _by_series(1 / jnp.where(near, _FAR, size), sign, alpha),
    )
    # At order 0 the power is x itself, whose slope at zero is finite.
    power = jnp.where((x == 0) & (alpha == 0), x, sign * _power(size, 1 - alpha))
    return power * (integral / gamma(2 - alpha))


def _by_quadrature(x: Values, alpha: Order) -> Values:
    """(1 − α) times the integral, with the smooth factor in Legendre polynomials.

    The weight (1 − α)(1 − u)^(−α) has the Legendre moments (α)ₖ / (2 − α)ₖ.
    """
    nodes, projection = (jnp.asarray(part, x.dtype) for part in _legendre_rule())
    alpha = alpha[..., None]
    k = lax.broadcast_to_rank(jnp.arange(_NODES - 1.0), alpha.ndim)
    ratios = jnp.concatenate([jnp.ones_like(alpha), (alpha + k) / (2 - alpha + k)], -1)
    weights = jnp.dot(jnp.cumprod(ratios, -1), projection, precision=full_precision())
    s = jax.nn.sigmoid(x[..., None] * lax.broadcast_to_rank(nodes, alpha.ndim))
    return (weights * s * (1 - alpha * s)).sum(-1)  # σ′ = σ (1 − σ).


@functools.cache
def _legendre_rule() -> tuple[np.ndarray, np.ndarray]:
    """Gauss's nodes in [0, 1], and the matrix from values there to coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    values = np.polynomial.legendre.legvander(nodes, _NODES - 1).T
    return (nodes + 1) / 2, (np.arange(_NODES) + 0.5)[:, None] * values * weights


def _by_series(inverse: Values, sign: Values, alpha: Order) -> Values:
    """The same for large |x|, in powers of 1/|x|, by Watson's lemma.

    The moments of σ(−s) and σ′(s) over s > 0 are values of Dirichlet's η.
    """
    eta = [0.5, np.log(2)] + [
        (1 - 2 ** (1 - k)) * zeta(k) for k in range(2, _TERMS + 1)
    ]
    rising = [jnp.ones_like(alpha)]
    for k in range(_TERMS - 1):
        rising.append(rising[-1] * (alpha + k))
    slope, step = (
        horner([r * float(e) for r, e in zip(rising, values, strict=True)], inverse)
        for values in (eta[:-1], eta[1:])
    )
    tail = inverse * (alpha * slope - (1 - alpha) * sign * step)
    return (1 - alpha) * ((sign > 0) + tail)


def _power(size: Values, exponent: Order) -> Values:
    """`size ** exponent`, with no slope so near zero that its square could overflow."""
    limits = jnp.finfo(size.dtype)
    size = jnp.where(size < limits.eps**2, lax.stop_gradient(size), size)
    zero = size < limits.tiny
    power = jnp.exp(exponent * jnp.log(jnp.where(zero, 1, size)))
    return jnp.where(zero, exponent == 0, power)


def _read_order(alpha: npt.ArrayLike, holds: Holds) -> Array:
    alpha = as_real("alpha", alpha)
    return guard(alpha, holds, _bad_order, alpha)


def _below_one(alpha: Numeric) -> Numeric:
    return (alpha >= 0) & (alpha < 1)


def _up_to_one(alpha: Numeric) -> Numeric:
    return (alpha >= 0) & (alpha <= 1)


def _bad_order(alpha: float) -> Exception:
    return ValueError(
        f"alpha must lie in [0, 1), but is {alpha:g}. Give an order in that range. "
        "Only rlf_sigmoid's reading='even' also takes 1."
    )
