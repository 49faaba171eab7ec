"""A measure that is made from a function of one step."""

import contextlib
import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Inexact, PyTree

from .._equation.system import System
from .._input.arrays import as_inexact, as_state
from .._input.functions import check_signature
from .._input.states import Node, Nodes, State, Time, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, States
from .._simulate.problem import Problem
from ._base import AbstractMeasure
from ._settings import check_transient, setting, skipped_steps

Value = PyTree[Array]
Outline = PyTree[jax.ShapeDtypeStruct]


def _with_array_leaves(initial: PyTree) -> Value:
    return jax.tree.map(functools.partial(as_inexact, "initial"), initial)


class Custom(AbstractMeasure[Value]):
    """A measure of your own: a value that each step after a transient updates.

    Args:
        update: `update(value, t, y, args)`, the next value, written with `jax.numpy`.
        initial: the first value: a number, an array or any PyTree of them. A list or
            tuple of numbers is one vector, unless `update` returns it in parts.
        finish: a function of the last value, if that is not yet the result.
        transient: the time to skip after t0. Defaults to half the span.

    Example:
        The mean square of a sin t is a² / 2.

        ```pycon
        >>> def add(value, t, y, args):
        ...     total, count = value
        ...     return total + y**2, count + 1
        >>> power = fj.measures.Custom(add, (0, 0), finish=lambda v: v[0] / v[1])
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> grid = fj.sweep(wave, {"args": [1, 2]}, 8 * np.pi, 0.01, measure=power)
        >>> grid.values.round(2).tolist()
        [0.5, 2.0]

        ```
    """

    update: Callable[[Value, Time, PyTree[Array], PyTree], Value]
    initial: Value = eqx.field(converter=_with_array_leaves)
    finish: Callable[[Value], Value] | None = None
    transient: float | None = setting(None)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid, needed=1)
        check_signature("update", self.update, "value, t, y, args")

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Value]:
        skipped = skipped_steps(self.transient, grid)
        first = self._first_value(problem.system)

        def start(y: States) -> Value:
            return jax.tree.map(lambda x: x[..., None].repeat(y.shape[-1], -1), first)

        def update(
            member: System, value: Value, nodes: Nodes, ys: Inexact[Array, "nodes size"]
        ) -> Value:
            def step(old: Value, at: tuple[Node, State]) -> tuple[Value, None]:
                node, y = at[0], unflatten(member.y0, at[1])
                new = self.update(old, grid.time(node), y, member.args)
                wanted = (node > skipped) & (node <= grid.steps)
                kept = jax.tree.map(lambda a, b: jnp.where(wanted, a, b), new, old)
                return kept, None

            return lax.scan(step, value, (nodes, ys))[0]

        update_each = problem.per_member(update, -1, None, -1)
        return Accumulator(
            start,
            update=lambda value, block: update_each(value, block.nodes, block.ys),
            finish=jax.vmap(self.finish or (lambda value: value), -1),
        )

    def _first_value(self, system: System) -> Value:
        """`initial`, in the structure and the types that `update` returns."""

        def returned(value: Value) -> Outline:
            inputs = value, jnp.zeros(()), system.y0, system.args
            return eqx.filter_eval_shape(lambda *x: _arrays(self.update(*x)), *inputs)

        first = as_state("initial", self.initial)
        try:
            # A vector can be unpacked and indexed, so it can stand in for most tuples.
            outline = returned(first)
        except (TypeError, ValueError):
            if _shapes(first) == _shapes(self.initial):
                raise
            outline = returned(self.initial)
        with contextlib.suppress(TypeError, ValueError):  # It is refused just below.
            first = _arranged_like(outline, self.initial)
        if _shapes(first) != _shapes(outline):
            raise ValueError(
                f"update returns the shapes {_shapes(outline)}, but initial has "
                f"{_shapes(first)}. Give an initial value of the structure that update "
                "returns."
            )
        return jax.tree.map(
            lambda x, new: x.astype(jnp.result_type(x, new.dtype)),
            first,
            returned(first),
        )


def _arrays(value: PyTree) -> Value:
    return jax.tree.map(jnp.asarray, value)


def _is_sequence(node: object) -> bool:
    return type(node) in (list, tuple)


def _arranged_like(outline: Outline, written: Value) -> Value:
    """`written` in the structure of `outline`. Lists and tuples count as alike."""

    def arrange(like: Outline, part: Value) -> Value:
        if _is_sequence(like):
            pairs = zip(like, part, strict=True)
            return type(like)(_arranged_like(*pair) for pair in pairs)
        return as_inexact("initial", part)

    return jax.tree.map(arrange, outline, written, is_leaf=_is_sequence)


def _shapes(tree: Value | Outline) -> str:
    return str(jax.tree.map(lambda x: list(np.shape(x)), tree))
