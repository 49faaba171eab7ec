"""The summaries that systems, solutions and models print.

JAX can put anything in place of their arrays: tracers, batches, shapes or None. So each
value is printed as what it is, and nothing is inferred from another.
"""

import dataclasses
import functools
import textwrap
from collections.abc import Iterable, Mapping

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree

from .._jax.tracers import concrete
from .results import RESULTS

Rows = list[tuple[str, str]]

_WIDTH = 88
_MOST_LINES = 3  # Of one row.
_MOST_NUMBERS = 9  # A larger array prints its shape.


def fields_summary(heading: str, fields: Mapping[str, PyTree]) -> str:
    """A heading above the fields that are not None."""
    given = {name: value for name, value in fields.items() if value is not None}
    return summary(heading, [(name, _bare(value)) for name, value in given.items()])


def solution_summary(
    ts: PyTree,
    ys: PyTree,
    code: PyTree,
    failure_time: PyTree,
    names: tuple[str, ...] | None,
) -> str:
    """How the run ended, and what was saved."""
    codes, times = _numbers(code), _numbers(ts)
    single = codes is not None and codes.ndim == 0
    rows = [("ts", spread(times) if single and times is not None else _shape(ts))]
    rows.append(("ys", _bare(jax.tree.map(_shape, ys))))
    rows += [("names", _bare(names))] * (names is not None)
    if codes is None or codes.dtype.kind != "i":
        return summary("Solution", rows)
    if not single:
        return summary(f"Solution: {outcomes(codes)}", rows)
    if codes != RESULTS.successful:
        heading = f"Solution: FAILED at t = {_text(failure_time)}"
        return summary(heading, [("result", str(RESULTS(int(codes)))), *rows])
    last = _bare(jax.tree.map(_last_row, ys))
    return summary("Solution: successful", [*rows, ("ys[-1]", last)])


def summary(heading: str, rows: Rows) -> str:
    """A heading above labelled rows, each wrapped and cut to a few lines."""
    lines, width = [heading], max(len(label) for label, _ in rows)
    for label, text in rows:
        start = f"  {label:{width}}  "
        room = max(_WIDTH - len(start), _WIDTH // 2)
        first, *rest = textwrap.wrap(
            text, room, max_lines=_MOST_LINES, placeholder=" …"
        ) or [""]
        lines += [start + first, *(" " * len(start) + line for line in rest)]
    return "\n".join(lines)


def outcomes(codes: np.ndarray) -> str:
    """How many runs ended in each way. One that was interrupted has a code of −1."""
    parts = [counted(codes.size, "run")]
    for code, count in zip(*np.unique(codes, return_counts=True), strict=True):
        if code != RESULTS.successful:
            how = "unfinished" if code < 0 else f"FAILED ({RESULTS(int(code)).name})"
            parts.append(f"{count:,} {how}")
    return ", ".join(parts if len(parts) > 1 else [*parts, "none failed"])


def spread(values: np.ndarray) -> str:
    """The number and range of real values along an axis, or else their shape."""
    if values.ndim != 1 or np.iscomplexobj(values):
        return _shape(values)
    return f"{counted(len(values), 'value')}, {extremes(values)}"


def extremes(values: np.ndarray, otherwise: str = "none") -> str:
    """The least and greatest of the finite values."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return otherwise
    low, high = f"{finite.min():.6g}", f"{finite.max():.6g}"
    return low if low == high else f"{low} to {high}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _bare(value: PyTree) -> str:
    """As `_text`, without the brackets of an outer dict or tuple."""
    text = _text(value)
    bracketed = isinstance(value, Mapping) or type(value) is tuple
    return text[1:-1] if bracketed and value else text


def _text(value: PyTree) -> str:
    if eqx.is_array(value):
        seen = _numbers(value) if value.size <= _MOST_NUMBERS else None
        return _shape(value) if seen is None else _text(seen.tolist())
    if isinstance(value, float | complex):
        return f"{value:.6g}"
    if isinstance(value, functools.partial):
        return _text(value.func)
    if isinstance(value, Mapping):
        return "{" + _named(value.items()) + "}"
    if hasattr(value, "_fields"):
        return f"{type(value).__name__}({_named(value._asdict().items())})"
    if isinstance(value, list | tuple):
        items = ", ".join(map(_text, value))
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if dataclasses.is_dataclass(value):
        fields = [(f.name, getattr(value, f.name)) for f in dataclasses.fields(value)]
        given = ((name, part) for name, part in fields if part is not None)
        return f"{type(value).__name__}({_named(given)})"
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    return str(value)


def _named(pairs: Iterable[tuple[object, PyTree]]) -> str:
    return ", ".join(f"{name}={_text(value)}" for name, value in pairs)


def _shape(value: PyTree) -> str:
    if not hasattr(value, "shape"):
        return _text(value)
    return f"{value.dtype}{list(value.shape)}".replace(" ", "")


def _last_row(ys: PyTree) -> PyTree:
    seen = _numbers(ys)
    return "?" if seen is None or not seen.ndim or not len(seen) else seen[-1]


def _numbers(value: PyTree) -> np.ndarray | None:
    """The values of an array of numbers or flags, if they can be seen now."""
    plain = eqx.is_array(value) and (
        jnp.issubdtype(value.dtype, jnp.number) or value.dtype == bool
    )
    return concrete(value) if plain else None
