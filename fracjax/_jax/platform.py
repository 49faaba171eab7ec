"""The device and the precision that JAX is running with."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import psutil


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


@functools.cache
def device_memory() -> int:
    """The bytes that the default device has in all."""
    stats = jax.local_devices()[0].memory_stats()
    return stats["bytes_limit"] if stats else psutil.virtual_memory().total


def rounding() -> float:
    """The relative precision of a float."""
    return float(jnp.finfo(jnp.result_type(float)).eps)


def full_precision() -> str | None:
    """The `precision` for a matrix product, which a GPU would otherwise take in TF32.

    A CPU's default is full already, and under JAX 0.12 ten times as fast.
    """
    return None if on_cpu() else "highest"


def exact_products() -> contextlib.AbstractContextManager[object]:
    """`full_precision` for other people's code, unless the user has set a default."""
    chosen = jax.config.values["jax_default_matmul_precision"]
    return jax.default_matmul_precision(chosen or full_precision())
