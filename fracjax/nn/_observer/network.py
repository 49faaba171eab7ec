"""The observer's network."""

import itertools
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Vector = Float[Array, " size"]
Window = Float[Array, "taps size"]  # A state, and then each delayed state.
Features = Float[Array, " features"]


class Network(eqx.Module):
    """Hidden tanh layers on a window of states, and an output that starts at zero.

    Attributes:
        centre, spread: what standardises each state of the window.
        scale: the size of each output.
    """

    hidden: list[eqx.nn.Linear]
    weight: Float[Array, "size features"]
    bias: Vector
    centre: Vector
    spread: Vector
    scale: Vector

    frozen_fields = ("centre", "spread", "scale")

    def __init__(self, size: int, taps: int, widths: Sequence[int], key: PRNGKeyArray):
        shapes = itertools.pairwise([size * taps, *widths])
        self.hidden = [
            _tanh_layer(*shape, jax.random.fold_in(key, depth))
            for depth, shape in enumerate(shapes)
        ]
        self.weight = jnp.zeros((size, widths[-1] if widths else 1))
        self.bias, self.centre = jnp.zeros((2, size))
        self.spread, self.scale = jnp.ones((2, size))

    @property
    def is_untrained(self) -> Bool[Array, ""]:
        return ~(self.weight.any() | self.bias.any())

    def features(self, window: Window) -> Features:
        """The last hidden layer, σ. Without hidden layers it is the constant 1."""
        if not self.hidden:
            return jnp.ones(1)
        x = ((window - self.centre[None]) / self.spread[None]).ravel()
        for layer in self.hidden:
            x = jnp.tanh(product(layer.weight, x) + jnp.asarray(layer.bias))
        return x

    def output(self, features: Features) -> Vector:
        """ĝ, from the last hidden layer."""
        return self.scale * (product(self.weight, features) + self.bias)


def product(matrix: Float[Array, "m n"], x: Float[Array, " n"]) -> Float[Array, " m"]:
    """`matrix @ x`, in a form whose gradient and batches keep the loop one kernel."""
    return (matrix * x[None]).sum(1)


def _tanh_layer(inputs: int, outputs: int, key: PRNGKeyArray) -> eqx.nn.Linear:
    """LeCun's variance, 1 / inputs. At Equinox's, a third of it, σ fades with depth."""
    layer = eqx.nn.Linear(inputs, outputs, key=key)
    return eqx.tree_at(lambda part: part.weight, layer, 3**0.5 * layer.weight)
