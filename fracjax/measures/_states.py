"""Measures that reduce the states themselves."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

from .._equation.system import System
from .._input.components import Component
from .._input.states import from_real, leading, to_real, unflatten
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, Block, States
from .._simulate.problem import Problem
from ._base import AbstractMeasure
from ._settings import Steps, check_transient, setting, skipped_steps
from ._views import Printed, Series, Variables, flat_states, state_columns

_STATISTICS = "mean", "min", "max"


class Final(AbstractMeasure[PyTree[Array]]):
    """The state at t1.

    Example:
        y′ = a cos t from 0 is solved by a sin t.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> final = fj.measures.Final()
        >>> grid = fj.sweep(wave, {"args": [1, 2]}, np.pi / 2, 0.01, measure=final)
        >>> grid.values.round(3).tolist()
        [1.0, 2.0]

        ```
    """

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[PyTree[Array]]:
        return Accumulator(
            start=lambda y: y,
            update=lambda _, block: block.ys[-1],
            finish=lambda y: unflatten(problem.system.y0, y.T),
        )

    def variables(self, values: PyTree[Array], system: System) -> Variables:
        return {"final": (("component",), flat_states(values, system))}

    def view(
        self, values: PyTree[Array], system: System, component: Component | None
    ) -> Series:
        return Series(state_columns(values, system, component))


class Extent(Printed):
    """What `Range` gives. Each attribute has the structure of the state.

    Attributes:
        mean: the mean of each component.
        min: its least value.
        max: its greatest value.

    Example:
        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> extent = fj.sweep(
        ...     wave, {"args": [1, 2]}, 8 * np.pi, 0.01, measure=fj.measures.Range()
        ... ).values
        >>> (extent.max - extent.min).round(3).tolist()
        [2.0, 4.0]

        ```
    """

    mean: PyTree[Array]
    min: PyTree[Array]
    max: PyTree[Array]


class Range(AbstractMeasure[Extent]):
    """The mean and range of the steps after a transient. Gives an `Extent`.

    The real and imaginary parts of a complex component have a range each.

    Args:
        transient: the time to skip after t0. Defaults to half the span.

    Example:
        y = a sin t goes down to −a.

        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> extent = fj.measures.Range()
        >>> grid = fj.sweep(wave, {"args": [1, 2]}, 8 * np.pi, 0.01, measure=extent)
        >>> grid.values.min.round(3).tolist()
        [-1.0, -2.0]

        ```
    """

    transient: float | None = setting(None)

    def check(self, system: System, grid: Grid) -> None:
        check_transient(self.transient, grid, needed=1)

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Extent]:
        def as_states(parts: Float[Array, "parts members"]) -> PyTree[Array]:
            return unflatten(problem.system.y0, from_real(parts, problem.y0).T)

        flat = extent_between(skipped_steps(self.transient, grid), grid.steps)
        return flat.then(lambda extent: jax.tree.map(as_states, extent))

    def variables(self, values: Extent, system: System) -> Variables:
        return {
            name: (("component",), flat_states(getattr(values, name), system))
            for name in _STATISTICS
        }

    def view(
        self, values: Extent, system: System, component: Component | None
    ) -> Series:
        labelled = [
            (f"{name} {label}", column)
            for name in _STATISTICS
            for label, column in state_columns(
                getattr(values, name), system, component or 0
            )
        ]
        return Series(labelled)


_Counted = tuple[Int[Array, ""], Extent]


def extent_between(after: Steps, last: Steps) -> Accumulator[Extent]:
    """The `Extent` of the flat state's real unknowns, over the nodes (after, last]."""

    def start(y: States) -> _Counted:
        zeros = jnp.zeros_like(to_real(y))
        return jnp.zeros((), jnp.int32), Extent(zeros, zeros + jnp.inf, zeros - jnp.inf)

    def update(total: _Counted, block: Block) -> _Counted:
        (count, old), parts = total, jax.vmap(to_real)(block.ys)
        inside = leading((block.nodes > after) & (block.nodes <= last), parts.ndim)
        count += inside.sum(dtype=jnp.int32)
        # A running mean, since a long sum would stall in float32.
        excess = jnp.where(inside, parts - old.mean[None], 0).sum(0)
        return count, Extent(
            old.mean + excess / jnp.maximum(count, 1),
            jnp.minimum(old.min, jnp.where(inside, parts, jnp.inf).min(0)),
            jnp.maximum(old.max, jnp.where(inside, parts, -jnp.inf).max(0)),
        )

    return Accumulator(start, update, lambda total: total[1])
