"""Delay lines: recent states in a ring, read by linear interpolation."""

import abc
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, Int

from .._input.states import Lagged, Node, State, Time, leading
from .._jax.rows import rows, set_rows, take_rows
from .blocks import BLOCK, push, sliding
from .grid import Grid

Ring = Inexact[Array, "slots *state"]
Lags = Float[Array, "delays *#state"]


class AbstractDelayLine(abc.ABC):
    """Gives y(t − τ). Within a block, what it has gathered so far is `pending`.

    The ring treats the past as the constant `y0`; a history is added as a departure
    from that. Local node n sits in slot (n − 1) mod slots.
    """

    def __init__(
        self,
        delays_at: Callable[[Array, State], Lags],
        history: Callable[[Array], Lagged] | None,
        y0: State,
        grid: Grid,
        padding: int,
    ):
        self._delays_at, self._history = delays_at, history
        self._y0, self._grid = y0, grid
        self._slots = BLOCK * -(-(grid.reach + padding + BLOCK) // BLOCK)

    @abc.abstractmethod
    def open(self, ring: Ring, start: Node) -> tuple[Ring, Array]:
        """The ring for `close`, and what is pending in the block from `start`."""

    @abc.abstractmethod
    def take(self, pending: Array, y: State, start: Node, index: Node) -> Array:
        """Take in the state that step `index` of the block starts from."""

    @abc.abstractmethod
    def lagged(self, pending: Array, y: State, start: Node, index: Node) -> Lagged:
        """The delayed states, if step `index` of the block ends at `y`."""

    @abc.abstractmethod
    def close(self, ring: Ring, pending: Array, start: Node, ys: Array) -> Ring:
        """The ring with the states `ys` of the block."""

    def initial(self, y: State) -> Lagged:
        """The delayed states at t0, where the state is `y`."""
        delays = self._delays_at(self._grid.origin, y)
        past = self._y0[None]
        if self._history is not None:
            past = self._history(self._grid.origin - delays)
        return jnp.where(delays > 0, past, y[None])

    def load(self, recent: Inexact[Array, "reach *state"]) -> Ring:
        """Make a ring from the states up to the start of the run, oldest first."""
        spare = jnp.zeros_like(recent, shape=(self._slots, *recent.shape[1:]))
        return spare.at[-len(recent) :].set(recent)

    def unload(self, ring: Ring) -> Inexact[Array, "reach *state"]:
        """The inverse of `load`, at the end of the run."""
        return jnp.roll(ring, -self._grid.steps, axis=0)[-self._grid.reach :]

    def _gather(self, ring: Ring, nodes: Int[Array, "count delays *#state"]) -> Array:
        # Gathered from the ring as it is, so that XLA updates its cotangent in place.
        slots = ((nodes - 1) % self._slots).reshape(-1, *nodes.shape[2:])
        states = jnp.take_along_axis(ring, slots, 0, mode="promise_in_bounds")
        return states.reshape(*nodes.shape[:2], *ring.shape[1:])

    def _departure(self, lag: Lags, node: Node) -> Lagged:
        """How far the delayed states at `node` are from what the ring gives."""
        assert self._history is not None
        before = lag - (self._grid.first + node)
        # Just short of t0, for a history that jumps or is vertical exactly there.
        origin, dt = self._grid.origin, self._grid.dt
        edge = origin - jnp.finfo(before.dtype).eps * jnp.maximum(abs(origin), dt)
        at_t0 = self._history(edge + jnp.zeros_like(before))
        past = self._history(edge - jnp.maximum(before, 0) * dt)
        # A history that jumps to y0 is ramped over the step that holds the jump, so
        # that the solution moves continuously with the delay.
        return past - at_t0 + jnp.clip(before + 0.5, 0, 1) * (at_t0 - self._y0[None])


class ConstantDelayLine(AbstractDelayLine):
    """A delayed state is a convolution with three taps around the nearest whole lag.

    It therefore goes through the same blocks as the memory, and a delay shorter than a
    step is just a tap at lag 0.
    """

    def __init__(
        self,
        delays_at: Callable[[Time, State], Lags],
        history: Callable[[Array], Lagged] | None,
        y0: State,
        grid: Grid,
        padding: int,
    ):
        super().__init__(delays_at, history, y0, grid, padding)
        self._lag = grid.in_steps(self._delays_at(grid.origin, self._y0))
        # Lags beyond the horizon are cut short: either way the ring gives y0.
        lag = jnp.minimum(self._lag, grid.reach - 1)
        self._centre = jnp.maximum(jnp.round(lag), 1).astype(jnp.int32)
        # On the grid `maximum` halves both slopes, which makes ∂/∂τ a central
        # difference. At τ = 0 the centre is a step away, so the slope is one-sided.
        older = jnp.maximum(lag - self._centre, 0)
        newer = jnp.maximum(self._centre - lag, 0)
        self._shares = (older, 1 - older - newer, newer)

        lags = leading(jnp.arange(BLOCK + 1), lag.ndim + 1) - self._centre[None]
        taps = sum(s[None] * (lags == 1 - k) for k, s in enumerate(self._shares))
        taps = jnp.asarray(taps)
        self._newest, self._taps = taps[0], sliding(taps[1:])

    def open(self, ring: Ring, start: Node) -> tuple[Ring, Inexact[Array, "block ..."]]:
        offsets = leading(jnp.arange(BLOCK + 2), self._centre.ndim + 1)
        offsets = offsets - self._centre[None]
        ring, window = self._window(ring, start + offsets)
        total = _interpolate(self._shares, jnp.where(offsets < 0, window, 0))
        if self._history is not None:
            nodes = start + 1 + jnp.arange(BLOCK)
            total += jax.vmap(self._departure, (None, 0))(self._lag, nodes)
        return ring, total

    def _window(self, ring: Ring, nodes: Array) -> tuple[Ring, Array]:
        if math.prod(nodes.shape[2:]) > 1:  # Each member has delays of its own.
            return ring, self._gather(ring, nodes)
        ring, states = take_rows(ring, ((nodes - 1) % self._slots).ravel())
        return ring, states.reshape(*nodes.shape[:2], *ring.shape[1:])

    def take(self, pending: Array, y: State, start: Node, index: Node) -> Array:
        return push(pending, self._taps, y[None], index)

    def lagged(self, pending: Array, y: State, start: Node, index: Node) -> Lagged:
        return rows(pending, index, 1)[0] + self._newest * y[None]

    def close(self, ring: Ring, pending: Array, start: Node, ys: Array) -> Ring:
        return set_rows(ring, start % self._slots, ys)


class VaryingDelayLine(AbstractDelayLine):
    """Lags that depend on time or state: the ring is written and read every step."""

    def open(self, ring: Ring, start: Node) -> tuple[Ring, Ring]:
        return ring, ring

    def take(self, pending: Ring, y: State, start: Node, index: Node) -> Ring:
        return set_rows(pending, (start + index - 1) % self._slots, y[None])

    def lagged(self, pending: Ring, y: State, start: Node, index: Node) -> Lagged:
        grid, node = self._grid, start + index + 1
        lag = self._delays_at(grid.time(node), y) / grid.dt
        within = jnp.minimum(lag, grid.reach - 1)
        whole = jnp.clip(jnp.floor(within).astype(jnp.int32), 0, grid.reach - 2)
        newer, older = self._gather(pending, node - jnp.stack([whole, whole + 1]))
        newer = jnp.where(whole == 0, y[None], newer)
        lagged = newer + (within - whole) * (older - newer)
        return lagged if self._history is None else lagged + self._departure(lag, node)

    def close(self, ring: Ring, pending: Ring, start: Node, ys: Array) -> Ring:
        return set_rows(pending, start % self._slots + BLOCK - 1, ys[-1:])


@functools.partial(jax.checkpoint, prevent_cse=False)
def _interpolate(shares: tuple[Array, ...], window: Array) -> Array:
    older, centre, newer = (share[None] for share in shares)
    return older * window[:-2] + centre * window[1:-1] + newer * window[2:]
