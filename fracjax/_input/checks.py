"""Checks on values that fire whether or not the values are traced."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from .._jax.platform import device_memory
from .._jax.tracers import any_in_batch, concrete

Numeric = np.ndarray | Array

# A condition acts elementwise, on NumPy's arrays or JAX's. The complaint is given the
# first elements that fail it.
Holds = Callable[..., Numeric]
Complaint = Callable[..., Exception]
Check = tuple[Holds, Complaint, *tuple[ArrayLike | None, ...]]


def is_finite(x: Numeric) -> Numeric:
    return abs(x) < math.inf


def read_count(name: str, value: object) -> int:
    """A whole number above 0, from Python or NumPy."""
    if not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number above 0, not {value!r}.")
    return int(value)


def check_now(holds: Holds, complaint: Complaint, *values: ArrayLike | None) -> bool:
    """Raise the complaint unless the values pass. Return False if any is hidden."""
    seen = [concrete(value) for value in values]
    seen = [value for value in seen if value is not None]
    if len(seen) < len(values):
        return False
    passed = np.asarray(holds(*seen))
    if not passed.all():
        raise complaint(*(np.broadcast_to(v, passed.shape)[~passed][0] for v in seen))
    return True


def check_all(checks: list[Check]) -> bool:
    """Raise the first complaint. Return whether all the values could be seen."""
    seen = [check_now(*check) for check in checks]
    return all(seen)


def guard[T](
    tree: T, holds: Holds, complaint: Complaint, *values: ArrayLike | None
) -> T:
    """Return `tree`, usable only once `values` have passed, now or at run time."""
    if check_now(holds, complaint, *values):
        return tree
    # A product, so that derivatives depend on the check too and keep it alive.
    one = _check_later(holds, complaint, *lax.stop_gradient(values))
    return jax.tree.map(lambda x: x * one, tree)


def guard_all[T](tree: T, checks: list[Check]) -> T:
    """`guard` by each of the checks."""
    return functools.reduce(lambda tree, check: guard(tree, *check), checks, tree)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _check_later(
    holds: Holds, complaint: Complaint, *values: Array
) -> Float[Array, ""]:
    values = tuple(jnp.broadcast_arrays(*values))
    one = jnp.ones(())

    def on_host(*values: Array) -> np.ndarray:
        check_now(holds, complaint, *values)
        return np.ones(values[0].shape[: values[0].ndim - rank], one.dtype)

    # Under `vmap` one call checks the whole batch.
    rank, like = values[0].ndim, jax.ShapeDtypeStruct((), one.dtype)
    return lax.cond(
        ~any_in_batch(~jnp.all(holds(*values))),
        lambda: one,
        lambda: jax.pure_callback(on_host, like, *values, vmap_method="broadcast_all"),
    )


def check_fits(what: str, nbytes: float, remedy: str) -> None:
    """Refuse an array that, with its working copies, would exhaust the device."""
    if 3 * nbytes > device_memory():
        raise ValueError(
            f"{what} would take {nbytes / 1e9:,.1f} GB, too large for this device's "
            f"{device_memory() / 1e9:,.1f} GB of memory (the limit is a third). "
            + remedy
        )


def static_number(name: str, value: object) -> float:
    """Read an argument that fixes the size of the computation."""
    seen = concrete(value)
    if seen is None:
        raise TypeError(
            f"{name} sets the size of the computation, so it cannot be traced. Pass a "
            "Python number, or mark it static in jax.jit."
        )
    if seen.shape != () or seen.dtype.kind not in "iuf" or not np.isfinite(seen):
        raise ValueError(f"{name} must be one finite real number, but is {value!r}.")
    return float(seen)
