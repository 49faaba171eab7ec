"""The term that holds a run near the data: D^order y = f + K · (data − observe(y))."""

import functools
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from .._equation.curve import Curve
from .._equation.signal import Signal
from .._equation.system import System
from .._input.functions import Function
from .._input.states import Lagged, State, Time, unflatten
from .._output.results import RESULTS
from .._simulate.problem import Batch, Faults
from .experiments import channels_of

Channels = Float[Array, " channels"]


class Nudge(NamedTuple):
    """The data that a run is nudged toward, and how hard.

    Attributes:
        target: the data, as a function of time.
        used: 1 for each channel that nudges, and 0 for the others.
        gains: K for each component of the state.
    """

    target: Curve
    used: Channels
    gains: Float[Array, " #size"]

    def force(
        self, observe: Function | None, system: System, t: Time, y: State
    ) -> State:
        """Return the term for one member."""

        def channels(y: State) -> Channels:
            return channels_of(observe, t, unflatten(system.y0, y), system.args)

        miss = self.used * (self.target(t) - channels(y))
        if observe is None and not jnp.iscomplexobj(y):
            return self.gains * miss
        # For each channel, the least change of the state that would close its gap.
        slopes = jax.jacrev(channels)(y).conj()
        steepness = (slopes * slopes.conj()).real.sum(1)
        shares = miss / jnp.where(steepness > 0, steepness, jnp.inf)
        return self.gains * (shares[:, None] * slopes).sum(0)


class NudgedBatch(Batch):
    """Members whose field has the term added.

    It cannot go into the user's f, which in a multi-term equation drives only one row.
    """

    def nudged(self, nudge: Nudge, observe: Function | None) -> Self:
        self._nudge, self._observe = nudge, observe
        return self

    def field(self, t: Time, y: State, lagged: Lagged | None) -> State:
        force = functools.partial(self._nudge.force, self._observe)
        return super().field(t, y, lagged) + self.per_member(force, None, -1)(t, y)

    def signals(self) -> list[Signal]:
        return [*super().signals(), self._nudge.target.cubics]

    def faults(self, t: Time, y: State) -> Faults:
        # Noise nudges a run across a boundary that the system itself only approaches.
        faults = super().faults(t, y)
        faults.pop(RESULTS.left_region, None)
        return faults
