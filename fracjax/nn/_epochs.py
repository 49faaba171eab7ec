"""The compiled part of training: an epoch of shuffled batches, as a descent."""

import functools
from collections.abc import Callable
from typing import NamedTuple, Protocol, runtime_checkable

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from .._fit.descent import AbstractDescent, Moments, Optimiser, choose
from .._input.arrays import describe
from .._jax.pinning import pin
from .._jax.programs import TraceKey
from .._jax.variables import is_from_library
from .._solvers.base import AbstractSolver
from ._inputs import sample_count

Loss = Callable[[PyTree, PyTree[Array]], Float[Array, ""]]
Weights = list[Array]  # The leaves of a model that are trained.


class State(NamedTuple):
    """Where training has got to. Once a step has failed, `weights` is `last_good`.

    Attributes:
        last_good: the last weights at which the loss was finite.
        loss: the latest epoch's loss in training, and in validation.
        epochs: how many epochs were finished.
        running: whether every loss and every step has been finite.
    """

    weights: Weights
    last_good: Weights
    moments: Moments
    loss: Float[Array, "2"]
    epochs: Int[Array, ""]
    running: Bool[Array, ""]


@runtime_checkable
class SolvingModel(Protocol):
    """A model of the library's whose loss is a solve, which takes a second to trace."""

    solver: AbstractSolver | None

    def _try_functions(self, batch: PyTree[Array]) -> PyTree[Array]:
        """Call just the user's functions in it, so that they can be pinned."""
        ...


class ModelLoss(eqx.Module):
    """A model's loss as a function of its weights.

    Attributes:
        trained: for each leaf of the model, whether it is one of the weights.
    """

    model: PyTree
    loss: Loss
    trained: tuple[bool, ...] = eqx.field(static=True)
    trace_key: TraceKey = TraceKey()

    def __call__(self, weights: Weights, batch: PyTree[Array]) -> Float[Array, ""]:
        value = self.loss(self.model_with(weights), batch)
        if not eqx.is_inexact_array(value) or value.shape:
            raise TypeError(
                f"loss must return one real number, but returned {describe(value)}. "
                "Take the mean over the batch."
            )
        return value

    def model_with(self, weights: Weights) -> PyTree:
        """The model, with these in the places of its own weights."""
        (leaves, structure), supply = jax.tree.flatten(self.model), iter(weights)
        pairs = zip(leaves, self.trained, strict=True)
        return structure.unflatten(next(supply) if new else x for x, new in pairs)

    def pinned(self, data: PyTree[Array], batch_size: int) -> "ModelLoss":
        """A copy with the user's functions as they are now, for one training."""
        return pin((self, data, batch_size), _try_loss)[0]


class Epochs(AbstractDescent[State]):
    """Training, in which each iteration is a pass over the data.

    Attributes:
        key: seeds the shuffling.
    """

    loss: ModelLoss
    optimiser: Optimiser
    data: PyTree[Array]
    validation: PyTree[Array] | None
    batch_size: int
    key: PRNGKeyArray

    def start(self, weights: Weights, moments: Moments) -> State:
        """The state before the first epoch."""
        arrays = jax.tree.leaves(eqx.filter(self, eqx.is_inexact_array))
        return _first_state(weights, moments, arrays)

    def iterate(self, state: State, index: Int[Array, ""]) -> State:
        if self.batch_size == sample_count(self.data):
            state, losses = self._step(state, self.data)
        else:
            state, losses = lax.scan(
                lambda state, rows: self._step(state, self._batch(rows)),
                state,
                self._shuffled(index),
            )
        held_out = jnp.nan
        if self.validation is not None:
            held_out = self.loss(state.weights, self.validation)
        pair = jnp.array([losses.mean(), held_out], float)
        loss = jnp.where(state.running, pair, jnp.nan)
        return state._replace(loss=loss, epochs=state.epochs + state.running)

    def _shuffled(self, epoch: Int[Array, ""]) -> Int[Array, "batches batch_size"]:
        count = sample_count(self.data)
        rows = jax.random.permutation(jax.random.fold_in(self.key, epoch), count)
        return rows[: count - count % self.batch_size].reshape(-1, self.batch_size)

    def _batch(self, rows: Int[Array, " batch_size"]) -> PyTree[Array]:
        return jax.tree.map(lambda x: x[rows], self.data)

    def _step(
        self, state: State, batch: PyTree[Array]
    ) -> tuple[State, Float[Array, ""]]:
        loss = functools.partial(self.loss, batch=batch)
        step = self.optimiser.step(loss, state.weights, state.moments)
        moved = jax.tree.leaves(optax.apply_updates(state.weights, step.updates))
        finite = state.running & jnp.isfinite(step.loss)
        last_good = choose(finite, state.weights, state.last_good)
        running = finite & _all_finite(moved)
        weights = choose(running, moved, last_good)
        after = State(
            weights, last_good, step.moments, state.loss, state.epochs, running
        )
        return after, step.loss


def _try_loss(inputs: tuple[ModelLoss, PyTree[Array], int]) -> PyTree[Array]:
    """Call the user's functions as training will."""
    objective, data, batch_size = inputs
    model, batch = objective.model, jax.tree.map(lambda x: x[:batch_size], data)
    if isinstance(model, SolvingModel):
        parts = (type(part) for part in (model, model.solver) if part is not None)
        if all(map(is_from_library, [objective.loss, *parts])):
            return model._try_functions(batch)
    return objective.loss(model, batch)


@jax.jit
def _first_state(weights: Weights, moments: Moments, arrays: list[Array]) -> State:
    """Under `vmap`, all of this state has a member axis if any of `arrays` has one.

    A step gives it that axis anyway, and the next call would then compile again.
    """
    loss, epochs = jnp.full(2, jnp.nan, float), jnp.int32(0)
    state = State(weights, weights, moments, loss, epochs, jnp.array(True))
    return choose(jnp.array([x.any() for x in arrays]).any(), state, state)


def _all_finite(tree: PyTree[Array]) -> Bool[Array, ""]:
    flat = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])
    return jnp.isfinite(flat).all()
