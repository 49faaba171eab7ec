"""A multi-term equation, reduced to a system with orders of at most 1.

Let the highest order a lie in (m − 1, m], and w = D^a y. The state is y, y′, …, y^(m−1)
and then D^b y for each fractional lower order b. The latter start from zero, and are
integrals: of y^(⌈b⌉) where the state has that, and otherwise of w.
"""

import math
from collections.abc import Sequence
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Bool, Float, Inexact, PyTree

from .._input.arrays import as_inexact, as_real
from .._input.checks import Check, Numeric, is_finite
from .._input.functions import Function, check_signature, field_at
from .._input.states import Time, leading
from .._jax.tracers import concrete, is_traced
from .left_side import AbstractLeftSide, Bounds, Layout
from .orders import form_of
from .system import System

PerTerm = Float[Array, " terms"]
Rows = Inexact[Array, "rows *y"]

_HIGHEST_ORDER = 100


def multi_term(
    f: Function,
    orders: npt.ArrayLike,
    coefficients: npt.ArrayLike,
    initial: npt.ArrayLike,
    args: PyTree = None,
) -> System:
    """The equation Σ coefficients[k] D^orders[k] y = f(t, y, args), as a `System`.

    Its state is y, y′, … and then each fractional lower term. The terms keep their
    places in the names `"order[k]"` and `"coefficients[k]"`. An order can change
    between the whole numbers around it; a whole order below the highest is fixed.

    Args:
        f: the right-hand side `f(t, y, args)`, which may be nonlinear in y.
        orders: the order of each term, in any sequence. Order 0 is y itself.
        coefficients: the number in front of each term.
        initial: (y, y′, …) at t0: as many as the highest order, rounded up. Each is a
            number or an array.
        args: parameters for `f`.

    Returns:
        A system for any verb. Its `f` and `order` are those given here.

    Example:
        y″ + y = 0 from y = 0 and y′ = 1 is solved by sin t.

        ```pycon
        >>> spring = fj.multi_term(lambda t, y, args: 0.0, [2, 0], [1, 1], [0, 1])
        >>> round(float(fj.solve(spring, t1=np.pi / 2, dt=0.001).ys[-1, 0]), 4)
        1.0

        ```
    """
    check_signature("f", f, "t, y, args")
    values, traced = _values(orders)
    highest = int(np.argmax(values))
    fractional = tuple(
        k
        for k, order in enumerate(values)
        if k != highest and order > 0 and (order % 1 or traced[k])
    )
    ceilings = tuple(map(math.ceil, values))
    factors = as_inexact("coefficients", coefficients)
    left = MultiTerm(factors, highest, ceilings, fractional)
    y0 = _initial_state(initial, left.depth, len(fractional))
    names = ["y" + "′" * j for j in range(left.depth)]
    names += [f"D^order[{k}] y" for k in fractional]
    aliases = {"orders": "order", "coefficients": "left_side[coefficients]"}
    names = names if y0.ndim == 1 else None
    return System(f, y0, orders, args, names=names, aliases=aliases, left_side=left)


class MultiTerm(AbstractLeftSide):
    """Σ coefficients[k] D^order[k] y.

    Attributes:
        highest: the term with the highest order.
        ceilings: each term's order, rounded up.
        fractional: the lower terms that have a component of their own.
    """

    coefficients: Inexact[Array, " terms"]
    highest: int = eqx.field(static=True)
    ceilings: tuple[int, ...] = eqx.field(static=True)
    fractional: tuple[int, ...] = eqx.field(static=True)

    text: ClassVar[str] = "Σ coefficients[k] D^order[k] y"
    whole_name: ClassVar[str] = "whole orders"
    orders_by_component: ClassVar[bool] = False

    @property
    def depth(self) -> int:
        """The number of whole derivatives in the state, y included."""
        return self.ceilings[self.highest]

    @property
    def layout(self) -> Layout:
        return Layout(rows=self.depth + len(self.fractional), driven=self.depth - 1)

    def field(self, f: Function, t: Time, y: Rows, lagged: None, args: PyTree) -> Rows:
        places = {k: self.depth + i for i, k in enumerate(self.fractional)}
        lower = (
            self.coefficients[k] * y[places.get(k, ceiling)]
            for k, ceiling in enumerate(self.ceilings)
            if k != self.highest
        )
        force = field_at(f, t, y[0], None, args) - sum(lower)
        chain = [*y[: self.depth], force / self.coefficients[self.highest]]
        return jnp.stack(chain[1:] + [chain[self.ceilings[k]] for k in self.fractional])

    def orders_at(
        self, order: PerTerm, t: Time, args: PyTree, y0: Rows
    ) -> Float[Array, "rows ..."]:
        top = order[self.highest]
        chain = [1.0] * (self.depth - 1) + [top - (self.depth - 1)]
        gaps = [
            (top if self.ceilings[k] == self.depth else self.ceilings[k]) - order[k]
            for k in self.fractional
        ]
        return leading(jnp.array(chain + gaps), y0.ndim)

    def read(self, order: PyTree, y0: Rows, delay: PyTree) -> tuple[Self, PerTerm]:
        order = _constant_orders(order, delay)
        coefficients = as_inexact("coefficients", self.coefficients)
        if not order.shape == coefficients.shape == (len(self.ceilings),):
            raise ValueError(
                f"The equation has {len(self.ceilings)} terms, but orders has shape "
                f"{order.shape} and coefficients has shape {coefficients.shape}. Give "
                "one of each for every term, or name one term, as in 'order[1]'."
            )
        if np.shape(y0)[:1] != (self.layout.rows,):
            raise ValueError(
                "y0 does not fit the state of this multi-term equation. Name one "
                "initial value: 'y0[0]' is y and 'y0[1]' is y′."
            )
        return eqx.tree_at(lambda left: left.coefficients, self, coefficients), order

    def value_checks(self, order: PerTerm, y0: Rows) -> list[Check]:
        terms = np.arange(len(self.ceilings))
        whole, derived = self._whole(), self._derived(y0)
        return [
            (_in_place, _out_of_place, order, np.array(self.ceilings), whole, terms),
            (_below_highest, _overtakes, order, terms == self.highest),
            (_leads, _bad_coefficient, self.coefficients, terms == self.highest),
            (_from_zero, _bad_start, y0, derived),
        ]

    def bounds(self, y0: Rows, margin: float) -> Bounds:
        ceilings = np.array(self.ceilings, float)
        reach = np.broadcast_to(np.where(self._derived(y0), 0, np.inf), y0.shape)
        floors = np.where(self._whole(), ceilings, ceilings - 1 + margin)
        return {"order": (floors, ceilings), "y0": (-reach, reach)}

    def whole_orders(self, order: np.ndarray) -> np.ndarray:
        return np.ceil(order)

    def terms(self, order: PerTerm) -> tuple[np.ndarray, np.ndarray]:
        coefficients = np.asarray(self.coefficients, complex)
        return np.asarray(order, float), coefficients / coefficients[self.highest]

    def restart(self, y: Rows) -> Rows:
        return y.at[self.depth :].set(0)

    def _whole(self) -> Bool[np.ndarray, " terms"]:
        """Which terms have a whole order below the highest, which cannot change."""
        return ~np.isin(range(len(self.ceilings)), (self.highest, *self.fractional))

    def _derived(self, y0: Rows) -> Bool[np.ndarray, "rows ..."]:
        """Which rows are fractional derivatives."""
        return (np.arange(len(y0)) >= self.depth).reshape(-1, *(1,) * (y0.ndim - 1))


def _values(orders: npt.ArrayLike) -> tuple[list[float], list[bool]]:
    """The orders, and which of them are being differentiated."""
    seen = concrete(_constant_orders(orders))
    if seen is None:
        raise TypeError(
            "orders fix the structure of a multi-term equation, so they cannot be "
            "traced. Build it outside jit and vmap, and inside call "
            "system.replace(order=orders)."
        )
    in_range = (seen >= 0) & (seen <= _HIGHEST_ORDER)
    if seen.ndim != 1 or not seen.any() or not in_range.all():
        raise ValueError(
            f"orders is {seen}. Give a flat sequence of orders from 0 to "
            f"{_HIGHEST_ORDER}, of which at least one is above 0."
        )
    if np.sum(seen == seen.max()) > 1:
        raise ValueError(
            f"Two terms have the highest order, {seen.max():g}. Merge them, by adding "
            "their coefficients."
        )
    parts = orders if isinstance(orders, Sequence) else [orders] * len(seen)
    return seen.tolist(), [is_traced(part) for part in parts]


def _initial_state(initial: npt.ArrayLike, depth: int, zeros: int) -> Rows:
    values = as_inexact("initial", initial)
    values = values if values.ndim else values[None]
    if len(values) != depth:
        raise ValueError(
            f"initial has {len(values)} entries, but the highest order needs {depth}. "
            f"Give (y, y′, …) at t0, up to the derivative of order {depth - 1}."
        )
    with jax.ensure_compile_time_eval():
        return jnp.pad(values, [(0, zeros)] + [(0, 0)] * (values.ndim - 1))


def _constant_orders(orders: PyTree, delay: PyTree = None) -> PerTerm:
    """The orders as an array, if the equation is of a kind that can be reduced."""
    if delay is not None or form_of(orders) is not None:
        what = "a VariableOrder" if delay is None else "a delay"
        raise ValueError(
            f"A multi-term equation cannot take {what}. Write it as a System with a "
            "component for each derivative, and solve that with a dt."
        )
    return as_real("orders", orders)


def _in_place(
    order: Numeric, ceiling: Numeric, whole: Numeric, term: Numeric
) -> Numeric:
    return (order == ceiling) | (~whole & (ceiling - 1 < order) & (order < ceiling))


def _out_of_place(order: float, ceiling: int, whole: bool, term: int) -> Exception:
    place = f"at {ceiling}" if whole else f"in ({ceiling - 1}, {ceiling}]"
    return ValueError(
        f"order[{term}] is {order:g}, but the structure of this multi-term equation "
        f"holds it {place}. Call multi_term again with the new order."
    )


def _below_highest(order: Numeric, highest: Numeric) -> Numeric:
    return order <= (order * highest).sum(-1, keepdims=True)


def _overtakes(order: float, highest: bool) -> Exception:
    return ValueError(
        f"A lower term's order, {order:g}, exceeds that of the highest term. Call "
        "multi_term again with the new orders."
    )


def _leads(coefficient: Numeric, highest: Numeric) -> Numeric:
    return is_finite(coefficient) & (~highest | (coefficient != 0))


def _bad_coefficient(coefficient: float, highest: bool) -> Exception:
    return ValueError(
        f"coefficients holds {coefficient:g}. They must be finite, and that of the "
        "highest order must not be zero: leave such a term out."
    )


def _from_zero(y0: Numeric, derived: Numeric) -> Numeric:
    return ~derived | (y0 == 0)


def _bad_start(y0: float, derived: bool) -> Exception:
    return ValueError(
        f"y0 sets a fractional derivative to {y0:g}, but those start from zero. Set "
        "only y and its whole derivatives, which come first in the state."
    )
