"""The delay line: recent states in a ring, read by linear interpolation.

A delayed state is a convolution of the states with three taps around the nearest whole
number of steps. It therefore goes through the same blocks as the memory, and a delay
shorter than a step is just a tap at lag 0.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Inexact, Int

from .._arrays import Lagged, leading, set_rows
from .._grid import Grid
from .blocks import BLOCK, sliding

Ring = Inexact[Array, "slots *state"]


class DelayLine:
    """Gives y(t − τ) for constant delays τ.

    The ring treats the past as the constant `y0`; a history is added as a departure
    from that. Local node n sits in slot (n − 1) mod slots.

    Attributes:
        newest: the share of each delayed state that the state being found supplies.
        taps: the shares within a block, laid out for `push`.
    """

    def __init__(
        self,
        delays: Float[Array, "delays *#state"],
        history: Callable[[Array], Lagged] | None,
        y0: Inexact[Array, "*state"],
        grid: Grid,
        padding: int,
    ):
        self._delays, self._history, self._y0, self._grid = delays, history, y0, grid
        self._slots = BLOCK * -(-(grid.reach + padding + BLOCK) // BLOCK)
        self._lag = _snap(delays / grid.dt)
        # Delays beyond the horizon are cut short: either way the ring gives y0.
        lag = jnp.minimum(self._lag, grid.reach - 1)
        self._centre = jnp.maximum(jnp.round(lag), 1).astype(jnp.int32)
        # On the grid `maximum` halves both slopes, which makes ∂/∂τ a central
        # difference. At τ = 0 the centre is a step away, so the slope is one-sided.
        older = jnp.maximum(lag - self._centre, 0)
        newer = jnp.maximum(self._centre - lag, 0)
        self._shares = (older, 1 - older - newer, newer)

        lags = leading(jnp.arange(BLOCK + 1), delays.ndim + 1) - self._centre[None]
        taps = sum(s[None] * (lags == 1 - k) for k, s in enumerate(self._shares))
        taps = jnp.asarray(taps)
        self.newest, self.taps = taps[0], sliding(taps[1:])

    def initial(self) -> Lagged:
        """The delayed states at t0."""
        at_rest = jnp.broadcast_to(self._y0, self._delays.shape[:1] + self._y0.shape)
        if self._history is None:
            return at_rest
        past = self._history(self._grid.origin - self._delays)
        return jnp.where(self._delays > 0, past, at_rest)

    def load(self, recent: Inexact[Array, "reach *state"]) -> Ring:
        """Make a ring from the states up to the start of the run, oldest first."""
        spare = jnp.zeros_like(recent, shape=(self._slots, *recent.shape[1:]))
        return spare.at[-len(recent) :].set(recent)

    def unload(self, ring: Ring) -> Inexact[Array, "reach *state"]:
        """The inverse of `load`, at the end of the run."""
        return jnp.roll(ring, -self._grid.steps, axis=0)[-self._grid.reach :]

    def read(
        self, ring: Ring, start: Int[Array, ""]
    ) -> Inexact[Array, "block delays *state"]:
        """What the nodes before `start`, and the history, contribute to a block."""
        offsets = leading(jnp.arange(BLOCK + 2), self._centre.ndim + 1)
        offsets = offsets - self._centre[None]
        slots = (start + offsets - 1) % self._slots
        # Gathered from the ring as it is, so that XLA updates its cotangent in place.
        slots = slots.reshape(-1, *slots.shape[2:])
        window = jnp.take_along_axis(ring, slots, 0, mode="promise_in_bounds")
        window = window.reshape(BLOCK + 2, -1, *ring.shape[1:])
        total = _interpolate(self._shares, jnp.where(offsets < 0, window, 0))
        if self._history is None:
            return total
        nodes = self._grid.first + start + 1 + jnp.arange(BLOCK)
        return total + jax.vmap(self._departure)(nodes)

    def write(
        self, ring: Ring, start: Int[Array, ""], ys: Inexact[Array, "block *state"]
    ) -> Ring:
        """Store the states of the block that began at node `start`."""
        return set_rows(ring, start % self._slots, ys)

    def _departure(self, node: Int[Array, ""]) -> Lagged:
        """How far the delayed states at `node` are from what the ring gives."""
        assert self._history is not None
        before = self._lag - node
        # Just short of t0, for a history that jumps or is vertical exactly there.
        origin, dt = self._grid.origin, self._grid.dt
        edge = origin - jnp.finfo(before.dtype).eps * jnp.maximum(abs(origin), dt)
        at_t0 = self._history(edge + jnp.zeros_like(before))
        past = self._history(edge - jnp.maximum(before, 0) * dt)
        # A history that jumps to y0 is ramped over the step that holds the jump, so
        # that the solution moves continuously with the delay.
        return past - at_t0 + jnp.clip(before + 0.5, 0, 1) * (at_t0 - self._y0[None])


@functools.partial(jax.checkpoint, prevent_cse=False)
def _interpolate(shares: tuple[Array, ...], window: Array) -> Array:
    older, centre, newer = (share[None] for share in shares)
    return older * window[:-2] + centre * window[1:-1] + newer * window[2:]


def _snap(lag: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Put lags that miss the grid only by rounding on it, keeping their derivative."""
    miss = lax.stop_gradient(lag - jnp.round(lag))
    return lag - jnp.where(abs(miss) <= 4 * jnp.finfo(lag.dtype).eps * lag, miss, 0)
