"""Training any Equinox model with Optax: the request, and the loop on the host."""

import time
from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from .._input.checks import check_fits, read_count
from .._input.functions import check_signature
from .._jax.tracers import concrete, is_traced
from .._output.progress import late_bar
from ._descent import Descent, Loss, State
from ._inputs import read_data, read_key, sample_count, with_columns_of
from ._training import Training, hand_over, report_failure

# The state after a compiled call, and the two losses of each epoch that it ran.
Stretch = tuple[State, Float[Array, "epochs 2"]]

_ADAM = optax.adam(1e-3)
_SLOTS = 256  # The most epochs in one compiled call.
_STRETCH_SECONDS = 0.2  # What Ctrl-C may lose, unless one epoch takes longer.


def train(
    model: Any,
    data: Any,
    *,
    loss: Loss | None = None,
    optimiser: optax.GradientTransformation = _ADAM,
    epochs: int = 100,
    batch_size: int | None = None,
    validation: Any = None,
    key: PRNGKeyArray | None = None,
    progress: bool = True,
    throw: bool = True,
) -> Training:
    """Fit the floating-point arrays of `model` to `data`.

    A module, at any depth in the model, keeps fields from training by naming them in
    its attribute `frozen_fields`: a tuple of names, as a class variable, static field
    or property.

    Under `jax.vmap` many models train at once. A member whose loss is not finite stops
    with a `TrainingWarning`, and the others go on. For that, a loss that calls `solve`
    should pass `throw=False`, and return NaN where the solution is not `ok`.

    The `KeyboardInterrupt` of Ctrl-C has the epochs that were finished in `.training`,
    and so has an error that the loss raises after the first epoch.

    Args:
        model: an Equinox module, or any PyTree.
        data: a PyTree of arrays with a shared leading axis of samples.
        loss: `loss(model, batch)`, one number. A batch has the structure of `data`.
            Defaults to `model.loss(batch)`.
        optimiser: from Optax. Defaults to Adam at 1e-3.
        epochs: passes over the data.
        batch_size: samples in each step. Every epoch shuffles them, and leaves out the
            few that do not fill a batch. Defaults to all of them.
        validation: data whose loss is recorded after each epoch.
        key: seeds the shuffling. Defaults to a fixed key.
        progress: whether to show a bar once training has taken two seconds.
        throw: whether to report a loss that is not finite. If not, see `Training.ok`.

    Raises:
        TrainingError: a loss or gradient was not finite. Its `.training` has the last
            good model.
    """
    epochs = read_count("epochs", epochs)
    check_fits(f"The history of {epochs:,} epochs", 16 * epochs, "Train for fewer.")
    weights, fixed = _split(model)
    validation, data = with_columns_of(data, validation), read_data("data", data)
    descent = Descent(
        fixed,
        _read_loss(loss, model),
        _read_optimiser(optimiser),
        data,
        None if validation is None else read_data("validation", validation),
        _read_batch_size(batch_size, sample_count(data)),
        read_key(jax.random.key(0) if key is None else key),
    )
    training = _follow(descent, descent.start(weights), epochs, progress)
    if throw:
        report_failure(training)
    return training


def _follow(descent: Descent, state: State, epochs: int, progress: bool) -> Training:
    """Run the epochs, and hand over those finished if they are cut short."""
    history, stretches = [], _stretches(descent, state, epochs)
    bar = late_bar(progress, total=epochs, unit="epoch")
    try:
        with bar:
            for stretch in stretches:
                state, losses = stretch
                history.append(losses)
                if (seen := concrete(losses)) is not None:
                    bar.set_postfix(loss=seen[-1, 0], refresh=False)
                bar.update(len(losses))
    except (KeyboardInterrupt, Exception) as stop:
        if history or isinstance(stop, KeyboardInterrupt):
            hand_over(stop, _result(descent, state, history, epochs))
        raise
    return _result(descent, state, history, epochs)


def _stretches(descent: Descent, state: State, epochs: int) -> Iterator[Stretch]:
    """Compiled calls, each as many epochs long as will end soon."""
    if is_traced(_nothing()):  # Under `jit` there is no host loop.
        yield descent.advance(state, 0, jnp.ones(epochs, bool))
        return
    done, count = 0, 1
    while count and not _has_failed(state):
        began = time.perf_counter()
        wanted = jnp.arange(_SLOTS) < count
        state, losses = descent.advance(state, np.int32(done), wanted)
        jax.block_until_ready(losses)
        yield state, losses[:count]
        done += count
        fitting = int(count * _STRETCH_SECONDS / (time.perf_counter() - began))
        count = min(max(fitting, 1), _SLOTS, epochs - done)


@jax.jit
def _nothing() -> Array:
    """A tracer under `jit`, but concrete under a bare `vmap` or `grad`."""
    return jnp.zeros(())


def _has_failed(state: State) -> bool:
    ok = concrete(state.ok)
    return ok is not None and not ok


def _result(
    descent: Descent, state: State, history: list[Array], epochs: int
) -> Training:
    missing = np.full((epochs - sum(map(len, history)), 2), np.nan)
    losses, held_out = jnp.concatenate([*history, missing]).T
    model = eqx.combine(state.weights, descent.fixed)
    held_out = None if descent.validation is None else held_out
    return Training(model, losses, held_out, state.epochs, state.ok)


def _split(model: Any) -> tuple[PyTree[Array], Any]:
    """The arrays to train, and the rest of the model."""
    weights, fixed = eqx.partition(model, _trainable(model))
    if not jax.tree.leaves(weights):
        raise ValueError(
            f"model, a {type(model).__name__}, has nothing to train. Hold its weights "
            "as floating-point arrays, such as jnp.array(1.0), not as Python numbers."
        )
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), weights), fixed


def _trainable(tree: Any) -> PyTree[bool]:
    def is_inner(node: Any) -> bool:
        return node is not tree and isinstance(node, eqx.Module)

    def mark(path: tuple[Any, ...], node: Any) -> PyTree[bool]:
        if path and getattr(path[0], "name", None) in frozen:
            return jax.tree.map(lambda _: False, node)
        return _trainable(node) if is_inner(node) else eqx.is_inexact_array(node)

    frozen = getattr(tree, "frozen_fields", ())
    if not (isinstance(frozen, tuple) and all(hasattr(tree, name) for name in frozen)):
        raise ValueError(
            f"{type(tree).__name__}.frozen_fields must be a tuple of names of its "
            f"fields, but is {frozen!r}."
        )
    return jax.tree.map_with_path(mark, tree, is_leaf=is_inner)


def _read_loss(loss: Loss | None, model: Any) -> Loss:
    if loss is None and not hasattr(model, "loss"):
        raise TypeError(
            f"A {type(model).__name__} has no method loss(batch). Pass loss=, a "
            "function loss(model, batch) that returns one number."
        )
    loss = _own_loss if loss is None else loss
    check_signature("loss", loss, "model, batch")
    return loss


def _own_loss(model: Any, batch: PyTree[Array]) -> Float[Array, ""]:
    return model.loss(batch)


def _read_optimiser(optimiser: Any) -> optax.GradientTransformation:
    if not isinstance(optimiser, optax.GradientTransformation):
        raise TypeError(
            f"optimiser must be made by Optax, as in optax.adam(1e-3), but is "
            f"{optimiser!r}."
        )
    return optimiser


def _read_batch_size(batch_size: int | None, samples: int) -> int:
    if batch_size is None:
        return samples
    return min(read_count("batch_size", batch_size), samples)
