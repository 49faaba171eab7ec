"""The fading memory: the field's whole past, held in a few dozen decaying modes.

The weights of the order are applied as samples are written. Reading and decaying then
use constant matrices that every order shares, and the gradient needs no stored modes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, Int, PyTree

from .._input.states import Node, State, leading
from .._jax.platform import full_precision, on_cpu
from .._jax.products import each_row
from .._jax.rows import rows
from .base import AbstractMemory, Known, Newest, grid_basis
from .basis import kernel_weights, split_order
from .blocks import BLOCK, push, sliding
from .grid import Grid
from .rules import AbstractRule, Profiles, closed_forms

# Up to this many components, one matrix-vector product each beats a matrix product on
# the CPU: XLA compiles them into the loop, where the latter is a library call.
_NARROW = 20


# The sums for each step of a block, and the latest sample.
Pending = tuple[Inexact[Array, "block rules *state"], State]


class Stored(NamedTuple):
    """The modes, the latest sample, and a line in time that is added to the sums."""

    modes: Inexact[Array, "..."]
    sample: State
    line: Inexact[Array, "2 rules *state"] | None


class ConstantOrderMemory(AbstractMemory):
    """Sums Σ weight(lag) · f(t − lag · dt) for constant orders.

    Without `running` it saves the work of running sums, and no order may be above 1.
    """

    def __init__(
        self,
        rules: Sequence[AbstractRule],
        order: Float[Array, "*#state"],
        dy0: State | None,
        grid: Grid,
        size: int,
        running: bool,
    ):
        self._running = running
        self._above, fraction = split_order(order)
        self._grid, self._dy0 = grid, dy0
        self._omitted = leading(
            jnp.array([rule.opening_share - 1 for rule in rules]), order.ndim + 1
        )
        kernel = kernel_weights(grid_basis(grid), fraction)
        parts = [_rule_weights(rule, order, kernel, grid) for rule in rules]
        nearest, weights, opening = map(jnp.stack, zip(*parts, strict=True))

        self._narrow = size <= _NARROW and on_cpu()
        self._axis = -1 if self._narrow else 0
        self._weights = jnp.moveaxis(weights, -1, self._axis)
        self._opening = jnp.moveaxis(opening, -1, self._axis)
        # The last mode vanishes at once, and makes the weight of lag 2 exact.
        exponents = -np.outer(np.arange(BLOCK + 1), [*grid_basis(grid).rates, 1e3])
        self._powers = np.exp(exponents[:BLOCK])
        # Z + Z·expm1(−s) keeps the slow decays that e^(−s)·Z rounds away in float32.
        self._decays = np.expm1(exponents)
        self._nearest = nearest[:, 1]

        later = _contract(self._powers[:-1], weights, -1)
        self._newest = nearest[:, 0]
        self._taps = sliding(jnp.concatenate([nearest[None, :, 1], later]))

    def start(self, f0: State) -> Stored:
        modes = self._opening * jnp.expand_dims(f0[None], self._axis)
        if not self._running:
            return Stored(modes, jnp.zeros_like(f0), None)
        # Each rule leaves a share of f0 out of every running sum. The modes answer that
        # constant input with a level, less what decays; the mode of rate zero, with a
        # slope. So it need not be fed to them at every step.
        bias = self._omitted * (self._above * f0)[None]
        fed = jnp.moveaxis(
            self._weights * jnp.expand_dims(bias, self._axis), self._axis, 0
        )
        settled = fed * leading(jnp.append(0, -1 / self._decays[1, 1:]), fed.ndim)
        level = self._nearest * bias + settled.sum(0) - fed[0]
        slope = fed[0] / self._grid.dt
        if self._dy0 is not None:
            slope += (self._above * self._dy0)[None]
        modes -= jnp.moveaxis(settled, 0, self._axis)
        return Stored(modes, jnp.zeros_like(f0), jnp.stack([level, slope]))

    def member_axes(self, stored: Stored) -> PyTree[int]:
        axes: PyTree[int] = -2 if self._narrow else -1, -1, 0 if self._running else None
        return Stored(*axes)

    def open(self, stored: Stored, nodes: Int[Array, " block"]) -> tuple[Pending, None]:
        if self._narrow:
            sums = jnp.moveaxis(each_row(self._powers, stored.modes), -1, 0)
        else:
            sums = _contract(self._powers, stored.modes, 0)
        if stored.line is not None:
            elapsed = leading(self._grid.elapsed(nodes), sums.ndim)
            sums += stored.line[:1] + elapsed * stored.line[1:]
        return (sums, stored.sample), None

    def take(
        self, pending: Pending, f: State, index: Int[Array, ""], inputs: None
    ) -> tuple[Pending, Known, Newest, State]:
        sums, last = pending
        sample = f + jnp.where(self._above, last, 0) if self._running else f
        sums = push(sums, self._taps, sample[None], index)
        return (sums, sample), rows(sums, index, 1)[0], self._newest, sample

    def close(
        self,
        stored: Stored,
        pending: Pending,
        taken: Inexact[Array, "block *state"],
        count: Int[Array, ""] | None,
    ) -> Stored:
        last = taken[-1]
        if count is not None:
            taken = rows(sliding(taken), count, BLOCK)
            last = jnp.where(count > 0, taken[-1], stored.sample)
        aged = jax.checkpoint(self._aged, prevent_cse=False)
        modes = aged(stored.modes, self._weights, taken, count)
        return stored._replace(modes=modes, sample=last)

    def _aged(
        self, modes: Array, weights: Array, taken: Array, count: Node | None
    ) -> Array:
        decays = jnp.asarray(self._decays)
        decay = decays[BLOCK] if count is None else rows(decays, count, 1)[0]
        decay = jnp.moveaxis(leading(decay, modes.ndim), 0, self._axis)
        return modes + (modes * decay + self._weigh(weights, taken))

    def _weigh(self, weights: Array, taken: Inexact[Array, "block *state"]) -> Array:
        aged = self._powers[::-1].T
        if self._narrow:
            return weights * each_row(aged, jnp.moveaxis(taken, 0, -1))[None]
        return weights * _contract(aged, taken, 0)[:, None]


def _rule_weights(
    rule: AbstractRule, order: Float[Array, "*shape"], kernel: Array, grid: Grid
) -> tuple[Float[Array, "2 *shape"], Array, Array]:
    """Lags 0 and 1, and the modes' weights for a sample and for the one at t0."""
    basis, scale = grid_basis(grid), grid.dt**order
    above, fraction = split_order(order)
    newest, first, second, opening = closed_forms(rule, order, above)

    def on_modes(profiles: Profiles, total: Array) -> Array:
        below, differenced = (jnp.broadcast_to(p, kernel.shape) for p in profiles)
        weights = kernel * jnp.where(above[..., None], differenced, below)
        instant = total - weights.sum(-1)
        return scale[..., None] * jnp.concatenate([weights, instant[..., None]], -1)

    return (
        jnp.stack([scale * newest, scale * first]),
        on_modes(rule.profiles(basis.rates, fraction), second),
        on_modes(rule.opening_profiles(basis.rates), opening),
    )


def _contract(matrix: np.ndarray, x: Array, axis: int) -> Array:
    constant = jnp.asarray(matrix, x.dtype)
    return jnp.tensordot(constant, x, (-1, axis), precision=full_precision())
