"""A multilayer perceptron with fractional activations."""

import itertools
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from .._input.arrays import as_real, is_scalar
from .._input.checks import read_count
from .._input.functions import check_signature
from .._jax.platform import full_precision
from ._inputs import outline, read_key
from ._sigmoids import RLFSigmoid

Activation = Callable[[Array], Array]


class FractionalMLP(eqx.Module):
    """Dense layers with an activation after each but the last.

    The weights start from Glorot's uniform distribution, and the biases from zero.

    Args:
        in_size: the number of inputs.
        out_size: the number of outputs.
        hidden: the width of each hidden layer.
        activation: any elementwise function or module. Defaults to `RLFSigmoid(0.3)`.
            Each layer has its own copy of a module, and so learns its own order.
        key: seeds the weights.

    Example:
        ```pycon
        >>> network = fj.nn.FractionalMLP(3, 1, hidden=[4], key=jax.random.key(0))
        >>> [weight.shape for weight in network.weights]
        [(3, 4), (4, 1)]
        >>> network(np.ones((5, 3))).shape
        (5, 1)

        ```
    """

    weights: tuple[Float[Array, "inputs outputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    activations: tuple[Activation, ...]

    def __init__(
        self,
        in_size: int,
        out_size: int,
        hidden: Sequence[int] = (16, 16),
        *,
        activation: Activation | None = None,
        key: PRNGKeyArray,
    ):
        widths = [hidden] if is_scalar(hidden) else hidden
        sizes = [
            read_count("in_size", in_size),
            *(read_count("Each width in hidden", width) for width in widths),
            read_count("out_size", out_size),
        ]
        keys = jax.random.split(read_key(key), len(sizes) - 1)
        draw = jax.nn.initializers.glorot_uniform()
        self.weights = tuple(map(draw, keys, itertools.pairwise(sizes)))
        self.biases = tuple(jnp.zeros(size) for size in sizes[1:])
        self.activations = (_read_activation(activation),) * len(widths)

    def __call__(
        self, x: npt.ArrayLike, *, key: PRNGKeyArray | None = None
    ) -> Float[Array, "*batch out_size"]:
        """Apply the network.

        Args:
            x: inputs, of shape (..., in_size).
            key: unused. `equinox.nn.Sequential` passes one to every layer.

        Returns:
            The outputs, of shape (..., out_size).
        """
        y, in_size = as_real("x", x), len(self.weights[0])
        if self.weights[0].ndim > 2:
            raise ValueError(
                "This model holds a batch of networks. Pick one with "
                "jax.tree.map(lambda x: x[i], model), or call it under jax.vmap."
            )
        if y.shape[-1:] != (in_size,):
            raise ValueError(
                f"The input has shape {y.shape}, but the network has in_size={in_size}"
                f". Give an array of shape (..., {in_size})."
            )
        layers = itertools.zip_longest(self.weights, self.biases, self.activations)
        for weight, bias, activation in layers:
            y = jnp.matmul(y, weight, precision=full_precision())
            y += lax.broadcast_to_rank(bias, y.ndim)
            y = y if activation is None else activation(y)
        return y

    def loss(self, batch: tuple[npt.ArrayLike, npt.ArrayLike]) -> Float[Array, ""]:
        """The loss that `train` uses unless it is given another.

        Args:
            batch: the pair `(inputs, targets)`. A flat array is one column.

        Returns:
            The mean squared error of the outputs.
        """
        if not (isinstance(batch, tuple | list) and len(batch) == 2):
            raise TypeError(
                f"The data must be a pair (inputs, targets), but is {outline(batch)}."
            )
        inputs, targets = map(_columns, ("inputs", "targets"), batch)
        outputs = self(inputs)
        if outputs.shape != targets.shape:
            raise ValueError(
                f"The targets have shape {targets.shape}, but the outputs have shape "
                f"{outputs.shape}. Make out_size the number of columns in the targets."
            )
        return jnp.mean((outputs - targets) ** 2)


def _columns(name: str, values: npt.ArrayLike) -> Float[Array, "*samples columns"]:
    values = as_real(name, values)
    return values[:, None] if values.ndim == 1 else values


def _read_activation(activation: Activation | None) -> Activation:
    if activation is None:
        return RLFSigmoid()
    examples = "Like jnp.tanh or RLFSigmoid(0.3), "
    if isinstance(activation, type):
        raise TypeError(f"{examples}activation must be an instance, but is a class.")
    check_signature("activation", activation, "x", when=examples)
    # With only arrays for leaves, the network passes through plain `jit` and `vmap`.
    bare = jax.tree_util.all_leaves([activation])
    return jax.tree_util.Partial(activation) if bare else activation
