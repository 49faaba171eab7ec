"""What an equation is."""

from collections.abc import Callable, Mapping, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, PyTree

from .._input.arrays import as_args, as_function, as_state
from .._input.checks import Check, check_all, is_finite
from .._input.functions import Function, History, check_signatures
from .._input.states import Time
from .._jax.pinning import pin
from .._jax.programs import TraceKey
from .._output.summaries import fields_summary
from .delays import Delays, delay_bound, delay_checks, read_delays, read_history
from .left_side import AbstractLeftSide, SingleTerm
from .orders import Orders, VariableOrder, form_of
from .quantities import assign
from .reset import Reset, Resets, read_resets
from .trial import Parts, call_each, with_suited_types

_SINGLE_TERM = SingleTerm()
_SOME_TIME = np.zeros(())  # Only its shape counts.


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
        left_side: what stands in place of D^order y. `multi_term` sets it.

    Example:
        ```pycon
        >>> def decay(t, y, args):
        ...     return -args["k"] * y
        >>> fj.System(decay, y0=1.0, order=0.5, args={"k": 2.0})
        System: D^order y = f(t, y, args)
          f      decay
          order  0.5
          y0     1
          args   k=2

        ```
    """

    f: Function
    left_side: AbstractLeftSide
    y0: PyTree[Array]
    order: Orders
    args: PyTree
    delay: Delays
    history: History
    dy0: PyTree[Array] | None
    reset: Resets
    region: Function | None
    trace_key: TraceKey
    max_delay: float | None = eqx.field(static=True)
    names: tuple[str, ...] | None = eqx.field(static=True)
    aliases: tuple[tuple[str, str], ...] = eqx.field(static=True)

    def __init__(
        self,
        f: Function,
        y0: PyTree[ArrayLike],
        order: PyTree[ArrayLike | VariableOrder],
        args: PyTree = None,
        delay: PyTree[ArrayLike | Function] = None,
        history: PyTree[ArrayLike] | Function = None,
        dy0: PyTree[ArrayLike] = None,
        reset: Reset | Sequence[Reset] | None = None,
        *,
        max_delay: float | None = None,
        region: Function | None = None,
        names: Sequence[str] | None = None,
        aliases: Mapping[str, str] | None = None,
        left_side: AbstractLeftSide = _SINGLE_TERM,
    ):
        self.f, self.region = as_function(f), as_function(region)
        self.y0 = _initial_state(y0)
        self.left_side, self.order = left_side.read(order, self.y0, delay)
        self.args = as_args(args)
        self.delay = read_delays(delay)
        self.history = read_history(history, self.delay)
        self.dy0 = as_state("dy0", dy0)
        self.reset = read_resets(reset)
        self.max_delay = delay_bound(self.delay, max_delay)
        self.names = _names(names, self.y0, self.size)
        self.aliases = tuple(dict(aliases or ()).items())
        self.trace_key = TraceKey()
        check_all(self.value_checks())
        check_signatures(self.f, self.history, self.region, self.delay is not None)
        self.y0, self.args = with_suited_types(self.y0, self._parts())

    def __repr__(self) -> str:
        fields, state = self.fields(), "y" if self.delay is None else "y, y_lag"
        shown = {"f": self.f, "order": self.order}
        shown["coefficients"] = getattr(self.left_side, "coefficients", None)
        rest = "y0", "names", "args", "delay", "history", "dy0", "reset", "region"
        heading = f"System: {self.left_side.text} = f(t, {state}, args)"
        return fields_summary(heading, shown | {name: fields[name] for name in rest})

    def replace(self, /, **changes: PyTree) -> "System":
        """A copy with other values for any fields or named quantities.

        Args:
            **changes: the new values. A name is a field, a key of `args`, an alias, or
                one of those with an index, as in `**{"y0[0]": 1.0}`.

        Returns:
            The new system, checked as one that is made afresh.
        """
        fields = self.fields()
        # Whole quantities first, so that an element set beside them is not lost.
        for name in sorted(changes, key=self._specificity):
            fields = assign(fields, name, changes[name])
            if name == "y0":
                fields["y0"] = _initial_state(fields["y0"])
        changed = System(**fields)
        # A verb goes on varying the numbers of a system that it has pinned.
        object.__setattr__(changed, "trace_key", self.trace_key)
        return changed

    def fields(self) -> dict[str, PyTree]:
        """The arguments that make this system."""
        return {name: getattr(self, name) for name in _ARGUMENTS}

    @property
    def size(self) -> int:
        """The number of components in the state."""
        return sum(leaf.size for leaf in jax.tree.leaves(self.y0))

    def value_checks(self) -> list[Check]:
        """The conditions on values, for `check_all` or `guard`."""
        starts = jax.tree.leaves((self.y0, self.dy0))
        checks: list[Check] = [(is_finite, _bad_start, y) for y in starts]
        checks += self.left_side.value_checks(self.order, self.y0)
        return checks + delay_checks(self.delay, self.max_delay)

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
            self.f,
            self.left_side,
            self.args,
            order,
            *delayed,
            self.dy0,
            self.reset,
            self.region,
        )

    def _specificity(self, name: str) -> tuple[bool, bool]:
        element = "[" in name or name in dict(self.aliases)
        return element, name not in _ARGUMENTS


_ARGUMENTS = [name for name in System.__dataclass_fields__ if name != "trace_key"]


def read_system(system: object) -> System:
    """A verb's first argument, with its functions pinned as they are now.

    That makes programs follow the variables that the functions read. Results must hold
    the user's own system, and not this one.
    """
    return pin((_SOME_TIME, check_system(system)), _outputs)[1]


def pin_beside[T](
    system: System, extra: T, trial: Callable[[Time, System, T], PyTree[Array]]
) -> tuple[System, T]:
    """Pin more functions, for programs that are given both results.

    Args:
        system: one from `read_system`.
        extra: holds the functions, as a measure or a fit's `observe` does.
        trial: a function of a module, which calls each and returns what they give.
    """
    return pin((_SOME_TIME, system, extra, trial), _extra_outputs)[1:3]


def check_system(system: object) -> System:
    """Refuse a first argument that is not a `System`."""
    if not isinstance(system, System):
        raise TypeError(
            f"system must be a System, but is {type(system).__name__}. Make one with "
            "System(f, y0, order), or call a function of fracjax.systems."
        )
    return system


def _outputs(inputs: tuple[PyTree, System]) -> PyTree[Array]:
    t, system = inputs
    return call_each(t, system.y0, system._parts())[1]


def _extra_outputs(inputs: tuple[PyTree, System, PyTree, Function]) -> PyTree[Array]:
    *arguments, trial = inputs
    return trial(*arguments)


def _initial_state(y0: PyTree) -> PyTree[Array]:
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
