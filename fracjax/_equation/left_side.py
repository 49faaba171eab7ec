"""The left side of an equation, and how it becomes an ordinary system.

The solvers know only D^order y = f, with an order for each component. A left side says
which field and which orders of that form its equation comes to. Other code asks it, and
does not look at what kind it is.
"""

import abc
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import numpy as np
from jaxtyping import Array, PyTree

from .._input.checks import Check
from .._input.functions import Function, field_at
from .._input.states import Time
from .orders import Orders, order_checks, orders_at, read_orders

Bounds = dict[str, tuple[np.ndarray | float, np.ndarray | float]]


class Layout(NamedTuple):
    """How the state is built from the unknown y.

    Attributes:
        rows: how many arrays of y's shape the flat state holds. The first is y.
        driven: the row in whose equation f stands.
    """

    rows: int
    driven: int


class AbstractLeftSide(eqx.Module):
    """What stands opposite f.

    Attributes:
        text: how it prints.
        whole_name: what `whole_orders` are called in a report.
        orders_by_component: whether `System.order` has the structure of the state.
    """

    text: ClassVar[str]
    whole_name: ClassVar[str]
    orders_by_component: ClassVar[bool]

    @abc.abstractmethod
    def read(
        self, order: PyTree, y0: PyTree[Array], delay: PyTree
    ) -> tuple[Self, Orders]:
        """This left side and the orders as arrays, once they are seen to fit."""

    @abc.abstractmethod
    def value_checks(self, order: Orders, y0: PyTree[Array]) -> list[Check]:
        """The conditions on the values of the orders and of the start."""

    @abc.abstractmethod
    def field(
        self,
        f: Function,
        t: Time,
        y: PyTree[Array],
        lagged: PyTree[Array] | None,
        args: PyTree,
    ) -> PyTree[Array]:
        """The field of the ordinary system."""

    @abc.abstractmethod
    def orders_at(
        self, order: Orders, t: Time, args: PyTree, y0: PyTree[Array]
    ) -> PyTree[Array]:
        """The orders of the ordinary system, which broadcast against the state."""

    @abc.abstractmethod
    def bounds(self, y0: PyTree[Array], margin: float) -> Bounds:
        """The least and greatest `"order"` and `"y0"`, `margin` inside any open end."""

    @abc.abstractmethod
    def whole_orders(self, order: np.ndarray) -> np.ndarray:
        """The orders of the classical equation that this one generalises."""

    @property
    def layout(self) -> Layout:
        return Layout(rows=1, driven=0)

    def terms(self, order: Orders) -> tuple[np.ndarray, np.ndarray] | None:
        """If several derivatives of y are summed, their orders and coefficients.

        The coefficients are divided by that of the highest term.
        """
        return None

    def restart(self, y: PyTree[Array]) -> PyTree[Array]:
        """The `y0` of a run that begins, without memory, where another has ended."""
        return y


class SingleTerm(AbstractLeftSide):
    """One Caputo derivative of each component: the ordinary system itself."""

    text: ClassVar[str] = "D^order y"
    whole_name: ClassVar[str] = "order 1"
    orders_by_component: ClassVar[bool] = True

    def read(
        self, order: PyTree, y0: PyTree[Array], delay: PyTree
    ) -> tuple[Self, Orders]:
        return self, read_orders(order, y0)

    def value_checks(self, order: Orders, y0: PyTree[Array]) -> list[Check]:
        return order_checks(order)

    def field(
        self,
        f: Function,
        t: Time,
        y: PyTree[Array],
        lagged: PyTree[Array] | None,
        args: PyTree,
    ) -> PyTree[Array]:
        return field_at(f, t, y, lagged, args)

    def orders_at(
        self, order: Orders, t: Time, args: PyTree, y0: PyTree[Array]
    ) -> PyTree[Array]:
        return orders_at(order, t, args, y0)

    def bounds(self, y0: PyTree[Array], margin: float) -> Bounds:
        return {"order": (margin, 2 - margin), "y0": (-np.inf, np.inf)}

    def whole_orders(self, order: np.ndarray) -> np.ndarray:
        return np.ones_like(order)
