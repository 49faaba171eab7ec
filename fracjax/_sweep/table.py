"""The output of a sweep, filled in as its chunks end."""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, PyTree, Shaped

from .._input.states import leading
from .._output.results import RESULTS
from .chunks import Members

Column = Shaped[np.ndarray, "members ..."]

_BLANKS = {"b": False, "i": -1, "u": -1, "c": complex(np.nan, np.nan)}


def blank(dtype: Any) -> Any:
    """What stands in the values of a member that failed or has not run."""
    kind = np.dtype(dtype).kind
    # Unsigned integers have no −1, and get the number that it wraps to.
    return np.array(_BLANKS.get(kind, np.nan)).astype(dtype)


def blank_failures(values: Any, result: Any) -> Any:
    """The values, with `blank` for the members that failed."""
    ok = result == RESULTS.successful
    return jax.tree.map(
        lambda x: jnp.where(leading(ok, x.ndim), x, blank(x.dtype)), values
    )


class Table:
    """One row per member, in one column for each array that a chunk returns."""

    def __init__(self, shape: tuple[int, ...], like: PyTree[jax.ShapeDtypeStruct]):
        leaves, self._structure = jax.tree.flatten(like)
        self._shape, members = shape, math.prod(shape)
        self.done = np.zeros(members, bool)
        self.columns: list[Column] = [
            np.full((members, *x.shape[1:]), blank(x.dtype)) for x in leaves
        ]

    def fill(self, members: Members, parts: Sequence[Column]) -> None:
        for column, part in zip(self.columns, parts, strict=True):
            column[members] = part
        self.done[members] = True

    def missing(self) -> Members:
        return np.flatnonzero(~self.done)

    def on_grid(self) -> tuple[Any, Column, Column]:
        """Views of the values, results and failure times, with an axis per name."""
        views = [x.reshape(self._shape + x.shape[1:]) for x in self.columns]
        return jax.tree.unflatten(self._structure, views)


def hand_over(stop: BaseException, partial: Any, done: Bool[np.ndarray, "..."]) -> None:
    """Let the finished members outlive Ctrl-C, or a full disk."""
    vars(stop)["sweep"] = partial
    stop.add_note(
        f"{done.sum():,} of {done.size:,} members had finished. They are in "
        "this exception's .sweep, where the others have a result of -1. At a prompt, "
        "that is sys.last_value.sweep."
    )
