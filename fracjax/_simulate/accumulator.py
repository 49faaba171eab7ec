"""What is kept of a run, computed from its states as they go by."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, PyTree

from .._input.states import Nodes
from .._memory.grid import Grid
from .problem import Problem

States = Inexact[Array, "size members"]
Growth = Float[Array, "tangents *members"]


class Block(NamedTuple):
    """A few consecutive steps, as an accumulator is shown them.

    Attributes:
        nodes: the number of each step, counting from 1 in each run.
        ts: the time at the end of each.
        ys: the flat states there. One run is a batch of one member.
        live: false for the padding after t1, which repeats the last time and state.

    Example:
        A block that ends with one step of padding.

        ```pycon
        >>> block = fj.measures.Block(
        ...     nodes=np.array([1, 2, 3]),
        ...     ts=np.array([0.1, 0.2, 0.2]),
        ...     ys=np.ones((3, 1, 1)),
        ...     live=np.array([True, True, False]),
        ... )
        >>> block.ts[block.live].tolist()
        [0.1, 0.2]

        ```
    """

    nodes: Nodes
    ts: Float[Array, " nodes"]
    ys: Inexact[Array, "nodes size members"]
    live: Bool[Array, " nodes"]


class Accumulator[Values](NamedTuple):
    """Three functions that reduce a run to a few numbers, in constant memory.

    The last three attributes serve Lyapunov exponents, and others can leave them out.

    Attributes:
        start: `start(y)`, the running total at t0. `y` has the shape (size, members).
        update: `update(total, block)`, the total after a `Block`.
        finish: `finish(total)`, the result: arrays with the members on axis 0.
        tangents: how many tangents the run must carry.
        due: `due(nodes)`, whether to renormalise them after a block.
        grow: `grow(total, nodes, growth)` takes in the logarithms of their growth,
            which are NaN for a block that crosses a jump of the field.

    Example:
        The greatest value of the first component.

        ```pycon
        >>> highest = fj.measures.Accumulator(
        ...     start=lambda y: y[0],
        ...     update=lambda top, block: jnp.maximum(top, block.ys[:, 0].max(0)),
        ...     finish=lambda top: top,
        ... )
        >>> highest.start(np.array([[1.0, 2.0]])).tolist()
        [1.0, 2.0]

        ```
    """

    start: Callable[[States], PyTree]
    update: Callable[[PyTree, Block], PyTree]
    finish: Callable[[PyTree], Values]
    tangents: int = 0
    due: Callable[[Nodes], Bool[Array, ""] | bool] = lambda nodes: False
    grow: Callable[[PyTree, Nodes, Growth], PyTree] = lambda total, nodes, growth: total

    def then[Other](self, step: Callable[[Values], Other]) -> "Accumulator[Other]":
        """This accumulator, with `step` applied to its result."""
        start, update, finish = self[:3]
        return Accumulator(
            start,
            update,
            lambda total: step(finish(total)),
            self.tangents,
            self.due,
            self.grow,
        )


class Measure[Values](Protocol):
    """All that `simulate` asks of a measure."""

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Values]: ...


def together(parts: Sequence[Accumulator[PyTree]]) -> Accumulator[list[PyTree]]:
    """Several accumulators in one run, which give a list."""

    def each(method: str) -> Callable[..., list[PyTree]]:
        return lambda totals, *inputs: [
            getattr(part, method)(total, *inputs)
            for part, total in zip(parts, totals, strict=True)
        ]

    return Accumulator(
        start=lambda y: [part.start(y) for part in parts],
        update=each("update"),
        finish=each("finish"),
        tangents=max(part.tangents for part in parts),
        due=lambda nodes: functools.reduce(
            jnp.logical_or, (p.due(nodes) for p in parts)
        ),
        grow=each("grow"),
    )


def for_one_run[Values](batched: Accumulator[Values]) -> Accumulator[Values]:
    """An accumulator for states without an axis of members."""

    def update(total: PyTree, block: Block) -> PyTree:
        return batched.update(total, block._replace(ys=block.ys[..., None]))

    return batched._replace(
        start=lambda y: batched.start(y[..., None]),
        update=update,
        grow=lambda total, nodes, growth: batched.grow(total, nodes, growth[..., None]),
    ).then(lambda values: jax.tree.map(lambda x: x[0], values))
