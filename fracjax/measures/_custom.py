"""A measure that the user writes."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, PyTree

from .._equation.system import System
from .._input.arrays import as_state
from .._input.components import Component, component_names, labelled_columns
from .._input.functions import check_signature
from .._input.states import Nodes, State, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator
from .._simulate.problem import Problem
from ._base import (
    AbstractMeasure,
    Series,
    Variables,
    check_transient,
    setting,
    skipped_steps,
)


class Custom(AbstractMeasure):
    """A measure of your own: a value that each step after a transient updates.

        Custom(lambda most, t, y, args: jnp.maximum(most, y @ y), initial=0)

    Args:
        update: `update(value, t, y, args)`, the next value, written with `jax.numpy`.
        initial: the first value: a number, an array or a PyTree.
        finish: a function of the last value, if that is not yet the result.
        transient: the time to skip after t0. Defaults to half the span.
    """

    update: Callable
    initial: PyTree[Array] = eqx.field(converter=lambda x: as_state("initial", x))
    finish: Callable | None = None
    transient: float | None = setting(None)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid, needed=1)
        check_signature("update", self.update, "value, t, y, args")
        old, new = (_shapes(tree) for tree in (self.initial, self._sample(system)))
        if old != new:
            raise ValueError(
                f"update returns the shapes {new}, but initial has {old}. Give an "
                "initial value of the structure that update returns."
            )

    def size(self, system: System) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.initial))

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        skipped = skipped_steps(self.transient, grid)

        def follow(member: System, value: Any, nodes: Nodes, ys: Array) -> Any:
            def step(value: Any, at: tuple[Array, Array]) -> tuple[Any, None]:
                y, wanted = unflatten(member.y0, at[1]), at[0] > skipped
                new = self.update(value, grid.time(at[0]), y, member.args)
                wanted &= at[0] <= grid.steps
                kept = jax.tree.map(lambda a, b: jnp.where(wanted, a, b), new, value)
                return kept, None

            return lax.scan(step, value, (nodes, ys))[0]

        def start(y: State) -> Any:
            def spread(x: Array, like: Any) -> Array:
                wide = x.astype(jnp.result_type(x, like.dtype))[..., None]
                return jnp.broadcast_to(wide, (*x.shape, y.shape[-1]))

            return jax.tree.map(spread, self.initial, self._sample(problem.system))

        finish = jax.vmap(self.finish or (lambda value: value), -1)
        each = problem.per_member(follow, -1, None, -1)
        return Accumulator(
            start, lambda value, block: each(value, block.nodes, block.ys), finish
        )

    def variables(self, values: Any, system: System, lead: int) -> Variables:
        named = (
            ("_".join(filter(None, ["value", _key(path)])), leaf)
            for path, leaf in jax.tree.leaves_with_path(values)
        )
        return {
            name: (tuple(f"{name}_{i}" for i in range(x.ndim - lead)), x)
            for name, x in named
        }

    def view(
        self, values: Any, system: System, lead: int, component: Component | None
    ) -> Series:
        one = {"value": jax.tree.map(lambda x: np.empty(x.shape[lead:]), values)}
        names = component_names(None, one)
        return Series(labelled_columns(names, values, lead, component))

    def _sample(self, system: System) -> Any:
        t = jnp.zeros(())
        return eqx.filter_eval_shape(
            self.update, self.initial, t, system.y0, system.args
        )


def _shapes(tree: Any) -> str:
    return str(jax.tree.map(lambda x: list(np.shape(x)), tree))


def _key(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="_")
