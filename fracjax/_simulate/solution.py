"""What a solve returns."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._input.components import Component, Components, component_names, labelled_columns
from .._jax.tracers import concrete
from .._output.results import RESULTS
from .._output.summaries import solution_summary
from .._plot import figures
from .checkpoint import Checkpoint

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Solution(eqx.Module):
    """The result of `solve`.

    Attributes:
        ts: the saved times.
        ys: the states, with time as the leading axis of every array.
        code: how the run ended, as a number of `RESULTS`.
        failure_time: when the run failed, or infinity if it did not.
        checkpoint: what `resume` continues from, if a `horizon` was declared.
        names: the system's labels for its components.

    Example:
        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, dt=0.001)
        >>> solution.ts.shape, solution.ys.shape, bool(solution.ok)
        ((1001,), (1001,), True)

        ```
    """

    ts: Float[Array, " saved"]
    ys: PyTree[Array]
    code: Int[Array, ""]
    failure_time: Float[Array, ""]
    checkpoint: Checkpoint | None = eqx.field(repr=False)
    names: tuple[str, ...] | None = eqx.field(static=True)

    def __repr__(self) -> str:
        ending = self.code, self.failure_time
        return solution_summary(self.ts, self.ys, *ending, self.names)

    @property
    def ok(self) -> Bool[Array, ""]:
        """Whether the run succeeded."""
        return self.code == RESULTS.successful

    @property
    def result(self) -> RESULTS | Int[Array, "*batch"]:
        """How the run ended. A traced or batched result stays an array of numbers."""
        seen = concrete(self.code)
        return self.code if seen is None or seen.ndim else RESULTS(int(seen))

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        components: Components = None,
        **style: object,
    ) -> "Axes":
        """Draw components over time.

        Args:
            ax: where to draw. Defaults to a new figure.
            components: which to draw, by index or name. Defaults to all.
            **style: passed to `ax.plot`.

        Returns:
            The Axes.
        """
        names, series = self._series(components)
        return figures.curves(ax, "t", np.asarray(self.ts), names, series, style)

    def plot_phase(
        self,
        ax: "Axes | None" = None,
        *,
        components: Sequence[Component] | None = None,
        transient: float = 0.0,
        **style: object,
    ) -> "Axes":
        """Draw two or three components against each other.

        Args:
            ax: where to draw. Defaults to a new figure.
            components: by index or name. Defaults to the first three, or as many as
                `ax` has dimensions.
            transient: the time to leave out at the start.
            **style: passed to `ax.plot`.

        Returns:
            The Axes.
        """
        names, series = self._series(components)
        if components is None:
            count = 3 if ax is None or ax.name == "3d" else 2
            names, series = names[:count], series[:count]
        ts = np.asarray(self.ts)
        late = ts >= ts.min() + transient
        if not late.any():
            raise ValueError(
                f"transient = {transient:g} leaves nothing to draw. Give a shorter one."
            )
        return figures.portrait(ax, names, [values[late] for values in series], style)

    def _series(self, components: Components) -> tuple[list[str], list[np.ndarray]]:
        """The chosen components as real series; a complex one gives two."""
        if self.ts.ndim != 1:
            raise ValueError(
                "This Solution holds a batch of runs. Pick one to plot, with "
                "jax.tree.map(lambda x: x[i], solution)."
            )
        names = component_names(self.names, jax.tree.map(lambda y: y[0], self.ys))
        return figures.real_series(labelled_columns(names, self.ys, 1, components))
