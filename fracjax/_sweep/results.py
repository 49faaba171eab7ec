"""What sweeps return, and the warning about their failures."""

import dataclasses
import warnings
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import Bool, Float, Int, PyTree

from .._equation.system import System
from .._input.components import Component, component_names
from .._output.results import RESULTS
from .._output.summaries import Rows, outcomes, spread, summary
from .._plot import figures
from ..measures import AbstractMeasure
from ..measures._several import Several
from ..measures._views import Variables, View
from . import display
from .request import Changes, changes_for

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Sweep:
    """The result of `sweep`, in NumPy arrays with one leading axis per swept name.

    Attributes:
        axes: the swept values, by name.
        values: what the measure gave. For members that failed it is NaN, or −1.
        result: how each run ended, as a number of `RESULTS`.
        failure_time: when each run failed, or infinity.
        measure: what was kept of each run.
        system: the member with the largest of each swept value.

    Example:
        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> grid = fj.sweep(decay, {"order": [0.5, 1], "y0": [1, 2]}, t1=1, dt=0.001)
        >>> grid.ok.tolist()
        [[True, True], [True, True]]
        >>> round(grid.to_xarray().final.sel(order=1, y0=1).item(), 3)  # 1 / e
        0.368

        ```
    """

    axes: Changes
    values: PyTree
    result: Int[np.ndarray, "*members"]
    failure_time: Float[np.ndarray, "*members"]
    measure: AbstractMeasure
    system: System

    @property
    def ok(self) -> Bool[np.ndarray, "*members"]:
        """Which members succeeded."""
        return self.result == RESULTS.successful

    def __getitem__(self, key: str | int) -> "Sweep":
        """The sweep with just one of its several measures.

        Args:
            key: the measure's key in a dict, or its position in a list.
        """
        parts = self.measure.keyed() if isinstance(self.measure, Several) else {}
        if key not in parts:
            raise KeyError(
                f"{key!r} is not among this sweep's measures, {list(parts)}."
            )
        found = self.values[key], self.result, self.failure_time
        return Sweep(self.axes, *found, parts[key], self.system)

    def __repr__(self) -> str:
        rows = [(f"over {name}", spread(x)) for name, x in self.axes.items()]
        rows.append(("measure", display.measure_text(self.measure)))
        rows += self._findings()
        for member in np.flatnonzero(self.result == RESULTS.bad_order)[:1]:
            rows.append((RESULTS.bad_order.name, _cause(self, int(member))))
        return summary(f"{type(self).__name__}: {outcomes(self.result)}", rows)

    def to_xarray(self) -> "xarray.Dataset":
        """The result with labelled dimensions, ready for `.to_netcdf(path)`.

        Returns:
            The measure's arrays, `ok`, `result` and `failure_time`, with a dimension
            for each swept name. A complex array is split into two real ones.
        """
        names = "ok", "result", "failure_time"
        ending = {name: ((), getattr(self, name).ravel()) for name in names}
        components = component_names(self.system.names, self.system.y0)
        return display.dataset(self.axes, self._variables() | ending, components)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        component: Component | None = None,
        **style: object,
    ) -> "Axes | list[Axes]":
        """Draw the values over one name, or as a map over two, and mark the failures.

        Args:
            ax: where to draw. Of several measures it shows the first. By default each
                gets a panel of a new figure.
            component: the index or name of the one to show. A map defaults to the
                first.
            **style: keywords for Matplotlib.

        Returns:
            The Axes, or a list of the panels.
        """
        if ax is None and (panels := measure_panels(self.measure)):
            for key, panel in panels.items():
                self[key].plot(panel, component=component, **style)
            return figures.stacked(list(panels.values()))
        view = self._view(component)
        return display.draw(ax, self.axes, view, self.ok.ravel(), style)

    def _view(self, component: Component | None) -> View:
        return self.measure.view(by_member(self), self.system, component)

    def _findings(self) -> Rows:
        return display.findings(self._variables(), self.ok.ravel())

    def _variables(self) -> Variables:
        return self.measure.variables(by_member(self), self.system)


class Bifurcation(Sweep):
    """The result of `bifurcation`: a `Sweep` with the maxima at hand.

    Attributes:
        values: a `measures.Peaks`.

    Example:
        ```pycon
        >>> wave = fj.System(lambda t, y, a: a * jnp.cos(t), 0.0, order=1.0, args=1.0)
        >>> diagram = fj.bifurcation(wave, {"args": [0, 2]}, t1=8 * np.pi, dt=0.01)
        >>> diagram.count.tolist(), diagram.maxima.round(3).tolist()
        ([0, 2], [[nan, nan], [2.0, 2.0]])

        ```
    """

    @property
    def count(self) -> Int[np.ndarray, "*members"]:
        """How many maxima each member had, kept or not."""
        return self.values.count

    @property
    def maxima(self) -> Float[np.ndarray, "*members k"]:
        """Each member's latest maxima, in order of time, padded with NaN."""
        return self.values.maxima[..., : max(1, self.count.max())]

    @property
    def truncated(self) -> Bool[np.ndarray, "*members"]:
        """Which members had more maxima than were kept."""
        return self.values.truncated


def by_member(found: Sweep) -> PyTree[np.ndarray]:
    """A sweep's values with its grid flattened, as its measure gave them."""
    members, names = found.result.size, found.result.ndim
    return jax.tree.map(lambda x: x.reshape(members, *x.shape[names:]), found.values)


def measure_panels(measure: AbstractMeasure) -> "dict[str | int, Axes]":
    """New Axes for each of several measures, by its key. A single one gets none."""
    if not isinstance(measure, Several):
        return {}
    keys = measure.keyed()
    return dict(zip(keys, figures.panels(len(keys)), strict=True))


class SweepWarning(RuntimeWarning):
    """Some members of a sweep failed, or have no answer.

    Example:
        The lower term's order must not pass that of the highest.

        ```pycon
        >>> import warnings
        >>> terms = fj.multi_term(lambda t, y, args: -y, [0.9, 0.4], [1, 1], [1.0])
        >>> over = {"order[0]": [0.9, 0.5], "order[1]": [0.3, 0.8]}
        >>> with warnings.catch_warnings(action="ignore", category=fj.SweepWarning):
        ...     grid = fj.sweep(terms, over, t1=1, dt=0.001)
        >>> grid.ok.tolist()
        [[True, True], [True, False]]

        ```
    """


def warn_of_failures(found: Sweep) -> None:
    """Warn of members without an answer, at the line of the user's call to a verb."""
    ok = found.ok.ravel()
    messages = [
        f"{count} of {ok.size} members have no answer. {reason}"
        for reason, refused in found.measure.refusals(by_member(found)).items()
        if (count := np.count_nonzero(refused & ok))
    ]
    if not ok.all():
        messages.append(_failures(found))
    for message in messages:
        warnings.warn(message, SweepWarning, stacklevel=3)


def _failures(found: Sweep) -> str:
    """How many members failed, and what became of the first with each cause."""
    failed = np.flatnonzero(~found.ok)
    _, firsts = np.unique(found.result.flat[failed], return_index=True)
    first, *others = (_account(found, int(i)) for i in failed[np.sort(firsts)])
    return (
        f"{len(failed)} of {found.ok.size} members failed; they are False in .ok and "
        f"NaN in the values. The first, {first}"
    ) + "".join(f"\nAnother, {account}" for account in others)


def _account(found: Sweep, member: int) -> str:
    changes = changes_for(found.axes, np.array(member))
    where = ", ".join(f"{name} = {value}" for name, value in changes.items())
    time = found.failure_time.flat[member]
    return f"with {where}, failed at t = {time:.6g}. {_cause(found, member)}"


def _cause(found: Sweep, member: int) -> str:
    """Why a member failed, and the remedy."""
    try:
        # A compiled run only marks values that clash. Making the system says how.
        found.system.replace(**changes_for(found.axes, np.array(member)))
    except ValueError as error:
        return str(error)
    return RESULTS(found.result.flat[member]).message
