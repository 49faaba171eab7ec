"""Memories for orders that change with time.

The modes hold the past without weights, and each step weighs them by its own order.
An order may cross 1 at any step, so there are two sets: one for each side.
"""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Inexact, Int, PyTree

from .._input.states import Node, State, leading
from .base import AbstractMemory, Known, Newest, grid_basis
from .basis import split_order
from .grid import Grid
from .rules import AbstractRule, Profiles, RectangleRule, closed_forms
from .weighing import KEEPS_SUMS, Kernel, kernel_of, weighed

Samples = Inexact[Array, "2 rules *state"]
Modes = Inexact[Array, "2 rules *state modes"]
Sum = tuple[Modes, Modes | None]  # With what rounding has lost of it.
Recent = tuple[Array, ...]  # What a memory needs of the last step.
Stored = tuple[Sum, Samples, Recent]


class _Inputs(NamedTuple):
    """What one step takes from its order. `number` counts the steps from t0."""

    live: Bool[Array, ""]
    number: Int[Array, ""]
    above: Bool[Array, "*#state"]
    scale: Float[Array, "*#state"]
    kernel: Kernel
    nearest: tuple[Newest, ...]


class _VaryingMemory(AbstractMemory):
    """Stores modes, which give the lags from 3, and the samples still to enter them."""

    def __init__(
        self,
        rules: Sequence[AbstractRule],
        order_at: Callable[[Array], Float[Array, "*#state"]],
        dy0: State,
        grid: Grid,
    ):
        self._rules, self._order_at, self._dy0, self._grid = rules, order_at, dy0, grid
        self._basis = grid_basis(grid)
        rates, unused = self._basis.rates, jnp.zeros(())
        self._decay = np.expm1(-rates).reshape((1,) * (dy0.ndim + 2) + (-1,))
        self._profiles = self._aged([rule.profiles(rates, unused) for rule in rules])

    @abc.abstractmethod
    def _integration_order(self, order: Array) -> Array:
        """The order of the integral that the modes give."""

    @abc.abstractmethod
    def _step(
        self, modes: Modes, far: Known, recent: Recent, f: State, inputs: _Inputs
    ) -> tuple[Samples, Recent, Known, Newest]:
        """Add the near lags to the `far` ones, and give the samples of lag 2."""

    def member_axes(self, stored: Stored) -> PyTree[int]:
        modes, *samples = stored
        last = jax.tree.map(lambda _: -1, samples)
        return jax.tree.map(lambda _: -2, modes), *last

    def open(
        self, stored: Stored, nodes: Int[Array, " block"]
    ) -> tuple[Stored, _Inputs]:
        grid = self._grid
        # A loop, or XLA would compute q(t) again in every expression that uses it.
        order = lax.map(self._order_at, grid.time(nodes))
        integrated = self._integration_order(order)
        summed, fraction = split_order(integrated)
        forms = [closed_forms(rule, integrated, summed) for rule in self._rules]
        whole = (len(nodes), len(self._rules), *self._dy0.shape)
        return stored, _Inputs(
            live=nodes <= grid.steps,
            number=grid.first + nodes,
            above=split_order(order)[0],
            scale=jnp.exp(order * jnp.log(grid.dt)),
            kernel=kernel_of(self._basis, fraction[:, None], whole),
            nearest=tuple(jnp.stack(form, 1) for form in zip(*forms, strict=True)),
        )

    def take(
        self, pending: Stored, f: State, index: Int[Array, ""], inputs: _Inputs
    ) -> tuple[Stored, Known, Newest, None]:
        # Reverse mode would store arrays of the size of the modes at every step.
        take = jax.checkpoint(self._take, prevent_cse=False, policy=KEEPS_SUMS)
        return take(pending, f, inputs)

    def _take(
        self, pending: Stored, f: State, inputs: _Inputs
    ) -> tuple[Stored, Known, Newest, None]:
        (modes, lost), entering, recent = pending
        change = modes * self._decay + self._profiles * entering[..., None]
        change = jnp.where(inputs.live & (inputs.number > 2), change, 0)
        modes, lost = _add(modes, lost, change)
        far = weighed(self._basis, inputs.kernel, _side(modes, inputs.above))
        *new, known, newest = self._step(modes, far, recent, f, inputs)
        kept = jax.tree.map(
            lambda a, b: jnp.where(inputs.live, a, b), new, [entering, recent]
        )
        return ((modes, lost), kept[0], kept[1]), known, newest, None

    def close(
        self, stored: Stored, pending: Stored, taken: None, count: Node | None
    ) -> Stored:
        return pending

    def _aged(self, profiles: Sequence[Profiles]) -> Modes:
        """The rules' profiles, one step on, in the layout of the modes."""
        aged = np.swapaxes(profiles, 0, 1) * np.exp(-self._basis.rates)
        return jnp.asarray(aged.reshape(aged.shape[:2] + self._decay.shape[2:]))


class IntegralMemory(_VaryingMemory):
    """Sums y − y0 = I^α(t) f."""

    def start(self, f0: State) -> tuple[Sum, Samples, tuple[Samples, State]]:
        opening = [rule.opening_profiles(self._basis.rates) for rule in self._rules]
        # The modes begin with the correction for the second step.
        modes = self._aged(opening) * f0[None, None, ..., None]
        zeros = jnp.zeros_like(modes[..., 0])
        return _sum(modes), zeros, (zeros, f0)

    def _integration_order(self, order: Array) -> Array:
        return order

    def _step(
        self, modes: Modes, far: Known, recent: Recent, f: State, inputs: _Inputs
    ) -> tuple[Samples, Recent, Known, Newest]:
        (last, f0), opens, above = recent, inputs.number == 1, inputs.above
        shares = np.array([[1.0, rule.opening_share] for rule in self._rules]).T
        running = leading(jnp.array([False, True]), last.ndim)
        counted = jnp.where(opens, leading(jnp.asarray(shares), last.ndim), 1)
        samples = counted * f[None, None] + jnp.where(running, last, 0)
        newest, first, second, opening = inputs.nearest
        far = jnp.where(opens, opening * f0[None], far + second * _side(last, above))
        known = inputs.scale[None] * (first * _side(samples, above) + far)
        known += (above * inputs.number * self._grid.dt * self._dy0)[None]
        return last, (samples, f0), known, inputs.scale[None] * newest


class DerivativeMemory(_VaryingMemory):
    """Solves the L1 scheme, I^(1−α(t)) y′ = f with y′ constant over each step, for y.

    Above order 1 it is I^(2−α(t)) y″ = f, with the second differences of y.
    """

    def __init__(self, order_at: Callable[[Array], Array], dy0: State, grid: Grid):
        super().__init__((RectangleRule(),), order_at, dy0, grid)
        self._profiles = self._profiles[:1]

    def start(self, f0: State) -> tuple[Sum, Samples, tuple[State, ...]]:
        zeros = jnp.zeros_like(f0, shape=(2, 1, *f0.shape))
        return _sum(self._profiles * zeros[..., None]), zeros, (jnp.zeros_like(f0),) * 3

    def _integration_order(self, order: Array) -> Array:
        return 1 + split_order(order)[0] - order

    def _step(
        self, modes: Modes, far: Known, recent: Recent, f: State, inputs: _Inputs
    ) -> tuple[Samples, Recent, Known, Newest]:
        before, drift, gain = recent
        # The last increment is rebuilt from f: a difference of states loses digits.
        increment = drift + gain * f
        samples = jnp.stack([increment, increment - before])[:, None]
        _, first, second, _ = inputs.nearest
        past = (far + second * _side(samples, inputs.above)) / first
        before = jnp.where(inputs.number == 1, self._grid.dt * self._dy0, increment)
        drift, newest = inputs.above * before - past[0], inputs.scale[None] / first
        # The mode that does not decay is the sum of the earlier increments.
        known = modes[0, ..., 0] + (increment + drift)[None]
        return samples, (before, drift, newest[0] + jnp.zeros_like(f)), known, newest


def _sum(modes: Modes) -> Sum:
    single = jnp.finfo(modes.dtype).bits == 32
    return modes, jnp.zeros_like(modes) if single else None


def _add(modes: Modes, lost: Modes | None, change: Modes) -> Sum:
    """Kahan's summation in float32, which would round a fine step's change away."""
    if lost is None:
        return modes + change, None
    total = modes + (change + lost)
    return total, (change + lost) - (total - modes)


def _side(pair: Array, above: Bool[Array, "*#state"]) -> Array:
    return jnp.where(leading(above[None], pair.ndim - 1), pair[1], pair[0])
