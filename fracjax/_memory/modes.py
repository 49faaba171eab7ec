"""The fading memory: the field's whole past, held in a few dozen decaying modes.

The weights of the order are applied as samples are written. Reading and decaying then
use constant matrices that every order shares, and the gradient needs no stored modes.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Inexact, Int

from .._arrays import leading, rows
from .basis import exponential_basis, kernel_weights
from .blocks import BLOCK, sliding
from .rules import AbstractRule

Modes = Inexact[Array, "..."]

_TOLERANCE = {"float32": 1e-6, "float64": 1e-10}

# Up to this many components, one matrix-vector product each beats a matrix product on
# the CPU: XLA compiles them into the loop, where the latter is a library call.
_NARROW = 20


class Memory:
    """Sums Σ weight(lag) · f(t − lag · dt) for each of a solver's rules.

    Attributes:
        newest: the weights of lag 0, which multiply the sample still to be found.
        taps: the weights within a block, laid out for `push`.
    """

    def __init__(
        self,
        rules: Sequence[AbstractRule],
        order: Float[Array, "*#state"],
        dt: Float[Array, ""],
        horizon: int,
        size: int,
    ):
        basis = exponential_basis(horizon, _TOLERANCE[order.dtype.name])
        scale = dt**order
        kernel = scale[..., None] * kernel_weights(basis, order)
        shares = [
            [basis.transfer * rule.profile(basis.fine_rates) for rule in rules],
            [basis.transfer * rule.first_sample(basis.fine_rates) for rule in rules],
        ]
        weights, first = _contract(np.array(shares), kernel, -1)

        self._narrow = size <= _NARROW and jax.default_backend() == "cpu"
        self._axis = -1 if self._narrow else 0
        self._weights = jnp.moveaxis(weights, 1, self._axis)
        self._first = jnp.moveaxis(first, 1, self._axis)
        exponents = -np.outer(np.arange(BLOCK + 1), basis.rates)
        self._powers = np.exp(exponents[:BLOCK])
        # Z + Z·expm1(−s) keeps the slow decays that e^(−s)·Z rounds away in float32.
        self._decays = np.expm1(exponents)

        nearest = jnp.stack([scale[None] * r.nearest(order) for r in rules], axis=1)
        later = _contract(self._powers[:-1], weights, 1)
        self.newest = nearest[0]
        self.taps = sliding(jnp.concatenate([nearest[1:], later]))

    def start(self, f0: Inexact[Array, "*state"]) -> Modes:
        """The modes at t0, which hold only the correction to the first sample."""
        return self._first * jnp.expand_dims(f0[None], self._axis)

    def read(self, modes: Modes) -> Inexact[Array, "block rules *state"]:
        """What the samples before a block contribute to each of its steps."""
        if self._narrow:
            return jnp.moveaxis(_each_row(self._powers, modes), -1, 0)
        return _contract(self._powers, modes, 0)

    def write(
        self,
        modes: Modes,
        samples: Inexact[Array, "block *state"],
        count: Int[Array, ""] | None,
    ) -> Modes:
        """Take in the first `count` samples of a block, or all of them."""
        decay = jnp.asarray(self._decays[BLOCK])
        if count is not None:
            decay = rows(jnp.asarray(self._decays), count, 1)[0]
            samples = rows(sliding(samples), count, BLOCK)
        decay = jnp.moveaxis(leading(decay, modes.ndim), 0, self._axis)
        weigh = jax.checkpoint(self._weigh, prevent_cse=False)
        return modes + (modes * decay + weigh(self._weights, samples))

    def _weigh(self, weights: Array, samples: Inexact[Array, "block *state"]) -> Modes:
        aged = self._powers[::-1].T
        if self._narrow:
            return weights * _each_row(aged, jnp.moveaxis(samples, 0, -1))[None]
        return weights * _contract(aged, samples, 0)[:, None]


def _contract(matrix: np.ndarray, x: Array, axis: int) -> Array:
    # Full precision, or a GPU would multiply float32 as TF32.
    constant = jnp.asarray(matrix, x.dtype)
    return jnp.tensordot(constant, x, (-1, axis), precision=lax.Precision.HIGHEST)


def _each_row(
    matrix: Float[np.ndarray, "p q"], x: Inexact[Array, "*rows q"]
) -> Inexact[Array, "*rows p"]:
    # Row times matrix vectorises, but only at the default precision, which is full on
    # the CPU. Matrix times column would be one long chain of additions.
    transposed = jnp.asarray(matrix.T.copy(), x.dtype)
    products = lax.map(lambda row: row @ transposed, x.reshape(-1, x.shape[-1]))
    return products.reshape(*x.shape[:-1], -1)
