"""The local maxima of a signal, found one block of samples at a time."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Inexact, Int, PyTree

from .._equation.system import System
from .._input.checks import read_count
from .._input.components import Component, component_index, component_names, is_complex
from .._input.states import State, flatten, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block, States
from .._simulate.problem import Problem
from ._base import AbstractMeasure
from ._record import DEFAULT_KEEP, Record, empty_record, truncation_note
from ._settings import check_transient, is_one_real, setting, skipped_steps
from ._views import Points, Printed, Variables

# An index, a name, or a real function of the state.
Observable = Component | Callable[[PyTree[Array]], Float[Array, ""]]
Samples = Float[Array, "block members"]
_PerMember = Float[Array, " members"]

# A turn smaller than this many roundings of the signal's size is noise.
_ROUNDINGS = 32


class Peaks(Printed):
    """What `Maxima` gives.

    Attributes:
        maxima: the latest ones, in order of time, padded with NaN.
        count: how many there were, which can be more than were kept.
        final: the signal at t1, where a run without maxima has come to rest.

    Example:
        In the second half of four periods, a sin t has two maxima unless a is 0.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> peaks = fj.bifurcation(wave, {"args": [0, 2]}, 8 * np.pi, 0.01).values
        >>> peaks.count.tolist(), peaks.truncated.tolist()
        ([0, 2], [False, False])

        ```
    """

    maxima: Float[Array, "*members keep"]
    count: Int[Array, "*members"]
    final: Float[Array, "*members"]

    @property
    def truncated(self) -> Bool[Array, "*members"]:
        """Which members had more maxima than were kept."""
        return self.count > self.maxima.shape[-1]


class Maxima(AbstractMeasure[Peaks]):
    """Local maxima, each refined by a parabola through three steps. Gives `Peaks`.

    A maximum counts once the signal has fallen from it by more than rounding.

    Args:
        component: an index, a name, or a real function of the state.
        transient: the time to skip after t0. Defaults to half the span.
        keep: how many maxima to keep for each member.

    Example:
        The maxima of y = a sin t are at a.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> tops = fj.measures.Maxima()
        >>> grid = fj.sweep(wave, {"args": [1, 2]}, 8 * np.pi, 0.01, measure=tops)
        >>> grid.values.maxima[:, :3].round(3).tolist()
        [[1.0, 1.0, nan], [2.0, 2.0, nan]]

        ```
    """

    component: Observable = setting(0)
    transient: float | None = setting(None)
    keep: int = setting(DEFAULT_KEEP)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid)
        read_count("keep", self.keep)
        signal = jax.eval_shape(
            lambda y0: _signal(self.component, system, flatten(y0)), system.y0
        )
        if not is_one_real(signal):
            raise ValueError(
                "Maxima need one real number per state, and this component is not. "
                "Give a function of the state, as in component=lambda y: abs(y[0])."
            )

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Peaks]:
        skipped = skipped_steps(self.transient, grid)

        def start(y: States) -> _Search:
            first = observed(self.component, problem.system, y[None])[0]
            return _begin_search(first, self.keep)

        def update(search: _Search, block: Block) -> _Search:
            samples = observed(self.component, problem.system, block.ys)
            return _search_on(search, samples, block.nodes - 1 >= skipped)

        def finish(search: _Search) -> Peaks:
            record = search.record
            return Peaks(record.in_order(), record.total, search.latest[-1])

        return Accumulator(start, update, finish)

    def variables(self, values: Peaks, system: System) -> Variables:
        names = "count", "final", "truncated"
        scalars = {name: ((), getattr(values, name)) for name in names}
        return {"maxima": (("peak",), np.asarray(values.maxima))} | scalars

    def view(
        self, values: Peaks, system: System, component: Component | None
    ) -> Points:
        name = "the signal"
        if not callable(self.component):
            names = component_names(system.names, system.y0)
            name = names[component_index(names, self.component)]
        rests = np.where(values.count == 0, values.final, np.nan)
        note = truncation_note(values.truncated, self.keep)
        return Points(f"maxima of {name}", np.asarray(values.maxima), note, rests)


def observed(
    component: Observable, system: System, ys: Inexact[Array, "block size members"]
) -> Samples:
    """The chosen component of a block of flat states."""
    return jax.vmap(jax.vmap(lambda y: _signal(component, system, y), -1))(ys)


def _signal(component: Observable, system: System, y: State) -> Float[Array, ""]:
    state = unflatten(system.y0, y)
    if callable(component):
        return component(state)
    index = component_index(component_names(system.names, state), component)
    return y[index] if is_complex(state)[index] else y[index].real


class _Trend(NamedTuple):
    """The signal since its last confirmed turn.

    Attributes:
        rising: whether that turn was upward.
        extreme: the highest or lowest sample since.
        candidate: the refined top since, or NaN if it is not to be counted.
    """

    rising: Bool[Array, " members"]
    extreme: _PerMember
    candidate: _PerMember


class _Search(NamedTuple):
    """The search for maxima so far.

    Attributes:
        latest: the last two samples.
        size: the largest magnitude seen.
    """

    latest: Float[Array, "2 members"]
    size: _PerMember
    trend: _Trend
    record: Record


def _begin_search(first: _PerMember, keep: int) -> _Search:
    """Start from the first sample, with room for `keep` maxima."""
    trend = _Trend(jnp.zeros(len(first), bool), first, first * jnp.nan)
    return _Search(jnp.stack([first] * 2), abs(first), trend, empty_record(first, keep))


def _search_on(
    search: _Search, samples: Samples, counted: Bool[Array, " block"]
) -> _Search:
    """Take in samples. `counted[i]` says if a top just before sample i is wanted."""
    x = jnp.concatenate([search.latest, samples])
    size = jnp.maximum(search.size, abs(samples[-1]))
    noise = _ROUNDINGS * jnp.finfo(x.dtype).eps * size
    tops = jnp.where(counted[:, None], _vertex(x[:-2], x[1:-1], x[2:]), jnp.nan)

    def follow(
        trend: _Trend, inputs: tuple[_PerMember, _PerMember, _PerMember]
    ) -> tuple[_Trend, _PerMember]:
        (rising, extreme, candidate), (here, after, top) = trend, inputs
        beyond = jnp.where(rising, here > extreme, here < extreme)
        extreme = jnp.where(beyond, here, extreme)
        candidate = jnp.where(beyond, top, candidate)
        turns = jnp.where(rising, extreme - after, after - extreme) > noise
        found = jnp.where(rising & turns, candidate, jnp.nan)
        return _Trend(rising ^ turns, extreme, candidate), found

    trend, found = lax.scan(follow, search.trend, (x[1:-1], x[2:], tops))
    return _Search(x[-2:], size, trend, search.record.add(~jnp.isnan(found), found))


def _vertex(left: Samples, middle: Samples, right: Samples) -> Samples:
    """The top of the parabola through three even samples, if the middle is highest."""
    rise, fall = middle - left, middle - right
    lift = (rise - fall) * ((rise - fall) / (8 * (rise + fall)))
    return middle + jnp.where((rise > 0) & (fall >= 0), lift, 0)
