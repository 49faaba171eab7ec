"""Something computed from the states of a run as they go by."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, Int

from .._input.states import State

Nodes = Int[Array, " block"]


class Fold(NamedTuple):
    """`update(value, nodes, ys)` sees each block in turn.

    Nodes count from the start of the run; those past `grid.steps` are padding and
    repeat the last state. If the fold asks for `tangents`, they are renormalised after
    each block that is `due`, and `grow` is given the logarithms of their growth. They
    are NaN for a block that crosses a jump of the field.
    """

    start: Callable[[State], Any]
    update: Callable[[Any, Nodes, Inexact[Array, "block *state"]], Any]
    finish: Callable[[Any], Any]
    tangents: int = 0
    due: Callable[[Nodes], Bool[Array, ""] | bool] = lambda nodes: False
    grow: Callable[[Any, Nodes, Float[Array, "tangents *lanes"]], Any] = (
        lambda value, nodes, growth: value
    )

    def then(self, step: Callable[[Any], Any]) -> "Fold":
        """This fold, with `step` applied to its result."""
        return self._replace(finish=lambda value: step(self.finish(value)))


def together(folds: list[Fold]) -> Fold:
    """Several folds in one run, giving a list."""

    def each(method: str) -> Callable[..., list[Any]]:
        return lambda values, *inputs: [
            getattr(fold, method)(value, *inputs)
            for fold, value in zip(folds, values, strict=True)
        ]

    return Fold(
        start=lambda y: [fold.start(y) for fold in folds],
        update=each("update"),
        finish=each("finish"),
        tangents=max(fold.tangents for fold in folds),
        due=lambda nodes: functools.reduce(
            jnp.logical_or, (f.due(nodes) for f in folds)
        ),
        grow=each("grow"),
    )


def without_lanes(fold: Fold) -> Fold:
    """A fold over lanes, for a run that has none."""
    return fold._replace(
        start=lambda y: fold.start(y[..., None]),
        update=lambda value, nodes, ys: fold.update(value, nodes, ys[..., None]),
        grow=lambda value, nodes, growth: fold.grow(value, nodes, growth[..., None]),
    ).then(lambda result: jax.tree.map(lambda x: x[0], result))
