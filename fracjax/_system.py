"""What an equation is."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PyTree

from ._callables import check_signatures, probe
from ._errors import Check, check_now, concrete
from ._grid import static_number
from ._quantities import assign
from ._trees import (
    as_args,
    as_function,
    as_real,
    as_state,
    is_scalar,
    parts_like,
)


class System(eqx.Module):
    """The Caputo problem D^order y = f(t, y, args), y(t0) = y0.

    Args:
        f: the vector field `f(t, y, args)`, or `f(t, y, y_lag, args)` with a delay.
            It returns the shape of `y` and is written with `jax.numpy`.
        y0: the initial state: a number, an array or a PyTree, real or complex.
        order: one order in (0, 1], or one for each component.
        args: parameters for `f`. The entries of a dict can be named in `replace` and
            in sweeps.
        delay: one delay, for which `y_lag` has the shape of `y`, or a sequence, for
            which it has one more leading axis.
        history: the state before t0, as a constant or as `history(t)`. It defaults
            to `y0`.
        max_delay: the longest delay that one compiled solve accepts. It defaults to a
            bound on `delay`, and is needed only if `delay` is traced.
        region: `region(t, y, args)`, true wherever the state makes sense. A run that
            leaves it has failed.
        names: a label for each component, for figures.
        aliases: short names for parts of `args`, such as `{"b22": "B[1,1]"}`.
    """

    f: Callable
    y0: PyTree[Array]
    order: PyTree[Float[Array, "..."]]
    args: Any
    delay: Float[Array, "*delays"] | None
    history: Any
    region: Callable | None
    max_delay: float | None = eqx.field(static=True)
    names: tuple[str, ...] | None = eqx.field(static=True)
    aliases: tuple[tuple[str, str], ...] = eqx.field(static=True)

    def __init__(
        self,
        f: Callable,
        y0: Any,
        order: Any,
        args: Any = None,
        delay: Any = None,
        history: Any = None,
        *,
        max_delay: float | None = None,
        region: Callable | None = None,
        names: Sequence[str] | None = None,
        aliases: Mapping[str, str] | None = None,
    ):
        self.f, self.region = as_function(f), as_function(region)
        self.y0 = _initial_state(y0)
        self.order = _orders(order, self.y0)
        self.args = as_args(args)
        self.delay = _delays(delay)
        self.history = _history(history, self.delay)
        self.max_delay = _delay_bound(self.delay, max_delay)
        self.names = _names(names, self.y0, self.size)
        self.aliases = tuple(dict(aliases or ()).items())
        for check in self.value_checks():
            check_now(*check)
        check_signatures(self.f, self.history, self.region, self.delay is not None)
        self.y0 = probe(
            self.f, self.y0, self.args, self.delay, self.history, self.region
        )

    def replace(self, /, **changes: Any) -> "System":
        """A copy with other values for any fields or named quantities.

        A name is a field, a key of `args`, an alias, or one of those with an index:
        `system.replace(order=0.9, a1=10.0, **{"y0[0]": 1.0})`.
        """
        fields = {name: getattr(self, name) for name in self.__dataclass_fields__}
        # Whole quantities first, so that an element set beside them is not lost.
        for name in sorted(changes, key=self._specificity):
            fields = assign(fields, name, changes[name])
            if name == "y0":
                fields["y0"] = _initial_state(fields["y0"])
        return System(**fields)

    @property
    def size(self) -> int:
        """The number of components in the state."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.y0))

    def value_checks(self) -> list[Check]:
        """The conditions on values, for `check_now` or `guard`."""
        checks: list[Check] = [
            *((_is_order, _bad_order, q) for q in jax.tree.leaves(self.order)),
            *((_is_finite, _bad_start, y) for y in jax.tree.leaves(self.y0)),
        ]
        if self.delay is not None:
            checks.append((_is_delay, _bad_delay, self.delay, self.max_delay))
        return checks

    def _specificity(self, name: str) -> tuple[bool, bool]:
        element = "[" in name or name in dict(self.aliases)
        return element, name not in self.__dataclass_fields__


class _DerivedBound(float):
    """A `max_delay` that the user did not set, and that may therefore grow."""


def _initial_state(y0: Any) -> PyTree[Array]:
    y0 = as_state("y0", y0)
    if not any(leaf.size for leaf in jax.tree.leaves(y0)):
        raise ValueError("y0 is empty. Give the initial state, as in y0=[1.0, 0.0].")
    return y0


def _orders(order: Any, y0: PyTree[Array]) -> PyTree[Array]:
    if is_scalar(order):
        return as_real("order", order)
    leaves, structure = jax.tree.flatten(y0)
    parts = parts_like("order", y0, order)
    return jax.tree.unflatten(structure, map(_orders_for, parts, leaves))


def _orders_for(order: Any, y0: Array) -> Array:
    order = as_real("order", order)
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


def _delays(delay: Any) -> Float[Array, "*delays"] | None:
    if delay is None:
        return None
    delay = as_real("delay", delay)
    if delay.ndim > 1 or delay.size == 0:
        raise ValueError(
            f"delay has shape {delay.shape}. Give one delay, a flat sequence, or None."
        )
    return delay


def _history(history: Any, delay: Array | None) -> Any:
    if history is not None and delay is None:
        raise ValueError(
            "history is given without a delay, so nothing would read it. Give delay "
            "too, or leave history out: a Caputo derivative remembers only from t0."
        )
    if history is None or callable(history):
        return as_function(history)
    return as_state("history", history)


def _delay_bound(delay: Array | None, given: float | None) -> float | None:
    if delay is None:
        return None
    if given is not None and not isinstance(given, _DerivedBound):
        return static_number("max_delay", given)
    seen = concrete(delay)
    if seen is None and given is None:
        raise ValueError(
            "delay is traced, so the length of the delay line is unknown. Give "
            "max_delay, a Python number that no delay will exceed."
        )
    longest = 0 if seen is None else np.max(seen, initial=0, where=np.isfinite(seen))
    if given is not None and longest <= given:
        return given
    return _DerivedBound(longest and 2 ** math.ceil(math.log2(1.5 * longest)))


def _names(
    names: Sequence[str] | None, y0: PyTree[Array], size: int
) -> tuple[str, ...] | None:
    if names is None:
        return None
    nodes = jax.tree.leaves(y0, is_leaf=lambda node: isinstance(node, Mapping))
    if any(isinstance(node, Mapping) and len(node) > 1 for node in nodes):
        raise ValueError(
            "names cannot be matched to a y0 that holds a dict, whose keys JAX sorts. "
            "Leave names out: the keys label the components."
        )
    names = (names,) if isinstance(names, str) else tuple(map(str, names))
    if len(names) != size:
        raise ValueError(
            f"names has {len(names)} entries, but y0 has {size} components. Give one "
            "name for each component, or names=None."
        )
    return names


def _is_order(order: Any) -> Any:
    # The slack admits a 1 that `arange` overshot by rounding.
    return (order > 0) & (order <= 1 + 1e-12)


def _bad_order(order: float) -> Exception:
    return ValueError(
        f"order must lie in (0, 1], but is {order}. Give one above 0 and at most 1."
    )


def _is_finite(y0: Any) -> Any:
    return abs(y0) < math.inf


def _bad_start(y0: float) -> Exception:
    return ValueError(f"y0 holds {y0}. Give a finite initial state.")


def _is_delay(delay: Any, bound: Any) -> Any:
    # The slack admits a delay that equalled the bound before rounding to float32.
    return (delay >= 0) & (delay <= bound * (1 + 1e-7))


def _bad_delay(delay: float, bound: float) -> Exception:
    if bound < delay < math.inf:
        return ValueError(
            f"delay = {delay:g} exceeds max_delay = {bound:g}. Give a larger max_delay."
        )
    return ValueError(
        f"delay must be finite and not negative, but is {delay:g}. Give the time by "
        "which y_lag trails y: zero or more."
    )
