"""What is measured of a state, as a flat vector of real channels."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Inexact, PyTree

from .._equation.system import System
from .._input.arrays import as_state
from .._input.components import component_names
from .._input.functions import check_signature, explained
from .._input.states import flatten, unflatten


def measured(
    system: System, observe: Callable | None, t: Any, y: Inexact[Array, " size"]
) -> Float[Array, " channels"]:
    """The channels of a flat state. Imaginary parts, if any, follow the real ones."""
    values = flatten(_output(system, observe, t, unflatten(system.y0, y)))
    if jnp.iscomplexobj(values):
        return jnp.concatenate([values.real, values.imag])
    return values


def outputs_of(system: System, observe: Callable | None) -> tuple[PyTree, list[str]]:
    """The shapes of what is measured, and a name for each of its numbers."""
    if observe is None:
        return system.y0, component_names(system.names, system.y0)
    check_signature("observe", observe, "t, y, args")
    time = jax.ShapeDtypeStruct((), jnp.result_type(float))
    with explained("observe is"):
        like = eqx.filter_eval_shape(_output, system, observe, time, system.y0)
    if not jax.tree.leaves(like):
        raise TypeError("observe returns nothing. Return what was measured.")
    return like, component_names(None, like)


def _output(system: System, observe: Callable | None, t: Any, y: PyTree) -> PyTree:
    return y if observe is None else as_state("observe", observe(t, y, system.args))
