"""What an equation is."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PyTree

from .._input.arrays import as_args, as_function, as_state
from .._input.checks import Check, check_all, is_finite
from .._input.functions import check_signatures
from .._output.summaries import fields_summary
from .delays import delay_bound, delay_checks, read_delays, read_history
from .left_side import MultiTermField
from .orders import form_of, order_checks, read_orders
from .quantities import assign
from .reset import Reset, read_resets
from .trial import Parts, probe


class System(eqx.Module):
    """The Caputo problem D^order y = f(t, y, args), y(t0) = y0.

    Args:
        f: the vector field `f(t, y, args)`, or `f(t, y, y_lag, args)` with a delay.
            It returns the shape of `y` and is written with `jax.numpy`.
        y0: the initial state: a number, an array or a PyTree, real or complex.
        order: one order in (0, 2), or one for each component. Any of them may be a
            `VariableOrder`.
        args: parameters for `f`. The entries of a dict can be named in `replace` and
            in sweeps.
        delay: one delay, for which `y_lag` has the shape of `y`, or a sequence, for
            which it has one more leading axis. Any of them may be a function,
            `delay(t)` or `delay(t, y, args)`.
        history: the state before t0, as a constant or as `history(t)`. It defaults
            to `y0`.
        dy0: y′(t0), which only components of order above 1 use. It defaults to 0.
        reset: a `Reset` that makes the state jump, or a list of them.
        max_delay: the longest delay that one compiled solve accepts. It defaults to a
            bound on `delay`, or to the whole run if that is a function. It is needed
            only if `delay` is traced.
        region: `region(t, y, args)`, true wherever the state makes sense. A run that
            leaves it has failed.
        names: a label for each component, for figures.
        aliases: short names for parts of `args`, such as `{"b22": "B[1,1]"}`.
    """

    f: Callable
    y0: PyTree[Array]
    order: Any
    args: Any
    delay: Any
    history: Any
    dy0: PyTree[Array] | None
    reset: Reset | list[Reset] | None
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
        dy0: Any = None,
        reset: Reset | Sequence[Reset] | None = None,
        *,
        max_delay: float | None = None,
        region: Callable | None = None,
        names: Sequence[str] | None = None,
        aliases: Mapping[str, str] | None = None,
    ):
        self.f, self.region = as_function(f), as_function(region)
        self.y0 = _initial_state(y0)
        if isinstance(f, MultiTermField):
            self.f, self.order = f.read(order, self.y0, delay)
        else:
            self.order = read_orders(order, self.y0)
        self.args = as_args(args)
        self.delay = read_delays(delay)
        self.history = read_history(history, self.delay)
        self.dy0 = as_state("dy0", dy0)
        self.reset = read_resets(reset)
        self.max_delay = delay_bound(self.delay, max_delay)
        self.names = _names(names, self.y0, self.size)
        self.aliases = tuple(dict(aliases or ()).items())
        check_all(self.value_checks())
        check_signatures(self.f, self.history, self.region, self.delay is not None)
        self.y0, self.args = probe(self.y0, self._parts())

    def __repr__(self) -> str:
        return system_summary(self.fields())

    def replace(self, /, **changes: Any) -> "System":
        """A copy with other values for any fields or named quantities.

        A name is a field, a key of `args`, an alias, or one of those with an index:
        `system.replace(order=0.9, a1=10.0, **{"y0[0]": 1.0})`.
        """
        fields = self.fields()
        # Whole quantities first, so that an element set beside them is not lost.
        for name in sorted(changes, key=self._specificity):
            fields = assign(fields, name, changes[name])
            if name == "y0":
                fields["y0"] = _initial_state(fields["y0"])
        return System(**fields)

    def fields(self) -> dict[str, Any]:
        """The arguments that make this system."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def size(self) -> int:
        """The number of components in the state."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.y0))

    def value_checks(self) -> list[Check]:
        """The conditions on values, for `check_all` or `guard`."""
        starts = jax.tree.leaves((self.y0, self.dy0))
        checks: list[Check] = [(is_finite, _bad_start, y) for y in starts]
        if isinstance(self.f, MultiTermField):
            return checks + self.f.value_checks(self.order, self.y0)
        return (
            checks + order_checks(self.order) + delay_checks(self.delay, self.max_delay)
        )

    def is_valid(self) -> Bool[Array, ""]:
        """Whether all of `value_checks` hold, as a value that may be traced."""
        checks = self.value_checks()
        return jnp.array(
            [jnp.all(holds(*values)) for holds, _, *values in checks]
        ).all()

    def _parts(self) -> Parts:
        order = form_of(self.order) and self.order
        delayed = self.delay, self.history
        return Parts(
            self.f, self.args, order, *delayed, self.dy0, self.reset, self.region
        )

    def _specificity(self, name: str) -> tuple[bool, bool]:
        element = "[" in name or name in dict(self.aliases)
        return element, name not in self.__dataclass_fields__


def _initial_state(y0: Any) -> PyTree[Array]:
    y0 = as_state("y0", y0)
    if not any(leaf.size for leaf in jax.tree.leaves(y0)):
        raise ValueError("y0 is empty. Give the initial state, as in y0=[1.0, 0.0].")
    return y0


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


def _bad_start(y0: float) -> Exception:
    return ValueError(f"y0 or dy0 holds {y0}. Give a finite initial state.")


def system_summary(fields: Mapping[str, Any]) -> str:
    """The equation, above those of a system's fields that are set."""
    f = fields["f"]
    shown = {"f": f, "order": fields["order"]}
    left = "D^order y"
    if isinstance(f, MultiTermField):
        left = "Σ coefficients[k] D^order[k] y"
        shown |= {"f": f.f, "coefficients": f.coefficients}
    rest = "y0", "names", "args", "delay", "history", "dy0", "reset", "region"
    shown |= {name: fields[name] for name in rest}
    state = "y" if fields["delay"] is None else "y, y_lag"
    return fields_summary(f"System: {left} = f(t, {state}, args)", shown)
