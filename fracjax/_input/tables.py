"""Reading columns of numbers from arrays, frames and dicts, and their errors."""

import datetime
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Inexact, PyTree

from .arrays import with_nan_for_gaps
from .components import check_column_order

Table = Float[np.ndarray, "samples channels"]

_CLOCK_TYPES = np.datetime64, np.timedelta64, datetime.date, datetime.timedelta


def read_numbers(name: str, value: Any) -> Inexact[np.ndarray, "..."]:
    """Double precision, whatever JAX's setting, with NaN for each kind of gap."""
    cells = np.asarray(value, object if type(value) in (list, tuple) else None).flat[:1]
    if any(isinstance(cell, _CLOCK_TYPES) for cell in cells):
        raise TypeError(
            f"{name} holds dates or durations. Give numbers in the unit of time of the "
            "model, such as (dates - dates[0]) / np.timedelta64(1, 'D')."
        )
    try:
        value = with_nan_for_gaps(value)
        return np.asarray(value, complex if np.iscomplexobj(value) else float)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers, with NaN for a gap: {error}"
        ) from error


def read_table(
    name: str, data: Any, samples: int, like: PyTree, names: list[str]
) -> Table:
    """One row for each time and one column for each of `names`."""
    if _names_columns(data, names):
        columns = dict.fromkeys(names, np.full((samples, 1), np.nan))
        columns |= {key: _rows(name, data[key], samples, 1) for key in data}
        return np.hstack(list(columns.values()))
    leaves, structure = jax.tree.flatten(like)
    if isinstance(data, Mapping | tuple) and type(data) is type(like):
        parts = zip(structure.flatten_up_to(data), leaves, strict=True)
        return np.hstack([_rows(name, x, samples, leaf.size) for x, leaf in parts])
    if isinstance(data, Mapping):
        raise _unknown_columns(name, data, names)
    if len(names) > 1 and (title := getattr(data, "name", None)) in names:
        return read_table(name, {title: data}, samples, like, names)
    if len(names) > 1 and set(getattr(data, "columns", ())) & set(names):
        raise _unknown_columns(name, data, names)
    check_column_order(name, getattr(data, "columns", ()), names)
    return _rows(name, data, samples, len(names))


def _names_columns(data: Any, names: list[str]) -> bool:
    labelled = isinstance(data, Mapping) or hasattr(data, "columns")
    return labelled and set(data) <= set(names)


def _unknown_columns(name: str, data: Any, names: list[str]) -> Exception:
    return ValueError(
        f"{name} has the columns {list(data)}, but the model gives {names[:12]}. Keep "
        "only columns with those names, or pass a plain array in that order."
    )


def _rows(name: str, data: Any, samples: int, width: int) -> Table:
    values = read_numbers(name, data)
    if values.shape[:1] != (samples,):
        turned = " Transpose it." * (values.ndim == 2 and values.shape[1] == samples)
        raise ValueError(
            f"The lengths differ: ts has {samples} times, but {name} has shape "
            f"{values.shape}. Give one row for each time.{turned}"
        )
    if values.size != samples * width:
        raise ValueError(
            f"{name} has shape {values.shape}, but the model gives {width} numbers at "
            "each time. Fill the columns that were not measured with NaN, or say what "
            "was, as in observe=lambda t, y, args: y[0]."
        )
    return values.reshape(samples, width)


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
            else _rows("sigma", flat, samples, 1)
        )
    return read_table("sigma", sigma, samples, like, names)
