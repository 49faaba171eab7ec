"""The output of a sweep, filled in as its runs end."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import PyTree, Shaped

from .._output.results import RESULTS
from .request import Members

Column = Shaped[np.ndarray, "members ..."]

_BLANKS = {"b": False, "i": -1, "u": -1, "c": complex(np.nan, np.nan)}


class Table:
    """A row for each member, with its measure's arrays, its result and failure time.

    What is not known stays NaN, or −1: all of a member that has not run, and the values
    of one that failed.
    """

    def __init__(self, shape: tuple[int, ...], values: PyTree[jax.ShapeDtypeStruct]):
        ending = (jax.ShapeDtypeStruct((), jnp.result_type(x)) for x in (int, float))
        leaves, self._structure = jax.tree.flatten((values, *ending))
        self._shape, members = shape, math.prod(shape)
        self.done = np.zeros(members, bool)
        self.columns: list[Column] = [
            np.full((members, *x.shape), _blank(x.dtype)) for x in leaves
        ]

    def fill(self, members: Members, parts: Sequence[Column]) -> None:
        """Take in these members' part of each column."""
        *values, result, failure_time = parts
        ok = result == RESULTS.successful
        for column, part in zip(self.columns[:-2], values, strict=True):
            column[members[ok]] = part[ok]
        self.columns[-2][members], self.columns[-1][members] = result, failure_time
        self.done[members] = True

    def parts(self, members: Members) -> list[Column]:
        """These members' part of each column."""
        return [column[members] for column in self.columns]

    def on_grid(self) -> tuple[PyTree[np.ndarray], Column, Column]:
        """Views of the values, results and failure times, with an axis per name."""
        views = [x.reshape(self._shape + x.shape[1:]) for x in self.columns]
        return jax.tree.unflatten(self._structure, views)


@contextlib.contextmanager
def outliving_interruption(result: object, *tables: Table) -> Iterator[None]:
    """Attach a result that views these tables to the exception of Ctrl-C or a disk."""
    try:
        yield
    except (KeyboardInterrupt, OSError) as stop:
        done = np.concatenate([table.done for table in tables])
        vars(stop)["sweep"] = result
        stop.add_note(
            f"{done.sum():,} of {done.size:,} members had finished. They are in this "
            "exception's .sweep, where the others have a result of -1. At a prompt, "
            "that is sys.last_value.sweep."
        )
        raise


def _blank(dtype: npt.DTypeLike) -> Shaped[np.ndarray, ""]:
    # Unsigned integers have no −1, and get the number that it wraps to.
    return np.array(_BLANKS.get(np.dtype(dtype).kind, np.nan)).astype(dtype)
