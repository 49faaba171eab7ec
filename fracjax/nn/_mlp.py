"""A multilayer perceptron with fractional activations."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from .._input.arrays import as_real, is_scalar
from .._input.checks import read_count
from .._input.functions import check_signature
from .._jax.platform import full_precision
from ._activations import RLFSigmoid
from ._inputs import outline, read_key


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
    """

    weights: tuple[Float[Array, "inputs outputs"], ...]
    biases: tuple[Float[Array, " outputs"], ...]
    activations: tuple[Callable[[Array], Array], ...]

    def __init__(
        self,
        in_size: int,
        out_size: int,
        hidden: Sequence[int] = (16, 16),
        *,
        activation: Callable[[Array], Array] | None = None,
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

    def __call__(self, x: Any, *, key: Any = None) -> Float[Array, "*batch out_size"]:
        """The outputs for `x` of shape (..., in_size). `key` is unused."""
        x, in_size = as_real("x", x), len(self.weights[0])
        if self.weights[0].ndim > 2:
            raise ValueError(
                "This model holds a batch of networks. Pick one with "
                "jax.tree.map(lambda x: x[i], model), or call it under jax.vmap."
            )
        if x.shape[-1:] != (in_size,):
            raise ValueError(
                f"The input has shape {x.shape}, but the network has in_size={in_size}"
                f". Give an array of shape (..., {in_size})."
            )
        layers = itertools.zip_longest(self.weights, self.biases, self.activations)
        for weight, bias, activation in layers:
            x = jnp.matmul(x, weight, precision=full_precision())
            x += lax.broadcast_to_rank(bias, x.ndim)
            x = x if activation is None else activation(x)
        return x

    def loss(self, batch: tuple[Any, Any]) -> Float[Array, ""]:
        """The mean squared error on `(inputs, targets)`. A flat array is one column."""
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


def _columns(name: str, values: Any) -> Float[Array, "*samples columns"]:
    values = as_real(name, values)
    return values[:, None] if values.ndim == 1 else values


def _read_activation(activation: Any) -> Callable:
    if activation is None:
        return RLFSigmoid()
    examples = "Like jnp.tanh or RLFSigmoid(0.3), "
    if isinstance(activation, type):
        raise TypeError(f"{examples}activation must be an instance, but is a class.")
    check_signature("activation", activation, "x", when=examples)
    # With only arrays for leaves, the network passes through plain `jit` and `vmap`.
    bare = jax.tree_util.all_leaves([activation])
    return jax.tree_util.Partial(activation) if bare else activation
