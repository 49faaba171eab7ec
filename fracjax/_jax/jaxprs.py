"""Looking into a traced function: the numbers that it holds, and how it uses inputs."""

from collections.abc import Iterator
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.core import Tracer
from jax.extend import core
from jaxtyping import Shaped

Numbers = Shaped[np.ndarray, "..."]


def constants_of(closed: Any) -> list[Numbers]:
    """Of a closed jaxpr, those whose values can be seen."""
    held = (*closed.consts, *_literals(closed.jaxpr))
    return [as_numbers(x) for x in held if not isinstance(x, Tracer)]


def as_numbers(value: Any) -> Numbers:
    """A NumPy array, even of a random key."""
    if eqx.is_array(value) and jnp.issubdtype(value.dtype, jax.dtypes.prng_key):
        with jax.ensure_compile_time_eval():
            value = jax.random.key_data(value)
    array = np.asarray(value)
    # A .npz file cannot name JAX's narrow types, such as bfloat16.
    return array if array.dtype.kind in "biufc" else array.astype(float)


def whole_powers(jaxpr: core.Jaxpr) -> int:
    """How many powers have an array of integers for their exponent."""
    powers = (
        x for part in _parts(jaxpr) for x in part.eqns if x.primitive.name == "pow"
    )
    exponents: list[Any] = [power.invars[1].aval for power in powers]
    return sum(jnp.issubdtype(x.dtype, jnp.integer) for x in exponents)


def reads_input(jaxpr: core.Jaxpr, index: int) -> bool:
    return any(operand is jaxpr.invars[index] for operand in _operands(jaxpr))


def _literals(jaxpr: core.Jaxpr) -> Iterator[Any]:
    operands = (operand for part in _parts(jaxpr) for operand in _operands(part))
    return (operand.val for operand in operands if isinstance(operand, core.Literal))


def _operands(jaxpr: core.Jaxpr) -> list[Any]:
    return [*(x for equation in jaxpr.eqns for x in equation.invars), *jaxpr.outvars]


def _parts(jaxpr: core.Jaxpr) -> Iterator[core.Jaxpr]:
    """A jaxpr, and all those within it."""
    yield jaxpr
    for equation in jaxpr.eqns:
        for inner in core.jaxprs_in_params(equation.params):
            yield from _parts(inner)
