"""Measurements as a function of time: cubic pieces, which a `Signal` looks up."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from .._input.checks import Numeric
from .._input.states import Time
from .signal import Signal, held

Times = Float[Array, " samples"]
Rows = Int[Array, " samples"]
Table = Float[Array, "samples measured"]
Reading = Float[Array, " measured"]
_Ends = tuple[Numeric, Numeric]


class _Cubic(NamedTuple):
    """Hermite's cubic from one sample to the next, or an array of such.

    Attributes:
        begin, span: the time of the first sample, and from it to the second.
        value, rise: the first sample, and the second less the first.
        leaving, arriving: by how much the tangent at each end outclimbs the chord.
    """

    begin: Numeric
    span: Numeric
    value: Numeric
    rise: Numeric
    leaving: Numeric
    arriving: Numeric

    def __call__(self, t: Time) -> Array:
        s = jnp.clip((t - self.begin) / self.span, 0, 1)
        bend = (1 - s) * self.leaving - s * self.arriving
        return jnp.add(self.value, s * (self.rise + (1 - s) * bend))


class Curve(eqx.Module):
    """Samples joined by cubics, with the slope at each taken from its two neighbours.

    Straight lines would cut every bend, and a fit would take that for the model's.
    Each column is joined as if its NaN samples were not there.

    Attributes:
        cubics: from each time until the next, the `_Cubic` of every column.
        start, end: the times between which each column may be read.
    """

    cubics: Signal
    start: Reading
    end: Reading

    def __call__(self, t: Time) -> Reading:
        return _Cubic(*self.cubics(t))(t)

    @property
    def first(self) -> Reading:
        """The first sample of each column."""
        return jnp.asarray(_Cubic(*self.cubics.values[0]).value)

    def covers(self, t: Time) -> Bool[Array, " measured"]:
        """Which columns may be read at this time."""
        return (self.start <= t) & (t <= self.end)


@jax.jit
def curve_through(ts: Times, ys: Table, withheld: Time | float = 0.0) -> Curve:
    """The curve, which may not be read over the last `withheld` of the times."""
    # XLA would take minutes to fold the sort of a long record that `jit` closed over.
    ts, ys = lax.optimization_barrier((ts, ys))
    rank = jnp.argsort(ts)
    ts, ys = ts[rank], ys[rank]
    cubics = jnp.stack(jax.vmap(_cubics, (None, 1), 1)(ts, ys), 1)
    times = jnp.where(jnp.isnan(ys), jnp.nan, ts[:, None])
    start = jnp.where(jnp.isnan(ys[0]), jnp.nanmin(times, 0), -jnp.inf)
    end = jnp.minimum(jnp.nanmax(times, 0), ts[-1] - withheld)
    return Curve(held(ts, cubics), start, end)


def curve_through_grid(
    ts: Float[np.ndarray, " samples"], ys: Float[np.ndarray, "samples measured"]
) -> Curve:
    """The curve through even samples without gaps, for which nothing is compiled."""
    slopes = np.gradient(ys, ts[1] - ts[0], axis=0, edge_order=2)
    parts = np.broadcast_to(ts[:, None], ys.shape), ys, slopes
    cubics = _joining(*((x[:-1], x[1:]) for x in parts))
    always = np.full(ys.shape[1], np.inf)
    arrays = jax.device_put((ts[:-1], np.stack(cubics, 1), -always, always))
    return Curve(held(*arrays[:2]), *arrays[2:])


def _cubics(ts: Times, column: Float[Array, " samples"]) -> _Cubic:
    """For each row, the cubic from the last sample up to it to the first after it."""
    seen = ~jnp.isnan(column)
    values, (last, coming) = jnp.where(seen, column, 0), _nearest(seen)
    before, after = jnp.append(last[0], last[:-1]), jnp.append(coming[1:], coming[-1])
    slopes = (values[after] - values[before]) / _nonzero(ts[after] - ts[before])
    return _joining(*((x[last], x[after]) for x in (ts, values, slopes)))


def _joining(ts: _Ends, values: _Ends, slopes: _Ends) -> _Cubic:
    """The cubics that have these values and slopes at their two ends."""
    span, rise = ts[1] - ts[0], values[1] - values[0]
    leaving, arriving = (span * slope - rise for slope in slopes)
    return _Cubic(ts[0], _nonzero(span), values[0], rise, leaving, arriving)


def _nearest(seen: Bool[Array, " samples"]) -> tuple[Rows, Rows]:
    """The last row seen up to each, and the first from it on, or else the nearest."""
    rows = jnp.arange(len(seen))
    first, last = seen.argmax(), len(seen) - 1 - seen[::-1].argmax()
    return (
        lax.cummax(jnp.where(seen, rows, first)),
        lax.cummin(jnp.where(seen, rows, last), reverse=True),
    )


def _nonzero(span: Numeric) -> Numeric:
    return span + (span == 0)
