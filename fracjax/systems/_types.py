"""The annotations that the vector fields of the ready systems share."""

from jaxtyping import Array, Float

Scalar = Float[Array, ""]
Pair = Float[Array, "2"]
Triple = Float[Array, "3"]
Args = dict[str, Array]
