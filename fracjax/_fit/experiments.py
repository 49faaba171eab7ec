"""Reading the measurements of one experiment or of several."""

from collections.abc import Mapping
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._equation.reset import scheduled_times
from .._equation.system import System, check_system
from .._input.arrays import as_function, as_state
from .._input.components import component_names
from .._input.functions import Function, check_signature, explained
from .._input.states import Time, flatten, to_real
from .._input.tables import read_numbers, read_table
from .._jax.platform import rounding

Series = Float[np.ndarray, " samples"]
Table = Float[np.ndarray, "samples channels"]
Mask = Bool[np.ndarray, "samples channels"]

AT_JUMPS = (
    "at the time of a Reset, and so could be from before its jump or after. Move the "
    "time a little to the side that is meant."
)
_UNMEASURED = (
    "Fill the columns that were not measured with NaN, or say what was, as in "
    "observe=lambda t, y, args: y[0]."
)


class Experiment(NamedTuple):
    """One record, in the order of time. NaN marks a missing value.

    Attributes:
        system: the model of this experiment, as the user gave it.
        ys: a column for each channel, which is one real number that is measured.
        sigma: the relative size of each value's error, if the user gave it.
        names: a label for each channel.
        rows: where each sample stood in the user's data.
        at_jumps: how many samples were left out for being at the time of a jump.
    """

    system: System
    ts: Series
    ys: Table
    sigma: Table | None
    names: list[str]
    rows: Int[np.ndarray, " samples"]
    at_jumps: int

    @property
    def present(self) -> Mask:
        return ~np.isnan(self.ys)


def channels_of(
    observe: Function | None, t: Time, y: PyTree[Array], args: PyTree
) -> Float[Array, " channels"]:
    """Return what is measured of a state. Imaginary parts follow the real ones."""
    return to_real(flatten(_output(observe, t, y, args)))


def read_experiments(
    system: object,
    ts: object,
    ys: object,
    sigma: object,
    observe: Function | None,
    t0: float,
) -> tuple[list[Experiment], Function | None]:
    """Check the data and bring them to one form. Also give `observe` its default."""
    count = _experiment_count(system, ts, ys, observe)
    if count is None:
        observe = observe or _default_observe(system, ts, ys)
        return [_read(system, ts, ys, sigma, observe, t0)], observe
    parts = [
        _one_each("system", system, count, isinstance(system, list | tuple)),
        _one_each("ts", ts, count, _listed_series(ts) is not None),
        _one_each("ys", ys, count, True),
        _one_each("sigma", sigma, count, isinstance(sigma, list | tuple)),
    ]
    observe = observe or _default_observe(*(part[0] for part in parts[:3]))
    experiments = []
    for index, (model, times, values, errors) in enumerate(zip(*parts, strict=True)):
        try:
            experiments.append(_read(model, times, values, errors, observe, t0))
        except (TypeError, ValueError) as error:
            error.add_note(f"This concerns experiment {index}, counting from 0.")
            raise
    return experiments, observe


def _experiment_count(
    system: object, ts: object, ys: object, observe: Function | None
) -> int | None:
    """Return how many experiments there are, if the arguments list them."""
    if isinstance(system, list | tuple):
        return len(system)
    if (count := _listed_series(ts)) is not None:
        return count
    system, shape = check_system(system), read_numbers("ts", ts).shape
    if not (isinstance(ys, list) and ys and len(ys) != np.prod(shape)):
        return None
    if np.shape(ys[0])[:1] != shape[:1]:
        return None
    # One series for each output is a table on its side.
    outputs = len(_outputs(system, observe)[1])
    return None if np.ndim(ys[0]) == 1 < outputs == len(ys) else len(ys)


def _listed_series(ts: object) -> int | None:
    """Return how many series of times `ts` lists, unless it is one itself."""
    if isinstance(ts, list | tuple) and ts and np.size(ts[0]) > 1:
        return len(ts)
    return None


def _one_each(name: str, value: object, count: int, listed: bool) -> list[object]:
    if not listed:
        return [value] * count
    if isinstance(value, list | tuple | np.ndarray | Array) and len(value) == count > 0:
        return list(value)
    raise ValueError(
        f"There are {count} experiments, so {name} must be a list of that length, "
        "with one entry for each."
    )


def _default_observe(system: object, ts: object, ys: object) -> Function | None:
    """Take data of a multi-term equation for y, unless they fill its whole state."""
    system = check_system(system)
    if system.left_side.layout.rows == 1 or isinstance(ys, Mapping):
        return None
    only_y = np.asarray(ys, object).size == np.asarray(ts).size * system.y0[0].size
    return as_function(_first_row) if only_y else None


def _first_row(t: Time, y: Array, args: PyTree) -> Array:
    return y[0]


def _read(
    system: object,
    ts: object,
    ys: object,
    sigma: object,
    observe: Function | None,
    t0: float,
) -> Experiment:
    system, ts = check_system(system), _read_times(ts, t0)
    like, names = _outputs(system, observe)
    values = np.asarray(read_table("ys", ys, len(ts), names, _UNMEASURED, like))
    if np.isinf(values).any():
        raise ValueError("ys holds infinity. Give finite data, and NaN for a gap.")
    if np.isnan(values).all():
        raise ValueError("ys holds no finite data. Give at least one measurement.")
    errors = None if sigma is None else _read_sigma(sigma, values, like, names)
    if any(np.iscomplexobj(leaf) for leaf in jax.tree.leaves(like)):
        values = np.where(np.isnan(values), complex(np.nan, np.nan), values)
        values = np.hstack([np.real(values), np.imag(values)])
        errors = None if errors is None else np.hstack([errors, errors])
        names = [f"{part} {name}" for part in ("Re", "Im") for name in names]
    elif np.iscomplexobj(values):
        raise TypeError("ys is complex, but the model is real. Pass its real part.")
    values, at_jumps = _without_jumps(system, ts, values)
    rows = np.argsort(ts, kind="stable")
    errors = None if errors is None else errors[rows]
    return Experiment(system, ts[rows], values[rows], errors, names, rows, at_jumps)


def _read_times(given: object, t0: float) -> Series:
    ts = np.asarray(read_numbers("ts", given))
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


def _outputs(system: System, observe: Function | None) -> tuple[PyTree, list[str]]:
    """Return the shapes of what is measured, and a name for each of its numbers."""
    if observe is None:
        return system.y0, component_names(system.names, system.y0)
    check_signature("observe", observe, "t, y, args")
    t = jax.ShapeDtypeStruct((), jnp.result_type(float))
    with explained("observe is"):
        like = eqx.filter_eval_shape(_output, observe, t, system.y0, system.args)
    if not jax.tree.leaves(like):
        raise TypeError("observe returns nothing. Return what was measured.")
    return like, component_names(None, like)


def _output(
    observe: Function | None, t: Time, y: PyTree[Array], args: PyTree
) -> PyTree[Array]:
    return y if observe is None else as_state("observe", observe(t, y, args))


def _read_sigma(sigma: object, values: Table, like: PyTree, names: list[str]) -> Table:
    """Return the relative error of each of the values."""
    errors = np.real(_sigma_table(sigma, len(values), like, names))
    errors = np.where(np.isnan(values), 1.0, errors)
    wrong = ~((errors > 0) & (errors < np.inf))
    if wrong.any():
        raise ValueError(
            f"sigma must be positive and finite, but is {errors[wrong][0]:g} in row "
            f"{np.nonzero(wrong)[0][0]}. Use abs(ys) for relative errors, and make "
            "a value NaN in ys to leave it out."
        )
    return errors


def _sigma_table(
    sigma: PyTree, samples: int, like: PyTree, names: list[str]
) -> Float[np.ndarray, "#samples #channels"]:
    """Read one number, one for each column or time, or one for each value."""
    if hasattr(sigma, "keys") and set(sigma.keys()) <= set(names):
        sigma = {
            name: np.full(samples, size) if np.ndim(size) == 0 else size
            for name, size in sigma.items()
        }
    if isinstance(sigma, Mapping) or (flat := read_numbers("sigma", sigma)).ndim > 1:
        return np.asarray(read_table("sigma", sigma, samples, names, like=like))
    if flat.size == samples == len(names) > 1:
        raise ValueError(
            "sigma could be meant for each time or for each column, as there are "
            f"{samples} of both. Give it the shape of ys."
        )
    if flat.size in (1, len(names)):
        return np.asarray(flat).reshape(1, -1)
    return np.asarray(read_table("sigma", flat, samples, ["sigma"]))


def _without_jumps(system: System, ts: Series, values: Table) -> tuple[Table, int]:
    """Make gaps of the samples at the times of jumps, and count those samples."""
    jumps = np.hstack([[], *map(np.ravel, scheduled_times(system.reset))])
    jumps = np.sort(np.append(jumps, np.inf))
    slack = 8 * rounding() * abs(ts).max()
    unsure = jumps[np.searchsorted(jumps, ts - slack)] <= ts + slack
    kept = np.where(unsure[:, None], np.nan, values)
    if np.isnan(kept).all():
        raise ValueError(f"Every sample is {AT_JUMPS}")
    return kept, int(np.sum(unsure & ~np.isnan(values).all(1)))
