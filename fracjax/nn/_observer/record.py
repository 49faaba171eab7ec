"""Reading measurements, and holding them for training."""

from collections.abc import Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from ..._input.arrays import as_real
from ..._input.checks import guard, is_finite, static_number
from ..._input.components import check_column_order
from ..._jax.tracers import concrete
from .curve import Times


class Records(eqx.Module):
    """Measured runs, as data for `train`. The span is static, as `solve` needs it.

    Attributes:
        horizon: how long before the end the observer is left to forecast.
    """

    ts: Float[Array, "runs samples"]
    ys: Float[Array, "runs samples measured"]
    y0: Float[Array, "runs size"] | None
    horizon: Float[Array, " runs"]
    span: tuple[float, float] = eqx.field(static=True)


def read_measurements(
    ts: Any, ys: Any, names: Sequence[str], runs: bool = False
) -> tuple[Times, Float[Array, "*runs samples measured"]]:
    """Times, and a column for each of `names`. `runs` adds a leading axis to those."""
    ts, ys = as_real("ts", ts), as_real("ys", _columns(ys, names))
    if ts.ndim != 1 or len(ts) < 2:
        raise ValueError(f"ts has shape {ts.shape}. Give two or more times, flat.")
    shape = len(ts), len(names)
    one = [shape, shape[:1]] if len(names) == 1 else [shape]
    if not (ys.shape in one or (runs and ys.shape[1:] in one)):
        raise ValueError(
            f"ys has shape {ys.shape}, but must have shape {shape}: a row for each "
            f"time, and a column for each measured component ({', '.join(names)}). If "
            "others are measured, tell the observer with measured= or measuring()."
        )
    with jax.ensure_compile_time_eval():
        ys = ys.reshape((-1, *shape) if runs else shape)
        counts = (~jnp.isnan(ys)).sum(-2)
    ys = guard(ys, is_finite, _no_time, ts)
    ys = guard(ys, _is_finite_or_missing, _infinite, ys)
    return ts, guard(ys, _is_enough, _too_few, counts)


def read_start(y0: Any, size: int) -> Float[Array, " size"]:
    y0 = as_real("y0", y0)
    if y0.shape not in ((), (size,)):
        raise ValueError(
            f"y0 has shape {y0.shape}. Give a first estimate of all {size} components, "
            "measured or not."
        )
    return jnp.broadcast_to(y0, (size,))


def read_horizon(horizon: Any, span: tuple[float, float]) -> float:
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


def _columns(table: Any, names: Sequence[str]) -> Any:
    """The columns of a frame or a dict, by name. Other labels leave them in order."""
    if _lists_labelled_runs(table):
        return [as_real("ys", _columns(run, names)) for run in table]
    if isinstance(table, Mapping) and set(names) <= set(table):
        return jnp.stack([as_real("ys", table[name]) for name in names], -1)
    labels = list(getattr(table, "columns", ()))
    if set(names) <= set(labels):
        return table[list(names)]
    check_column_order("ys", labels, names)
    return table


def _lists_labelled_runs(ys: Any) -> bool:
    first = ys[0] if isinstance(ys, list | tuple) and ys else None
    return isinstance(first, Mapping) or hasattr(first, "columns")


def _is_finite_or_missing(value: Any) -> Any:
    return abs(value) != np.inf


def _is_enough(count: Any) -> Any:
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
