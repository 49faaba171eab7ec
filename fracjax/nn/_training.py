"""What training returns, and what it leaves when it is cut short."""

import warnings
from typing import TYPE_CHECKING

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PyTree

from .._jax.tracers import concrete
from .._output.summaries import counted, extremes, summary
from .._plot import figures

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_REMEDY = (
    "Lower the learning rate, clip the gradient with optax.clip_by_global_norm, and "
    "check the data for NaN. If the loss solves an equation, try a smaller step dt."
)


class Training(eqx.Module):
    """A trained model and its history. Under `vmap` each array has a member axis.

    Attributes:
        model: the model after the last step, or the last whose loss was finite.
        losses: the mean loss over each epoch's batches. NaN for epochs not finished.
        validation_losses: the loss on the validation data after each epoch, if any.
        epochs: how many epochs were finished.
        ok: whether every loss and gradient was finite.

    Example:
        Each of these steps halves the distance to 4, and so quarters the loss.

        ```pycon
        >>> import optax
        >>> def loss(model, batch):
        ...     return jnp.mean((model - batch) ** 2)
        >>> options = {"loss": loss, "optimiser": optax.sgd(0.25), "epochs": 3}
        >>> training = fj.nn.train(jnp.zeros(()), [4.0, 4.0, 4.0], **options)
        >>> training.losses.tolist(), float(training.model)
        ([16.0, 4.0, 1.0], 3.5)

        ```
    """

    model: PyTree
    losses: Float[Array, "*members epochs"]
    validation_losses: Float[Array, "*members epochs"] | None
    epochs: Int[Array, "*members"]
    ok: Bool[Array, "*members"]

    def __repr__(self) -> str:
        epochs, ok = concrete(self.epochs), concrete(self.ok)
        if epochs is None or ok is None or concrete(self.losses) is None:
            return "Training"
        named = {"loss": self.losses, "validation": self.validation_losses}
        last = np.maximum(epochs - 1, 0)[..., None]
        rows = [("model", type(self.model).__name__), ("epochs", extremes(epochs))]
        rows += [
            (name, extremes(np.take_along_axis(np.asarray(losses), last, -1), "NaN"))
            for name, losses in named.items()
            if losses is not None
        ]
        failed = f"{np.count_nonzero(~ok):,} FAILED" if not ok.all() else "none failed"
        return summary(f"Training: {counted(ok.size, 'model')}, {failed}", rows)

    def plot(self, ax: "Axes | None" = None, **style: object) -> "Axes":
        """Draw the losses against the epoch, with a line for each member.

        Args:
            ax: the axes to draw on. Defaults to a new figure.
            **style: passed to Matplotlib's `plot`.

        Returns:
            The axes.
        """
        ax = figures.axes_or_new(ax)
        named = {"training": self.losses, "validation": self.validation_losses}
        for index, (name, losses) in enumerate(named.items()):
            if losses is not None:
                columns = np.reshape(losses, (-1, losses.shape[-1])).T
                epochs = np.arange(1, len(columns) + 1)
                look = {"label": name, "color": f"C{index}", "linewidth": 1}
                figures.draw(ax, (epochs, columns), look, style)
        ax.set_yscale("linear" if np.any(self.losses <= 0) else "log")
        figures.label_axes(ax, "epoch", "loss")
        figures.legend(ax)
        return ax


class TrainingError(RuntimeError):
    """A loss or gradient was NaN or infinite. `.training` has the last good model.

    Example:
        ```pycon
        >>> import optax
        >>> def loss(model, batch):
        ...     return jnp.mean((model - batch) ** 2)
        >>> start, data = jnp.zeros(()), [1.0, np.nan, 6.0]
        >>> try:
        ...     fj.nn.train(start, data, loss=loss, optimiser=optax.sgd(0.25))
        ... except fj.nn.TrainingError as error:
        ...     print(error.training.model, str(error)[:59])
        0.0 The loss or its gradient became NaN or infinite in epoch 1.

        ```
    """

    training: Training


class TrainingWarning(RuntimeWarning):
    """Under `vmap` or `jit`, a loss or gradient was NaN or infinite.

    Example:
        ```pycon
        >>> import warnings
        >>> import optax
        >>> def loss(model, batch):
        ...     return jnp.mean((model - batch) ** 2)
        >>> def is_trained(data):
        ...     sgd = optax.sgd(0.25)
        ...     return fj.nn.train(jnp.zeros(()), data, loss=loss, optimiser=sgd).ok
        >>> with warnings.catch_warnings(record=True, action="always") as caught:
        ...     print(jax.vmap(is_trained)(jnp.array([[1, 2, 6], [1, np.nan, 6]])))
        ...     jax.effects_barrier()
        [ True False]
        >>> caught[-1].category.__name__
        'TrainingWarning'

        ```
    """


def hand_over(stop: BaseException, training: Training) -> None:
    """Let the finished epochs outlive Ctrl-C, or an error."""
    arrays, rest = eqx.partition(training, eqx.is_array)

    def keep(arrays: Training) -> np.ndarray:
        vars(stop)["training"] = eqx.combine(arrays, rest)
        stop.add_note(
            "The model so far is in this exception's .training.model. At a prompt, "
            "that is sys.last_value.training.model."
        )
        return np.asarray(arrays.ok)

    # Tracers die with their `vmap`. A callback is given the values of all members.
    jax.block_until_ready(
        jax.pure_callback(keep, training.ok, arrays, vmap_method="broadcast_all")
    )


def report_failure(training: Training) -> None:
    """Raise, or under a transformation warn: an error would lose every member."""
    if (ok := concrete(training.ok)) is None:
        _warn_later(jnp.where(training.ok, -1, training.epochs))
    elif not ok:
        error = TrainingError(
            f"{_cause(training.epochs)} {_REMEDY} The last good model is in this "
            "error's .training.model; with throw=False it is returned."
        )
        error.training = training
        raise error


@jax.custom_batching.custom_vmap
def _warn_later(finished: Int[Array, "*members"]) -> None:
    """Warn of each member that failed after so many epochs. The others have −1."""
    jax.debug.callback(_warn, finished)


@_warn_later.def_vmap
def _warn_of_all(
    _size: int, _batched: list[bool], finished: Int[Array, "*members"]
) -> tuple[None, None]:
    """Call the host once. JAX would compile a slice and a call for each member."""
    return _warn_later(finished), None


def _warn(finished: Int[Array, "*members"]) -> None:
    for epochs in (x for x in np.ravel(finished) if x >= 0):
        message = (
            f"{_cause(epochs)} That member stopped, keeps its last good model and is "
            f"false in Training.ok. {_REMEDY}"
        )
        warnings.warn(message, TrainingWarning, stacklevel=1)


def _cause(finished: Int[Array, ""]) -> str:
    return (
        f"The loss or its gradient became NaN or infinite in epoch {int(finished) + 1}."
    )
