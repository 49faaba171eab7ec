"""What sweeps ask of a measure."""

import abc

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Bool

from .._equation.system import System
from .._input.components import Component, component_names, labelled_columns
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator
from .._simulate.problem import Problem
from ._views import Series, Variables, View

Refusals = dict[str, Bool[np.ndarray, " members"]]


class AbstractMeasure[Values](eqx.Module):
    """What a sweep keeps of each run. A subclass gives its `accumulator`.

    It then works alone or among other measures, on every device, and with a directory.
    Its settings are its fields, as in any `equinox.Module`. The other methods have
    defaults, and are given the values as NumPy arrays with the members on axis 0.

    Example:
        The time that the first component spends above a level. For y = speed · t up to
        t = 2, that is 2 − level / speed.

        ```pycon
        >>> class TimeAbove(fj.measures.AbstractMeasure):
        ...     level: float
        ...     def accumulator(self, problem, grid):
        ...         def update(steps, block):
        ...             above = block.ys[:, 0] > self.level  # (steps, members)
        ...             return steps + (above & block.live[:, None]).sum(0)
        ...         return fj.measures.Accumulator(
        ...             start=lambda y: jnp.zeros(y.shape[-1]),
        ...             update=update,
        ...             finish=lambda steps: steps * grid.dt,
        ...         )
        >>> drift = fj.System(lambda t, y, speed: speed, y0=0.0, order=1.0, args=1.0)
        >>> over = {"args": [1, 2]}
        >>> grid = fj.sweep(drift, over, t1=2, dt=0.001, measure=TimeAbove(1.0))
        >>> grid.values.round(2).tolist()
        [1.0, 1.5]

        ```
    """

    @abc.abstractmethod
    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[Values]:
        """The functions that reduce a batch of runs, written with `jax.numpy`.

        Args:
            problem: the runs. `problem.system` is any one of their systems. To read a
                swept quantity, use `problem.per_member(function, *axes)`. It maps
                `function(system, *inputs)` over the members, given −1 for each input
                that has them on its last axis and None for each that they share.
            grid: the steps. It has `origin` (t0), `end` (t1), `dt`, the Python integer
                `steps`, and `time(nodes)`.

        Returns:
            An accumulator whose result is any PyTree of arrays with the members on
            axis 0.
        """

    def check(self, system: System, grid: Grid) -> None:
        """Raise an error, before anything runs, if the settings do not suit the run.

        Args:
            system: one of the members.
            grid: the steps, in Python numbers.
        """

    def refusals(self, values: Values) -> Refusals:
        """Why a run that succeeded may yet have no answer. A sweep warns of each.

        Args:
            values: what the accumulator gave.

        Returns:
            For each reason, as a sentence, the members that it concerns.
        """
        return {}

    def variables(self, values: Values, system: System) -> Variables:
        """The values as named arrays, for `Sweep.to_xarray` and the printed summary.

        By default each array is named `value`, followed by its keys in the PyTree.

        Args:
            values: what the accumulator gave.
            system: one of the members.

        Returns:
            For each name, the names of the axes after the first, and the array. An
            axis named "component" is labelled with the system's components.
        """
        variables: Variables = {}
        for path, array in jax.tree.leaves_with_path(values):
            keys = jax.tree_util.keystr(path, simple=True, separator="_")
            name = f"value_{keys}" if keys else "value"
            axes = tuple(f"{name}_{i}" for i in range(array.ndim - 1))
            variables[name] = axes, array
        return variables

    def view(self, values: Values, system: System, component: Component | None) -> View:
        """What `Sweep.plot` draws. By default it is a curve for each number.

        Args:
            values: what the accumulator gave.
            system: one of the members.
            component: what the caller of `plot` chose to see, if anything.

        Returns:
            A `Series`, `Points` or `Classes`.
        """
        first = jax.tree.map(lambda x: x[0], values)
        names = component_names(None, {"value": first})
        return Series(labelled_columns(names, values, 1, component))
