"""The compiled part of training: steps of an Optax optimiser, in epochs."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._input.arrays import describe
from ._inputs import sample_count

Loss = Callable[[Any, Any], Float[Array, ""]]


class State(NamedTuple):
    """Where a descent has got to. Once a step has failed, `weights` is `proven`.

    Attributes:
        proven: the last weights at which the loss and its gradient were finite.
    """

    weights: PyTree[Array]
    proven: PyTree[Array]
    moments: optax.OptState
    epochs: Int[Array, ""]
    ok: Bool[Array, ""]


class Descent(eqx.Module):
    """All that stays the same while a model trains.

    Attributes:
        fixed: the model without its trained weights.
    """

    fixed: Any
    loss: Loss
    optimiser: optax.GradientTransformation
    data: PyTree[Array]
    validation: PyTree[Array] | None
    batch_size: int
    key: Array

    def start(self, weights: PyTree[Array]) -> State:
        moments = self.optimiser.init(weights)
        state = State(weights, weights, moments, jnp.int32(0), jnp.array(True))
        return _batched_like(state, eqx.filter((weights, self), eqx.is_inexact_array))

    @eqx.filter_jit
    def advance(
        self, state: State, first: Any, wanted: Bool[Array, " slots"]
    ) -> tuple[State, Float[Array, "slots 2"]]:
        """Run an epoch for each true slot, so that one program serves any count.

        `first` numbers the first of these epochs.

        Returns:
            The new state, and each epoch's training and validation loss.
        """

        nothing = jnp.full(2, jnp.nan, float)

        def slot(state: State, inputs: tuple[Array, Array]) -> tuple[State, Array]:
            runs, epoch = inputs
            return lax.cond(
                runs, lambda: self._epoch(state, epoch), lambda: (state, nothing)
            )

        return lax.scan(slot, state, (wanted, first + jnp.arange(len(wanted))))

    def _epoch(
        self, state: State, epoch: Int[Array, ""]
    ) -> tuple[State, Float[Array, "2"]]:
        if self.batch_size == sample_count(self.data):
            state, losses = self._step(state, self.data)
        else:
            state, losses = lax.scan(
                lambda state, rows: self._step(state, self._batch(rows)),
                state,
                self._shuffled(epoch),
            )
        held_out = jnp.nan
        if self.validation is not None:
            held_out = self._value(state.weights, self.validation)
        pair = jnp.where(state.ok, jnp.array([losses.mean(), held_out], float), jnp.nan)
        return state._replace(epochs=state.epochs + state.ok), pair

    def _shuffled(self, epoch: Int[Array, ""]) -> Int[Array, "batches batch_size"]:
        count = sample_count(self.data)
        rows = jax.random.permutation(jax.random.fold_in(self.key, epoch), count)
        return rows[: count - count % self.batch_size].reshape(-1, self.batch_size)

    def _batch(self, rows: Int[Array, " batch_size"]) -> PyTree[Array]:
        return jax.tree.map(lambda x: x[rows], self.data)

    def _step(self, state: State, batch: PyTree[Array]) -> tuple[State, Array]:
        value_of = functools.partial(self._value, batch=batch)
        value, slopes = jax.value_and_grad(value_of)(state.weights)
        slopes = jax.tree.map(jnp.conj, slopes)  # JAX's convention, to Optax's.
        # Line searches and plateau schedules need the extra arguments.
        changes, moments = optax.with_extra_args_support(self.optimiser).update(
            slopes,
            state.moments,
            state.weights,
            value=value,
            grad=slopes,
            value_fn=value_of,
        )
        moved = optax.apply_updates(state.weights, changes)
        finite = state.ok & jnp.isfinite(value)
        proven = _choose(finite, state.weights, state.proven)
        ok = finite & _all_finite(moved)
        weights = _choose(ok, moved, proven)
        return State(weights, proven, moments, state.epochs, ok), value

    def _value(self, weights: PyTree[Array], batch: PyTree[Array]) -> Float[Array, ""]:
        value = self.loss(eqx.combine(weights, self.fixed), batch)
        if not eqx.is_inexact_array(value) or value.shape:
            raise TypeError(
                f"loss must return one real number, but returned {describe(value)}. "
                "Take the mean over the batch."
            )
        return value


@jax.jit
def _batched_like(state: State, arrays: PyTree[Array]) -> State:
    """`state` unchanged, but with a member axis if under `vmap` any array has one.

    A step gives it that axis anyway, and the next call would then compile again.
    """
    depends = jnp.array([leaf.any() for leaf in jax.tree.leaves(arrays)]).any()
    return _choose(depends, state, state)


def _choose(first: Bool[Array, ""], a: PyTree[Array], b: PyTree[Array]) -> Any:
    return jax.tree.map(lambda x, y: jnp.where(first, x, y), a, b)


def _all_finite(tree: PyTree[Array]) -> Bool[Array, ""]:
    flat = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(tree)])
    return jnp.isfinite(flat).all()
