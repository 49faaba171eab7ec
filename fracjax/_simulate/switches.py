"""Finding the times at which a field switches, so that no step passes over a pulse."""

import functools
from collections.abc import Callable, Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, DTypeLike, Float, Int, PyTree

from .._input.states import Time
from .._jax.decisions import NO_CAUSE, Decision, decisions_at
from .._jax.jaxprs import Jaxpr, trace
from .problem import Problem

Times = Float[Array, " times"]
Fingerprint = Callable[[Time], Int[Array, ""]]

_INTERVALS, _AT_ONCE, _MOST_SWITCHES = 2**16, 2**10, 2**10


def switch_times(problem: Problem, edges: Times, every_kind: bool = True) -> Times:
    """The first times at which the field switches, padded with the end of the run.

    Args:
        problem: one system. If its code does not switch on time, the result is empty.
        edges: the start, the switches that are known already, and the end.
        every_kind: whether kinks and the rows of a table count, or only comparisons.
    """
    traced = _trace(problem)

    def outcomes(t: Time) -> list[Array]:
        found = [one.outcomes for one in decisions_at(traced, t)]
        return [x for x in found if every_kind or x.dtype == bool]

    if not jax.eval_shape(outcomes, edges[0]):
        return jnp.zeros(0)
    return lax.stop_gradient(_changes(lambda t: _fingerprint(outcomes(t)), edges))


def with_shifts(problem: Problem, times: Times, size: Time) -> Times:
    """`times`, each with the derivatives of the switch that lies there, if one does.

    `size` is that of the run's times, which sets how exactly a switch is placed.
    """
    traced, blur = _trace(problem), 16 * jnp.finfo(times.dtype).eps * size

    def causes(t: Time) -> list[Decision]:
        return [one for one in decisions_at(traced, t) if one.rank != NO_CAUSE]

    if not len(times) or not jax.eval_shape(causes, size):
        return times
    return jax.vmap(functools.partial(_shifting, causes, blur))(times)


def longest_step(switches: Times, end: Time) -> Float[Array, ""]:
    """Infinity or, if there were too many switches to list, a step that sees the rest.

    The later ones are taken to be spaced as those listed are.
    """
    if not len(switches):
        return jnp.array(jnp.inf)
    times = jnp.sort(switches)
    gaps = jnp.where(times[1:] < end, jnp.diff(times), jnp.inf)
    short = jnp.sort(gaps)[_MOST_SWITCHES // 10]
    return jnp.where(switches[_MOST_SWITCHES - 1] < end, 2 * short, jnp.inf)


def _trace(problem: Problem) -> Jaxpr:
    return trace(problem.steady_field, jnp.zeros(()), problem.y0)


def _row(arrays: Iterable[Array | None], dtype: DTypeLike) -> Array:
    return jnp.concatenate(
        [jnp.ravel(x).astype(dtype) for x in arrays if x is not None]
    )


def _fingerprint(outcomes: list[Array]) -> Int[Array, ""]:
    """A number that changes whenever one of the outcomes does."""
    row = _row(outcomes, jnp.int32)
    weights = np.random.RandomState(0).randint(1, 2**31 - 1, len(row)).astype(np.int32)
    return jnp.sum(row * weights, dtype=jnp.int32)


def _changes(fingerprint: Fingerprint, edges: Times) -> Times:
    """The first and the last change in each even interval that has a new one."""
    start, end = edges[0], edges[-1]
    ts = jnp.linspace(start, end, _INTERVALS + 1)
    places = _changing_intervals(fingerprint, ts, known=edges[1:-1])
    low, high = ts[places], ts[jnp.minimum(places + 1, _INTERVALS)]
    bisect = jax.vmap(functools.partial(_bisect, fingerprint))
    (before, first), (_, last) = bisect(low, high), bisect(high, low)
    # `last` is the time just before its change, and so before `first` if they are one.
    apart = last - first > 8 * jnp.finfo(ts.dtype).eps * abs(last)
    found = jnp.where(before > start, first, end), jnp.where(apart, last, end)
    return jnp.concatenate(found)


def _changing_intervals(
    fingerprint: Fingerprint, ts: Times, known: Times
) -> Int[Array, " switches"]:
    """The first of them without a `known` switch, padded with the last of `ts`."""
    beside = (jnp.searchsorted(ts, known, side) - 1 for side in ("left", "right"))
    taken = jnp.clip(jnp.hstack([*beside]), 0, _INTERVALS - 1)
    is_open = jnp.ones(_INTERVALS, bool).at[taken].set(False)

    # A stretch at a time, or each member of a vmap would take megabytes.
    def add(stretch: int, listed: PyTree[Array]) -> PyTree[Array]:
        places, count = listed
        nodes = stretch * _AT_ONCE + jnp.arange(_AT_ONCE + 1)
        marks = jax.vmap(fingerprint)(ts[nodes])
        changed = (marks[1:] != marks[:-1]) & is_open[nodes[:-1]]
        slots = jnp.where(changed, count + jnp.cumsum(changed) - 1, _MOST_SWITCHES)
        return places.at[slots].set(nodes[:-1], mode="drop"), count + changed.sum()

    empty = jnp.full(_MOST_SWITCHES, _INTERVALS), 0
    return lax.fori_loop(0, _INTERVALS // _AT_ONCE, add, empty)[0]


def _bisect(fingerprint: Fingerprint, near: Time, far: Time) -> tuple[Time, Time]:
    """The last time from `near` toward `far` with its fingerprint, and the next."""
    mark = fingerprint(near)

    def halve(_: int, ends: tuple[Time, Time]) -> tuple[Time, Time]:
        middle = (ends[0] + ends[1]) / 2
        same = fingerprint(middle) == mark
        return jnp.where(same, middle, ends[0]), jnp.where(same, ends[1], middle)

    return lax.fori_loop(0, jnp.finfo(near.dtype).nmant, halve, (near, far))


def _shifting(
    causes: Callable[[Time], list[Decision]], blur: Time, given: Time
) -> Time:
    """`given`, as a root of the margin of the likeliest decision that changes there."""
    time = lax.stop_gradient(given)
    sides = zip(causes(time - blur), causes(time + blur), strict=True)
    ranks = _row((a.rank * (a.outcomes != b.outcomes) for a, b in sides), jnp.int32)

    def margin(t: Time) -> Array:
        return _row((one.margins for one in causes(t)), time.dtype)[ranks.argmax()]

    rate = lax.stop_gradient(jax.jacfwd(margin)(time))
    crosses = ranks.any() & (abs(rate) > 0)
    # Each chord step leaves the value and gets one more derivative right. Unlike
    # `custom_root` it lets JAX see that a parameter moves no switch.
    for _ in range(2):
        error = margin(time)
        time -= (error - lax.stop_gradient(error)) / jnp.where(crosses, rate, 1)
    return jnp.where(crosses, time, given)
