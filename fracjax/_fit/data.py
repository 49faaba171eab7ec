"""Reading the measurements of one experiment or of several."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from .._equation.reset import scheduled_times
from .._equation.system import System, check_system
from .._input.arrays import as_function
from .._input.tables import read_numbers, read_table
from .._jax.platform import rounding
from .channels import outputs_of

Table = Float[np.ndarray, "samples channels"]

_UNMEASURED = (
    "Fill the columns that were not measured with NaN, or say what was, as in "
    "observe=lambda t, y, args: y[0]."
)
AT_JUMPS = (
    "at the time of a Reset, and so could be from before its jump or after. Move the "
    "time a little to the side that is meant."
)
_FIRST = as_function(lambda t, y, args: y[0])


class Experiment(NamedTuple):
    """One record, in the order of time. NaN marks a missing value.

    Attributes:
        sigma: the relative size of each value's error, if the user gave it.
        rows: where each sample stood in the user's data.
        at_jumps: how many samples were left out for being at the time of a jump.
    """

    system: System
    ts: Float[np.ndarray, " samples"]
    ys: Table
    sigma: Table | None
    names: list[str]
    rows: Int[np.ndarray, " samples"]
    at_jumps: int

    @property
    def present(self) -> Bool[np.ndarray, "samples channels"]:
        return ~np.isnan(self.ys)


def read_experiments(
    system: Any, ts: Any, ys: Any, sigma: Any, observe: Callable | None, t0: float
) -> tuple[list[Experiment], Callable | None]:
    """Check the data and bring them to one form. Also give `observe` its default."""
    count = _experiment_count(system, ts, ys, observe)
    if count is None:
        observe = observe or _default_observe(system, ts, ys)
        return [_read(system, ts, ys, sigma, observe, t0)], observe
    parts = [
        _one_each("system", system, count, isinstance(system, list | tuple)),
        _one_each("ts", ts, count, _is_list_of_series(ts)),
        _one_each("ys", ys, count, True),
        _one_each("sigma", sigma, count, isinstance(sigma, list | tuple)),
    ]
    observe = observe or _default_observe(*(part[0] for part in parts[:3]))
    experiments = []
    for index, (member, times, values, errors) in enumerate(zip(*parts, strict=True)):
        try:
            experiments.append(_read(member, times, values, errors, observe, t0))
        except (TypeError, ValueError) as error:
            error.add_note(f"This concerns experiment {index}, counting from 0.")
            raise
    return experiments, observe


def _default_observe(system: Any, ts: Any, ys: Any) -> Callable | None:
    """Data of a multi-term equation are y, unless they fill its whole state."""
    check_system(system)
    if system.left_side.layout.rows == 1:
        return None
    only_y = (
        not isinstance(ys, Mapping) and np.size(ys) == np.size(ts) * system.y0[0].size
    )
    return _FIRST if only_y else None


def _experiment_count(system: Any, ts: Any, ys: Any, observe: Any) -> int | None:
    """How many experiments there are, if the arguments list them."""
    if isinstance(system, list | tuple):
        return len(system)
    if _is_list_of_series(ts):
        return len(ts)
    check_system(system)
    if not (isinstance(ys, list) and ys and len(ys) != np.size(ts)):
        return None
    if np.shape(ys[0])[:1] != np.shape(ts)[:1]:
        return None
    # One series for each output is a table on its side.
    outputs = len(outputs_of(system, observe)[1])
    return None if np.ndim(ys[0]) == 1 < outputs == len(ys) else len(ys)


def _is_list_of_series(ts: Any) -> bool:
    return isinstance(ts, list | tuple) and bool(ts) and np.size(ts[0]) > 1


def _one_each(name: str, value: Any, count: int, listed: bool) -> Sequence[Any]:
    if not listed:
        return [value] * count
    is_list = isinstance(value, list | tuple | np.ndarray | jax.Array)
    if not is_list or len(value) != count or not count:
        raise ValueError(
            f"There are {count} experiments, so {name} must be a list of that length, "
            "with one entry for each."
        )
    return list(value)


def _read(
    system: System, ts: Any, ys: Any, sigma: Any, observe: Callable | None, t0: float
) -> Experiment:
    check_system(system)
    ts = _times(ts, t0)
    like, names = outputs_of(system, observe)
    values = read_table("ys", ys, len(ts), names, _UNMEASURED, like)
    if np.isinf(values).any():
        raise ValueError("ys holds infinity. Give finite data, and NaN for a gap.")
    if np.isnan(values).all():
        raise ValueError("ys holds no finite data. Give at least one measurement.")
    errors = None if sigma is None else read_sigma(sigma, values, like, names)
    if any(np.iscomplexobj(leaf) for leaf in jax.tree.leaves(like)):
        values = np.where(np.isnan(values), complex(np.nan, np.nan), values)
        values = np.hstack([np.real(values), np.imag(values)])
        errors = None if errors is None else np.hstack([errors, errors])
        names = [f"{part} {name}" for part in ("Re", "Im") for name in names]
    elif np.iscomplexobj(values):
        raise TypeError("ys is complex, but the model is real. Pass its real part.")
    values, at_jumps = _off_jumps(system, ts, values)
    rows = np.argsort(ts, kind="stable")
    errors = None if errors is None else errors[rows]
    return Experiment(system, ts[rows], values[rows], errors, names, rows, at_jumps)


def _off_jumps(system: System, ts: np.ndarray, values: Table) -> tuple[Table, int]:
    """The values with gaps at the times of jumps, and how many samples that removes."""
    jumps = np.hstack([[], *map(np.ravel, scheduled_times(system.reset))])
    jumps = np.sort(np.append(jumps, np.inf))
    slack = 8 * rounding() * abs(ts).max()
    unsure = jumps[np.searchsorted(jumps, ts - slack)] <= ts + slack
    kept = np.where(unsure[:, None], np.nan, values)
    if np.isnan(kept).all():
        raise ValueError(f"Every sample is {AT_JUMPS}")
    return kept, int(np.sum(unsure & ~np.isnan(values).all(1)))


def _times(ts: Any, t0: float) -> Float[np.ndarray, " samples"]:
    ts = read_numbers("ts", ts)
    if ts.size == 0 or ts.size != max(ts.shape, default=0) or np.iscomplexobj(ts):
        raise ValueError(f"ts has shape {ts.shape}. Give a flat sequence of times.")
    ts = ts.ravel()
    if not np.isfinite(ts).all():
        row = np.flatnonzero(~np.isfinite(ts))[0]
        raise ValueError(
            f"ts must be finite, but holds {ts[row]} in row {row}. Drop such rows."
        )
    # The slack admits a first time that was rounded to float32.
    if ts.min() < t0 - 1e-7 * abs(t0):
        raise ValueError(
            f"ts holds {ts.min():g}, which is before t0 = {t0:g}, where the system "
            "starts. Give an earlier t0, or drop those rows."
        )
    if ts.max() <= t0:
        raise ValueError(f"All of ts equal t0 = {t0:g}. Give data at later times.")
    return np.maximum(ts, t0)


def read_sigma(sigma: Any, values: Table, like: PyTree, names: list[str]) -> Table:
    """The relative error of each of the values."""
    errors = np.real(_spread_errors(sigma, len(values), like, names))
    errors = np.where(np.isnan(values), 1.0, errors)
    wrong = ~((errors > 0) & (errors < np.inf))
    if wrong.any():
        raise ValueError(
            f"sigma must be positive and finite, but is {errors[wrong][0]:g} in row "
            f"{np.nonzero(wrong)[0][0]}. Use abs(ys) for relative errors, and make "
            "a value NaN in ys to leave it out."
        )
    return errors


def _spread_errors(sigma: Any, samples: int, like: PyTree, names: list[str]) -> Table:
    """One number, one for each column or time, or one for each value, as a table."""
    if hasattr(sigma, "keys") and set(sigma.keys()) <= set(names):
        sigma = {
            k: np.full(samples, v) if np.ndim(v) == 0 else v for k, v in sigma.items()
        }
    elif (
        not isinstance(sigma, Mapping)
        and (flat := read_numbers("sigma", sigma)).ndim < 2
    ):
        if flat.size == samples == len(names) > 1:
            raise ValueError(
                "sigma could be meant for each time or for each column, as there are "
                f"{samples} of both. Give it the shape of ys."
            )
        return (
            flat.reshape(1, -1)
            if flat.size in (1, len(names))
            else read_table("sigma", flat, samples, ["sigma"])
        )
    return read_table("sigma", sigma, samples, names, like=like)
