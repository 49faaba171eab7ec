"""The forms in which a measure's values are shown: drawn, labelled or printed."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Float, Inexact, Int, PyTree, Shaped

from .._equation.system import System
from .._input.components import Component, component_names, labelled_columns

if TYPE_CHECKING:
    from matplotlib.typing import ColorType

# For each name, the dimensions after that of the members, and the values.
Variables = dict[str, tuple[tuple[str, ...], Shaped[np.ndarray, "members ..."]]]
Labelled = list[tuple[str, Shaped[np.ndarray, "members ..."]]]


class Series(NamedTuple):
    """Numbers for each member, drawn as curves over one name or a map over two.

    Attributes:
        labelled: pairs of a label and one number for each member. A map shows the
            first.
        signed: whether zero gets a line, or the middle colour.
        errors: a standard error for each pair, if curves are to have bands.

    Example:
        ```pycon
        >>> view = fj.measures.Series([("gain", np.array([-1.0, 2.0]))], signed=True)
        >>> [label for label, _ in view.labelled]
        ['gain']

        ```
    """

    labelled: Labelled
    signed: bool = False
    errors: Sequence[Float[np.ndarray, " members"]] = ()


class Points(NamedTuple):
    """A column of points for each member, as in a bifurcation diagram.

    Attributes:
        label: what the points are.
        values: a row for each member, padded with NaN.
        note: a caveat to print above the figure.
        rests: where each member that has no points ended, and NaN for the others.

    Example:
        The first member has one point, and the second has two.

        ```pycon
        >>> view = fj.measures.Points("spikes", np.array([[1.0, np.nan], [0.5, 1.5]]))
        >>> np.isfinite(view.values).sum(1).tolist()
        [1, 2]

        ```
    """

    label: str
    values: Float[np.ndarray, "members keep"]
    note: str = ""
    rests: Float[np.ndarray, " members"] | None = None


class Classes(NamedTuple):
    """A class for each member, drawn as levels over one name or a map over two.

    Attributes:
        which: each member's class, as an index into `names` and `colours`.
        names: a name for each class.
        colours: a Matplotlib colour for each class.

    Example:
        ```pycon
        >>> view = fj.measures.Classes(np.array([1, 0]), ["off", "on"], ["k", "y"])
        >>> [view.names[i] for i in view.which]
        ['on', 'off']

        ```
    """

    which: Int[np.ndarray, " members"]
    names: Sequence[str]
    colours: Sequence["ColorType"]


View = Series | Points | Classes


class Printed(eqx.Module):
    """A result that prints its numbers, and not just their shapes."""

    def __repr__(self) -> str:
        shown = (field.name for field in dataclasses.fields(self) if field.repr)
        parts = ", ".join(f"{name}={getattr(self, name)}" for name in shown)
        return f"{type(self).__name__}({parts})"


def state_columns(
    states: PyTree[Array],
    system: System,
    component: Component | None = None,
    leading_axes: int = 1,
) -> Labelled:
    """One component of many states, or all of them, with their labels."""
    names = component_names(system.names, system.y0)
    return labelled_columns(names, states, leading_axes, component)


def flat_states(
    states: PyTree[Array], system: System, leading_axes: int = 1
) -> Inexact[np.ndarray, "*leading size"]:
    """Many states with their components on one last axis."""
    columns = state_columns(states, system, None, leading_axes)
    return np.stack([column for _, column in columns], -1)
