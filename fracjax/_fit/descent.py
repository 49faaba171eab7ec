"""The one loop over the steps of an Optax optimiser, for `fit` and for `nn.train`.

A caller says what one iteration does, as an `AbstractDescent` that holds an
`Optimiser`. `descend` runs the iterations in compiled calls that last a moment each,
between which the caller shows progress and Ctrl-C is heard.
"""

import abc
import dataclasses
import functools
import time
from collections.abc import Callable, Hashable, Iterator
from types import FunctionType
from typing import NamedTuple, Protocol, cast

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._jax.pinning import pin
from .._jax.programs import TraceKey, compiled
from .._jax.tracers import any_in_batch, concrete, is_traced
from .._jax.variables import digest_of_numbers

Moments = list[Array]  # The arrays of an optimiser's state.
Losses = Float[Array | np.ndarray, "iterations *losses"]

_MOST_ITERATIONS = 256  # In one compiled call.
_CALL_SECONDS = 0.2  # What Ctrl-C may lose, unless one iteration takes longer.


class DescentState(Protocol):
    """The state of a descent: a NamedTuple of arrays, with these two among them."""

    @property
    def loss(self) -> Float[Array, "*losses"]:
        """What the history keeps of the latest iteration."""
        ...

    @property
    def running(self) -> Bool[Array, ""]:
        """Whether another iteration is wanted."""
        ...


class AbstractDescent[State: DescentState](eqx.Module):
    """All that stays the same during a descent, with any user's functions pinned."""

    @abc.abstractmethod
    def iterate(self, state: State, index: Int[Array, ""]) -> State:
        """The state after the iteration with this index, which counts from 0.

        Only under `vmap` is it given a state that has stopped, while others run on.
        """


def descend[State: DescentState](
    descent: AbstractDescent[State], state: State, limit: int
) -> Iterator[tuple[State, Losses]]:
    """Iterate until `state.running` is false, or `limit` times.

    Yields:
        After each compiled call, the state and the loss of each iteration in the call.
        Losses are NaN from where the descent has stopped.
    """
    if is_traced(_zero()):  # Under `jit` there is no host to return to.
        yield _iterations(descent, state, np.int32(0), np.ones(limit, bool))
        return
    done, count = 0, 1
    while count and not _has_stopped(state):
        began, wanted = time.perf_counter(), np.arange(_MOST_ITERATIONS) < count
        state, losses = _iterations(descent, state, np.int32(done), wanted)
        seen = jax.block_until_ready(losses)
        # JAX would compile a slice for each count.
        yield state, (seen if is_traced(seen) else np.asarray(seen))[:count]
        done += count
        affordable = int(count * _CALL_SECONDS / (time.perf_counter() - began))
        count = min(max(affordable, 1), _MOST_ITERATIONS, limit - done)


@compiled
def _iterations[State: DescentState](
    descent: AbstractDescent[State],
    state: State,
    first: Int[np.int32, ""],
    wanted: Bool[np.ndarray, " slots"],
) -> tuple[State, Float[Array, "slots *losses"]]:
    """Iterate once for each true slot, so that one program serves any count."""

    def slot(state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
        is_wanted, index = inputs
        runs = is_wanted & any_in_batch(state.running)
        state = lax.cond(runs, lambda: descent.iterate(state, index), lambda: state)
        return state, jnp.where(runs, state.loss, jnp.nan)

    indices = first + jnp.arange(len(wanted))
    return lax.scan(slot, state, (jnp.asarray(wanted), indices))


def choose[T](first: Bool[Array, ""], a: T, b: T) -> T:
    """The tree `a` if `first` is true, and otherwise `b`."""
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), a, b)


@jax.jit
def _zero() -> Float[Array, ""]:
    """A tracer under `jit`, but concrete under a bare `vmap` or `grad`."""
    return jnp.zeros(())


def _has_stopped(state: DescentState) -> bool:
    running = concrete(state.running)
    return running is not None and not running


class Proposal(NamedTuple):
    """A step that an optimiser proposes.

    Attributes:
        loss, gradient: at the weights from which it starts.
        updates: what to add to those weights.
        moments: the optimiser's state after it.
    """

    loss: Float[Array, ""]
    gradient: PyTree[Array]
    updates: PyTree[Array]
    moments: Moments


@dataclasses.dataclass(frozen=True)
class _Source:
    """An optimiser's rule and the structures of its trees, left out of `==`.

    The structures hold the user's functions as they were given, and so match any masks.
    """

    update: optax.TransformUpdateExtraArgsFn = dataclasses.field(compare=False)
    weights: PyTree = dataclasses.field(compare=False)
    moments: PyTree = dataclasses.field(compare=False)


class Optimiser(eqx.Module):
    """An Optax optimiser that equals any other which computes the same."""

    trace_key: TraceKey
    source: _Source = eqx.field(static=True)

    def step(
        self,
        loss: Callable[[PyTree[Array]], Float[Array, ""]],
        weights: PyTree[Array],
        moments: Moments,
    ) -> Proposal:
        """The next step on `loss`, from any tree with leaves like the first ones."""
        source, structure = self.source, jax.tree.structure(weights)

        def value_of(tree: PyTree[Array]) -> Float[Array, ""]:
            return loss(_restructured(tree, structure))

        tree = _restructured(weights, source.weights)
        value, gradient = jax.value_and_grad(value_of)(tree)
        gradient = jax.tree.map(jnp.conj, gradient)  # JAX's convention, to Optax's.
        # Line searches and plateau schedules need the extra arguments.
        extra = {"value": value, "grad": gradient, "value_fn": value_of}
        state = source.moments.unflatten(moments)
        updates, state = source.update(gradient, state, tree, **extra)
        gradient, updates = (_restructured(x, structure) for x in (gradient, updates))
        return Proposal(value, gradient, updates, jax.tree.leaves(state))


def read_optimiser(optimiser: object) -> optax.GradientTransformation:
    """The user's `optimiser`, if it is one."""
    if not isinstance(optimiser, optax.GradientTransformation):
        raise TypeError(
            f"optimiser must be made by Optax, as in optax.adam(1e-3), but is "
            f"{optimiser!r}. Leave it out for the default."
        )
    return optimiser


def pin_optimiser(
    optimiser: optax.GradientTransformation, weights: PyTree[Array]
) -> tuple[Optimiser, Moments]:
    """An optimiser as compiled programs take it, and its first state for `weights`."""
    moments, structure = jax.tree.flatten(optimiser.init(weights))
    general = optax.with_extra_args_support(optimiser)
    source = _Source(general.update, jax.tree.structure(weights), structure)
    moments = [jnp.asarray(x) for x in moments]
    try:
        key = TraceKey(_settings(optimiser))
    except (ValueError, RecursionError):
        inputs = Optimiser(TraceKey(), source), jax.tree.leaves(weights), moments
        key = pin((*inputs, optimiser), _try_step)[0].trace_key
    return Optimiser(key, source), moments


def _settings(part: object) -> Hashable:
    """The code and the numbers of an optimiser that is built from Optax's parts alone.

    `pin` would take a quarter of a second to trace Adam, at each call.

    Raises:
        ValueError: it holds something else, such as a schedule of the user's.
    """
    if isinstance(part, int | float | str | np.generic | np.dtype | None):
        return repr(part)
    if eqx.is_array(part):  # A traced rate never comes again.
        return object() if is_traced(part) else digest_of_numbers(part)
    if isinstance(part, tuple | list):
        return type(part), *map(_settings, part)
    if isinstance(part, dict):
        return dict, *map(_settings, part.items())
    if isinstance(part, functools.partial):
        return _settings((part.func, part.args, part.keywords))
    if isinstance(part, FunctionType) and _is_from_optax(part):
        cells = [cell.cell_contents for cell in part.__closure__ or ()]
        defaults = part.__defaults__, part.__kwdefaults__
        return part.__code__, _settings((cells, defaults))
    raise ValueError


def _is_from_optax(function: FunctionType) -> bool:
    return function.__globals__.get("__name__", "").startswith("optax.")


def _try_step(inputs: tuple[Optimiser, list[Array], Moments, object]) -> Proposal:
    optimiser, weights, moments, _ = inputs
    squares = functools.partial(optax.tree.norm, squared=True)
    return optimiser.step(cast(Callable[..., Array], squares), weights, moments)


def _restructured(tree: PyTree[Array], structure: PyTree) -> PyTree[Array]:
    return structure.unflatten(jax.tree.leaves(tree))
