"""Training any Equinox model with Optax: the request, and the loop on the host."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from .._fit.descent import Losses, descend, pin_optimiser, read_optimiser
from .._input.arrays import as_function
from .._input.checks import check_fits, read_count
from .._input.functions import check_signature
from .._input.tables import with_columns_of
from .._jax.tracers import concrete, is_traced
from .._jax.variables import is_from_library
from .._output.progress import late_bar
from ._epochs import Epochs, Loss, ModelLoss, State, Weights
from ._inputs import read_data, read_key, sample_count
from ._training import Training, hand_over, report_failure

_ADAM = optax.adam(1e-3)


def train(
    model: PyTree,
    data: PyTree,
    *,
    loss: Loss | None = None,
    optimiser: optax.GradientTransformation = _ADAM,
    epochs: int = 100,
    batch_size: int | None = None,
    validation: PyTree = None,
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

    Returns:
        The trained model, and the losses of each epoch.

    Raises:
        TrainingError: a loss or gradient was not finite. Its `.training` has the last
            good model.

    Example:
        The number with the least mean squared distance to the data is their mean.

        ```pycon
        >>> import optax
        >>> def loss(model, batch):
        ...     return jnp.mean((model - batch) ** 2)
        >>> start, data, sgd = jnp.zeros(()), [1.0, 2.0, 6.0], optax.sgd(0.25)
        >>> training = fj.nn.train(start, data, loss=loss, optimiser=sgd)
        >>> round(float(training.model), 4)
        3.0

        ```
    """
    epochs = read_count("epochs", epochs)
    check_fits(f"The history of {epochs:,} epochs", 16 * epochs, "Train for fewer.")
    trained = _trainable(model)
    weights = _read_weights(model, trained)
    validation, data = with_columns_of(data, validation), read_data("data", data)
    objective = ModelLoss(
        model, _read_loss(loss, model), tuple(jax.tree.leaves(trained))
    )
    pinned_optimiser, moments = pin_optimiser(read_optimiser(optimiser), weights)
    validation = None if validation is None else read_data("validation", validation)
    batch_size = _read_batch_size(batch_size, sample_count(data))
    key = read_key(jax.random.key(0) if key is None else key)
    pinned_loss = objective.pinned(data, batch_size)
    descent = Epochs(pinned_loss, pinned_optimiser, data, validation, batch_size, key)
    start = descent.start(jax.tree.leaves(weights), moments)
    training = _run(descent, start, epochs, progress, objective.model_with)
    if throw:
        report_failure(training)
    return training


def _run(
    descent: Epochs,
    state: State,
    epochs: int,
    progress: bool,
    model_with: Callable[[Weights], PyTree],
) -> Training:
    """Run the epochs, and hand over those finished if they are cut short."""
    history: list[Losses] = []

    def so_far() -> Training:
        losses, held_out = _padded(history, epochs)
        held_out = None if descent.validation is None else held_out
        model = model_with(state.weights)
        return Training(model, losses, held_out, state.epochs, state.running)

    try:
        with late_bar(progress, total=epochs, unit="epoch") as bar:
            for reached in descend(descent, state, epochs):
                state, losses = reached
                history.append(losses)
                if (seen := concrete(losses)) is not None:
                    bar.set_postfix(loss=seen[-1, 0], refresh=False)
                bar.update(len(losses))
    except (KeyboardInterrupt, Exception) as stop:
        if history or isinstance(stop, KeyboardInterrupt):
            hand_over(stop, so_far())
        raise
    return so_far()


def _padded(history: list[Losses], epochs: int) -> list[Float[Array, " epochs"]]:
    """The losses in training and in validation, with NaN for epochs not run."""
    missing = np.full((epochs - sum(map(len, history)), 2), np.nan)
    library = jnp if is_traced(history) else np  # JAX would compile for each history.
    return [jax.device_put(x) for x in library.concatenate([*history, missing]).T]


def _read_weights(model: PyTree, trained: PyTree[bool]) -> PyTree[Array]:
    """The model with its trained arrays alone."""
    weights = eqx.filter(model, trained)
    if not jax.tree.leaves(weights):
        raise ValueError(
            f"model, a {type(model).__name__}, has nothing to train. Hold its weights "
            "as floating-point arrays, such as jnp.array(1.0), not as Python numbers."
        )
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.result_type(x)), weights)


def _trainable(tree: PyTree) -> PyTree[bool]:
    def is_inner(node: PyTree) -> bool:
        return node is not tree and isinstance(node, eqx.Module)

    def mark(path: tuple[object, ...], node: PyTree) -> PyTree[bool]:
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


def _read_loss(loss: Loss | None, model: PyTree) -> Loss:
    if loss is None and not hasattr(model, "loss"):
        raise TypeError(
            f"A {type(model).__name__} has no method loss(batch). Pass loss=, a "
            "function loss(model, batch) that returns one number."
        )
    loss = _loss_method if loss is None else loss
    check_signature("loss", loss, "model, batch")
    return loss if is_from_library(loss) else as_function(loss)


def _loss_method(model: PyTree, batch: PyTree[Array]) -> Float[Array, ""]:
    return model.loss(batch)


def _read_batch_size(batch_size: int | None, samples: int) -> int:
    if batch_size is None:
        return samples
    return min(read_count("batch_size", batch_size), samples)
