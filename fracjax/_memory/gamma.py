"""The gamma function on the range of the orders, as a polynomial.

Variable orders need it inside the loop, where `gammaln` is slow and, being a library
call, keeps the loop from compiling into one kernel.
"""

from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import rgamma

from .._calculus.polynomials import polynomial


def _departure(u: Any) -> Any:
    return (rgamma(2 + u) - 1) / (u * (u + 1))


_SERIES = np.polynomial.chebyshev.cheb2poly(
    np.polynomial.chebyshev.chebinterpolate(_departure, 17)
).tolist()


@jax.jit
def inverse_factorial(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """1 / Γ(1 + x) to 1e-14 for 0 ≤ x ≤ 2, and exactly 1 at 0 and 1."""
    return 1 + x * (x - 1) * polynomial(_SERIES, x - 1)
