"""The orders of a system: constant, or changing with time."""

from collections.abc import Callable
from typing import Literal

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from .._input.arrays import as_function, as_real, is_scalar, parts_like
from .._input.checks import Check, Numeric
from .._input.functions import Function, call_with, check_signature
from .._input.states import Time

Form = Literal["derivative", "integral"]


class VariableOrder(eqx.Module):
    """An order q(t) in (0, 2), for a whole system or in place of one component's.

    Below order 1 the two forms are these, and they differ unless q is constant:

        derivative:  1/Γ(1 − q(t)) ∫ (t − s)^(−q(t)) y′(s) ds = f(t, y(t))
        integral:    y(t) = y0 + 1/Γ(q(t)) ∫ (t − s)^(q(t)−1) f(s, y(s)) ds

    Args:
        q: `q(t)` or `q(t, args)`, giving one order or one for each component.
        form: `"derivative"` or `"integral"`.

    Example:
        In the integral form, a field of 1 gives y = t^q(t) / Γ(1 + q(t)).

        ```pycon
        >>> order = fj.VariableOrder(lambda t: 0.5 + t / 4, form="integral")
        >>> system = fj.System(lambda t, y, args: 1.0, y0=0.0, order=order)
        >>> round(float(fj.solve(system, t1=2, dt=0.02).ys[-1]), 6)
        2.0

        ```
    """

    q: Function = eqx.field(converter=as_function)
    form: Form = eqx.field(default="derivative", static=True)

    def __check_init__(self):
        check_signature("q", self.q, "t", "t, args")
        if self.form not in ("derivative", "integral"):
            raise ValueError(
                f"form must be 'derivative' or 'integral', but is {self.form!r}."
            )


# Numbers in the structure of the state, or one for all. Any may be a `VariableOrder`.
Orders = PyTree[Array | VariableOrder]


def read_orders(order: PyTree, y0: PyTree[Array]) -> Orders:
    """Arrays in the structure of `y0`, or as given if some of the orders vary."""
    if form_of(order) is None:
        return _constant_orders(order, y0)
    return _map(lambda q: q, order)


def form_of(order: Orders) -> Form | None:
    """The form of the variable orders, if there are any."""
    parts = jax.tree.leaves(order, is_leaf=_varies)
    forms: set[Form] = {part.form for part in parts if _varies(part)}
    if len(forms) > 1:
        raise ValueError(
            "order mixes form='derivative' with form='integral', and no solver does "
            "both at once. Give every VariableOrder the same form."
        )
    return forms.pop() if forms else None


def orders_at(order: Orders, t: Time, args: PyTree, y0: PyTree[Array]) -> PyTree[Array]:
    """The orders at a time, as constant ones would be stored."""
    return _constant_orders(_map(lambda v: call_with(v.q, t, args), order), y0)


def order_checks(order: Orders) -> list[Check]:
    """The conditions on the constant orders."""
    parts = jax.tree.leaves(order, is_leaf=_varies)
    return [(is_order, _bad_order, part) for part in parts if not _varies(part)]


def is_order(order: Numeric) -> Numeric:
    return (order > 0) & (order < 2)


def _varies(part: object) -> bool:
    return isinstance(part, VariableOrder)


def _map(function: Callable[[VariableOrder], PyTree], order: Orders) -> PyTree:
    return jax.tree.map(
        lambda part: function(part) if _varies(part) else _number(part),
        order,
        is_leaf=_varies,
    )


def _number(order: PyTree) -> Array:
    if any(map(callable, jax.tree.leaves(order, is_leaf=callable))):
        raise TypeError(
            "order holds a function. Wrap it as VariableOrder(q, form=...), which says "
            "where in the equation the order varies."
        )
    return as_real("order", order)


def _constant_orders(order: PyTree, y0: PyTree[Array]) -> PyTree[Array]:
    if is_scalar(order) or callable(order):
        return _number(order)
    leaves, structure = jax.tree.flatten(y0)
    parts = parts_like("order", y0, order)
    return jax.tree.unflatten(structure, map(_orders_for, parts, leaves))


def _orders_for(order: PyTree, y0: Array) -> Array:
    order = _number(order)
    if order.shape in ((), y0.shape):
        return order
    if order.size == y0.size and min(order.ndim, y0.ndim) <= 1:
        return order.reshape(y0.shape)
    sizes = zip(order.shape, y0.shape, strict=False)
    if order.ndim == y0.ndim > 1 and all(given in (1, n) for given, n in sizes):
        return order
    raise ValueError(
        f"order has {order.size} entries (shape {order.shape}), but y0 has {y0.size} "
        f"components (shape {y0.shape}). Give one order, or one for each component."
    )


def _bad_order(order: float) -> Exception:
    return ValueError(
        f"order must lie in (0, 2), but is {order}. Give one above 0 and below 2, or "
        "state an equation of higher order with multi_term."
    )
