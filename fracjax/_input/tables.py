"""The one reader of tables: arrays, lists, data frames and dicts of columns.

Plain numbers are read in double precision, whatever JAX's setting. Numbers that a
transformation is tracing stay traced.
"""

import datetime
from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Inexact, PyTree

from .._jax.tracers import is_traced
from .arrays import as_inexact, with_nan_for_gaps
from .components import check_column_order

_CLOCK_TYPES = np.datetime64, np.timedelta64, datetime.date, datetime.timedelta


@runtime_checkable
class Frame(Protocol):
    """What is asked of a data frame, so that pandas need not be imported."""

    @property
    def columns(self) -> Sequence[str]: ...

    def __getitem__(self, labels: str | list[str], /) -> npt.ArrayLike: ...


TableLike = npt.ArrayLike | Frame | Mapping[str, npt.ArrayLike]
Numbers = np.ndarray | Array


def read_numbers(name: str, value: object) -> Inexact[Numbers, "..."]:
    """Return an array of any shape, with NaN for each kind of gap."""
    if not isinstance(value, Mapping) and is_traced(value):
        return as_inexact(name, value)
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
    name: str,
    data: object,
    samples: int,
    names: Sequence[str],
    remedy: str = "",
    like: PyTree = None,
) -> Inexact[Numbers, "samples columns"]:
    """Return one row for each time and one column for each of `names`.

    Labelled columns are matched by name. If all of `names` are there, any others are
    ignored; if only some are, the rest are NaN. Columns with other labels go by order.

    Args:
        name: the argument that `data` was given as, for messages.
        data: the table, of any kind that `TableLike` lists.
        samples: how many times there are.
        names: the columns that are wanted.
        remedy: a sentence for the user whose table has too few columns or too many.
        like: one row as a PyTree. The data may be a dict or tuple of that structure.
    """
    labels, wanted = _labels(data), set(names)
    if labels and (wanted <= set(labels) or set(labels) <= wanted):
        columns = _by_label(data, names)
        gap = np.full(samples, np.nan)
        return _joined([_rows(name, columns.get(n, gap), samples, 1) for n in names])
    if isinstance(data, Mapping | tuple) and type(data) is type(like):
        leaves, structure = jax.tree.flatten(like)
        parts = zip(structure.flatten_up_to(data), leaves, strict=True)
        return _joined([_rows(name, x, samples, leaf.size) for x, leaf in parts])
    if isinstance(data, Mapping) or wanted & set(labels):
        share = "only in part" if wanted & set(labels) else "nowhere"
        raise ValueError(
            f"{name} has the columns {labels}, which match {list(names)[:12]} {share}. "
            "Keep only columns with those names, or pass a plain array in that order."
        )
    if len(names) > 1 and (title := getattr(data, "name", None)) in names:
        return read_table(name, {title: read_numbers(name, data)}, samples, names)
    check_column_order(name, labels, names)
    return _rows(name, data, samples, len(names), remedy)


def read_tables(
    name: str,
    data: object,
    samples: int,
    names: Sequence[str],
    remedy: str = "",
) -> Inexact[Numbers, "runs samples columns"]:
    """Return one table or several at the same times, as `read_table`, on a new axis."""
    if isinstance(data, list | tuple) and any(map(_labels, data)):
        tables = [read_table(name, run, samples, names, remedy) for run in data]
        return _joined(tables, axis=0).reshape(-1, samples, len(names))
    if not _labels(data):
        values, table = read_numbers(name, data), (samples, len(names))
        shapes = [table, table[:1]] if len(names) == 1 else [table]
        if values.shape[1:] in shapes:
            return values.reshape(-1, *table)
    return read_table(name, data, samples, names, remedy)[None]


def with_columns_of(data: PyTree, other: PyTree) -> PyTree:
    """Return `other`, with the columns of its frames in the order that `data` has."""
    orders = [_labels(leaf) for leaf in jax.tree.leaves(data)]

    def ordered(leaf: object) -> object:
        if not isinstance(leaf, Frame):
            return leaf
        alike = [order for order in orders if set(order) == set(leaf.columns)]
        return leaf[alike[0]] if alike and _labels(leaf) not in alike else leaf

    return jax.tree.map(ordered, other) if any(orders) else other


def _labels(data: object) -> list[str]:
    """Return the labels of the columns, of which a plain array has none."""
    if isinstance(data, Mapping):
        return list(data)
    return list(data.columns) if isinstance(data, Frame) else []


def _by_label(data: object, names: Sequence[str]) -> dict[str, npt.ArrayLike]:
    assert isinstance(data, Mapping | Frame)
    return {label: data[label] for label in set(_labels(data)) & set(names)}


def _rows(
    name: str, data: object, samples: int, width: int, remedy: str = ""
) -> Inexact[Numbers, "samples width"]:
    values = read_numbers(name, data)
    shapes = f"{name} has shape {values.shape}, and must have shape {samples, width}"
    if values.shape[:1] != (samples,):
        turned = " Transpose it." * (values.ndim == 2 and values.shape[1] == samples)
        raise ValueError(
            f"The lengths differ: ts has {samples} times, but {shapes}. Give one row "
            f"for each time.{turned}"
        )
    if values.size != samples * width:
        raise ValueError(
            f"{shapes}, as the model gives {width} at each time. {remedy}".strip()
        )
    return values.reshape(samples, width)


def _joined(parts: list[Numbers], axis: int = 1) -> Numbers:
    return (jnp if is_traced(parts) else np).concatenate(parts, axis)
