"""A multi-term equation, reduced to a system with orders of at most 1.

Let the highest order a lie in (m − 1, m], and w = D^a y. The state is y, y′, …, y^(m−1)
and then D^b y for each fractional lower order b. The latter start from zero, and are
integrals: of y^(⌈b⌉) where the state has that, and otherwise of w.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact

from .._input.arrays import as_inexact, as_real
from .._input.checks import Check, is_finite
from .._input.functions import field_at
from .._input.states import leading
from .orders import form_of

Orders = Float[Array, " terms"]


class MultiTermField(eqx.Module):
    """The field of Σ coefficients[k] D^order[k] y = f(t, y, args).

    Attributes:
        highest: the term with the highest order.
        ceilings: each term's order, rounded up.
        fractional: the lower terms that have a component of their own.
    """

    f: Callable
    coefficients: Inexact[Array, " terms"]
    highest: int = eqx.field(static=True)
    ceilings: tuple[int, ...] = eqx.field(static=True)
    fractional: tuple[int, ...] = eqx.field(static=True)

    @property
    def depth(self) -> int:
        """The number of whole derivatives in the state, y included."""
        return self.ceilings[self.highest]

    def __call__(self, t: Any, state: Inexact[Array, "parts *y"], args: Any) -> Array:
        places = {k: self.depth + i for i, k in enumerate(self.fractional)}
        lower = (
            self.coefficients[k] * state[places.get(k, ceiling)]
            for k, ceiling in enumerate(self.ceilings)
            if k != self.highest
        )
        force = field_at(self.f, t, state[0], None, args) - sum(lower)
        chain = [*state[: self.depth], force / self.coefficients[self.highest]]
        return jnp.stack(chain[1:] + [chain[self.ceilings[k]] for k in self.fractional])

    def component_orders(self, orders: Orders, ndim: int) -> Float[Array, "parts ..."]:
        """The orders of the reduced system."""
        top = orders[self.highest]
        chain = [1.0] * (self.depth - 1) + [top - (self.depth - 1)]
        gaps = [
            (top if self.ceilings[k] == self.depth else self.ceilings[k]) - orders[k]
            for k in self.fractional
        ]
        return leading(jnp.array(chain + gaps), ndim)

    def read(self, order: Any, y0: Any, delay: Any) -> tuple["MultiTermField", Orders]:
        """This field and its orders as arrays, once they are seen to fit."""
        order = constant_orders(order, delay)
        coefficients = as_inexact("coefficients", self.coefficients)
        if not order.shape == coefficients.shape == (len(self.ceilings),):
            raise ValueError(
                f"The equation has {len(self.ceilings)} terms, but orders has shape "
                f"{order.shape} and coefficients has shape {coefficients.shape}. Give "
                "one of each for every term, or name one term, as in 'order[1]'."
            )
        if np.shape(y0)[:1] != (self.depth + len(self.fractional),):
            raise ValueError(
                "y0 does not fit the state of this multi-term equation. Name one "
                "initial value: 'y0[0]' is y and 'y0[1]' is y′."
            )
        return eqx.tree_at(lambda field: field.coefficients, self, coefficients), order

    def value_checks(self, orders: Orders, y0: Array) -> list[Check]:
        """The conditions under which the reduction holds."""
        terms = np.arange(len(self.ceilings))
        whole, derived = self._whole(), self._derived(y0)
        return [
            (_in_place, _out_of_place, orders, np.array(self.ceilings), whole, terms),
            (_below_highest, _overtakes, orders, terms == self.highest),
            (_leads, _bad_coefficient, self.coefficients, terms == self.highest),
            (_from_zero, _bad_start, y0, derived),
        ]

    def limits(self, y0: Array, margin: float) -> dict[str, tuple[Any, Any]]:
        """The least and the greatest `order` and `y0` that keep this structure."""
        ceilings = np.array(self.ceilings, float)
        reach = np.broadcast_to(np.where(self._derived(y0), 0, np.inf), y0.shape)
        floors = np.where(self._whole(), ceilings, ceilings - 1 + margin)
        return {"order": (floors, ceilings), "y0": (-reach, reach)}

    def _whole(self) -> np.ndarray:
        return ~np.isin(range(len(self.ceilings)), (self.highest, *self.fractional))

    def _derived(self, y0: Array) -> np.ndarray:
        return (np.arange(len(y0)) >= self.depth).reshape(-1, *(1,) * (y0.ndim - 1))


def constant_orders(orders: Any, delay: Any = None) -> Orders:
    """The orders as an array, if the equation is of a kind that can be reduced."""
    if delay is not None or form_of(orders) is not None:
        what = "a VariableOrder" if delay is None else "a delay"
        raise ValueError(
            f"A multi-term equation cannot take {what}. Write it as a System with a "
            "component for each derivative, and solve that with a dt."
        )
    return as_real("orders", orders)


def _in_place(order: Any, ceiling: Any, whole: Any, term: Any) -> Any:
    return (order == ceiling) | (~whole & (ceiling - 1 < order) & (order < ceiling))


def _out_of_place(order: float, ceiling: int, whole: bool, term: int) -> Exception:
    place = f"at {ceiling}" if whole else f"in ({ceiling - 1}, {ceiling}]"
    return ValueError(
        f"order[{term}] is {order:g}, but the structure of this multi-term equation "
        f"holds it {place}. Call multi_term again with the new order."
    )


def _below_highest(order: Any, highest: Any) -> Any:
    return order <= (order * highest).sum(-1, keepdims=True)


def _overtakes(order: float, highest: bool) -> Exception:
    return ValueError(
        f"A lower term's order, {order:g}, exceeds that of the highest term. Call "
        "multi_term again with the new orders."
    )


def _leads(coefficient: Any, highest: Any) -> Any:
    return is_finite(coefficient) & (~highest | (coefficient != 0))


def _bad_coefficient(coefficient: float, highest: bool) -> Exception:
    return ValueError(
        f"coefficients holds {coefficient:g}. They must be finite, and that of the "
        "highest order must not be zero: leave such a term out."
    )


def _from_zero(y0: Any, derived: Any) -> Any:
    return ~derived | (y0 == 0)


def _bad_start(y0: float, derived: bool) -> Exception:
    return ValueError(
        f"y0 sets a fractional derivative to {y0:g}, but those start from zero. Set "
        "only y and its whole derivatives, which come first in the state."
    )
