"""The modes over steps of any length, with the field a polynomial on each.

Time is in units of the whole span. Above order 1 the modes take the running integral
of the field, as they take its running sum on a grid.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._jax.platform import full_precision
from .basis import Basis, kernel_weights, split_order
from .gamma import inverse_factorial
from .legendre import (
    INTEGRATE,
    NODES,
    STAGES,
    TO_COEFFICIENTS,
    decayed_integrals,
    integration_matrix,
)

Stages = Float[Array, "nodes size"]
Length = Float[Array, ""]

# From a field's values to its coefficients, and to those of its integral.
_DRIVES = np.stack([np.eye(STAGES + 1, STAGES), INTEGRATE]) @ TO_COEFFICIENTS


class Past(NamedTuple):
    """The weighted modes, and the integral of the field."""

    modes: Float[Array, "size modes"]
    integral: Float[Array, " size"]


class ContinuousMemory(NamedTuple):
    """I^order f at the nodes of a step, as `known + weigh(f)`."""

    rates: Float[Array, " modes"]
    order: Float[Array, " #size"]
    above: Bool[Array, " #size"]
    weights: Float[Array, "#size modes"]
    matrix: Float[Array, "nodes nodes #size"]
    of_constant: Float[Array, "nodes #size"]

    def start(self, size: int) -> Past:
        return Past(jnp.zeros((size, len(self.rates))), jnp.zeros(size))

    def known(self, past: Past, h: Length) -> Stages:
        """What the field before the step contributes."""
        decays = jnp.exp(-NODES[:, None] * (h * self.rates)[None])
        held = h ** (self.order - self.above) * past.integral
        return _product(decays, past.modes.T) + self.of_constant * held[None]

    def local(self, h: Length) -> Float[Array, "nodes nodes #size"]:
        """The weights of the field within the step."""
        return self.matrix * (h**self.order)[None, None]

    def advance(self, past: Past, h: Length, f: Stages) -> Past:
        """Take in the step."""
        plain, risen = _product(_DRIVES[0], f), h * _product(_DRIVES[1], f)
        held = np.eye(STAGES + 1, 1) * past.integral[None]
        drive = jnp.where(self.above[None], risen + held, plain)
        z = h * self.rates
        added = h * self.weights * _product(drive.T, decayed_integrals(z))
        modes = past.modes + (past.modes * jnp.expm1(-z)[None] + added)
        return Past(modes, past.integral + h * plain[0])


def continuous_memory(basis: Basis, order: Float[Array, " #size"]) -> ContinuousMemory:
    above, fraction = split_order(order)
    of_constant = NODES[:, None] ** fraction[None] * inverse_factorial(fraction)[None]
    return ContinuousMemory(
        rates=jnp.asarray(basis.rates),
        order=order,
        above=above,
        weights=kernel_weights(basis, fraction),
        matrix=integration_matrix(order),
        of_constant=above[None] * of_constant,
    )


def _product(a: Array | np.ndarray, b: Array) -> Array:
    return jnp.matmul(a, b, precision=full_precision())
