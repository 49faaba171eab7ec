"""Reading measurements, and holding them for training."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float

from ..._equation.curve import Times
from ..._input.arrays import as_real
from ..._input.checks import Numeric, guard, is_finite, static_number
from ..._input.tables import TableLike, read_table, read_tables
from ..._jax.tracers import concrete

Runs = TableLike | Sequence[TableLike]


class Records(eqx.Module):
    """Measured runs, as data for `train`. The span is static, as `solve` needs it.

    Attributes:
        ts: the times of each run.
        horizon: how long before the end the observer is left to forecast.
    """

    ts: Float[Array, "runs samples"]
    ys: Float[Array, "runs samples measured"]
    y0: Float[Array, "runs size"] | None
    horizon: Float[Array, " runs"]
    span: tuple[float, float] = eqx.field(static=True)


def read_measurements(
    ts: npt.ArrayLike, ys: Runs, names: Sequence[str], runs: bool = False
) -> tuple[Times, Float[Array, "*runs samples measured"]]:
    """Times, and a column for each of `names`. `runs` adds a leading axis to those."""
    times = as_real("ts", ts)
    if times.ndim != 1 or len(times) < 2:
        raise ValueError(f"ts has shape {times.shape}. Give two or more times, flat.")
    remedy = (
        f"Give a column for each measured component ({', '.join(names)}). If others "
        "are measured, tell the observer with measured= or measuring()."
    )
    read = read_tables if runs else read_table
    return times, _checked(
        times, as_real("ys", read("ys", ys, len(times), names, remedy))
    )


def _checked(
    ts: Times, ys: Float[Array, "*runs samples measured"]
) -> Float[Array, "*runs samples measured"]:
    with jax.ensure_compile_time_eval():
        counts = (~jnp.isnan(ys)).sum(-2)
    ys = guard(ys, is_finite, _no_time, ts)
    ys = guard(ys, _is_finite_or_missing, _infinite, ys)
    return guard(ys, _is_enough, _too_few, counts)


def read_start(y0: npt.ArrayLike | None, size: int) -> Float[Array, " size"] | None:
    """The first estimate, if one is given."""
    if y0 is None:
        return None
    y0 = as_real("y0", y0)
    if y0.shape not in ((), (size,)):
        raise ValueError(
            f"y0 has shape {y0.shape}. Give a first estimate of all {size} components, "
            "measured or not."
        )
    return jnp.broadcast_to(y0, (size,))


def read_horizon(horizon: float, span: tuple[float, float]) -> float:
    """How much of the end of a record is to be forecast."""
    horizon, length = static_number("horizon", horizon), span[1] - span[0]
    if not 0 <= horizon <= length:
        raise ValueError(
            f"horizon is {horizon:g}, but the measurements last {length:g}. Give a "
            "duration between 0 and that."
        )
    return horizon


def span_of(ts: Times, dt: float) -> tuple[float, float]:
    """The first time and the last."""
    seen = concrete(ts)
    if seen is None:
        raise TypeError(
            "The times set the size of the computation, so they cannot be traced. Let "
            "the transformed function close over them, or solve observer.system(ts, "
            "ys) with a t0 and t1 of your own."
        )
    first, last = float(seen.min()), float(seen.max())
    if np.spacing(abs(seen).max()) > dt / 8:
        raise ValueError(
            f"Times near {max(first, last, key=abs):g} are too coarse in {seen.dtype} "
            f"for steps of {dt:g}. Subtract the first time from all, or use float64."
        )
    return first, last


def _is_finite_or_missing(value: Numeric) -> Numeric:
    return abs(value) != np.inf


def _is_enough(count: Numeric) -> Numeric:
    return count >= 2


def _no_time(value: float) -> Exception:
    return ValueError(f"ts holds {value}. Leave those rows out: ts need not be even.")


def _infinite(value: float) -> Exception:
    return ValueError(f"ys holds {value}. Give finite data, and NaN for a gap.")


def _too_few(count: int) -> Exception:
    return ValueError(
        f"A column of ys has {count} samples that are not NaN. Give two or more, or "
        "leave that component out with measured= or measuring()."
    )
