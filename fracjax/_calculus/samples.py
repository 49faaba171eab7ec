"""Checking the arguments that the operators on samples share."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Inexact

from .._input.arrays import as_inexact, as_real
from .._input.checks import check_fits, guard
from .convolution import Power, Sampled
from .weights import Step


class Samples(NamedTuple):
    """Checked arguments, with time as the last axis."""

    ys: Sampled
    dt: Step
    order: Power


def as_samples(ys: Any, dt: Any, order: Any, axis: Any) -> Samples:
    """Check everything but the range of the order, which depends on the operator."""
    signal = _time_last(as_inexact("ys", ys), axis)
    check_fits(
        "The samples and their transforms",
        4 * signal.size * signal.dtype.itemsize,
        "Pass fewer components at a time.",
    )
    order = per_component("order", as_real("order", order), signal)
    return Samples(signal, _as_step(dt), order)


def per_component(
    name: str, value: Inexact[Array, "..."], signal: Sampled
) -> Inexact[Array, "*#batch 1"]:
    """Give `value` the rank of the signal, with a unit axis for time."""
    components = signal.shape[:-1]
    shape = (1,) * (len(components) - value.ndim) + value.shape
    if len(shape) > len(components) or any(
        size not in (1, wanted) for size, wanted in zip(shape, components, strict=True)
    ):
        raise ValueError(
            f"{name} has shape {value.shape}, but each sample has shape {components}. "
            f"Pass one {name} or one for each component, or use jax.vmap for several."
        )
    return value.reshape(*shape, 1)


def _time_last(ys: Inexact[Array, "..."], axis: Any) -> Sampled:
    if ys.ndim == 0:
        raise ValueError("ys is a single number. Pass an array of at least 2 samples.")
    if not isinstance(axis, int | np.integer):
        raise TypeError(
            f"axis must be a Python integer, but is {axis!r}. Under jax.jit, make it "
            "static."
        )
    if not -ys.ndim <= axis < ys.ndim:
        raise ValueError(
            f"axis is {axis}, but ys has shape {ys.shape}. Pass the axis along which "
            f"time runs, from {-ys.ndim} to {ys.ndim - 1}."
        )
    if ys.shape[axis] < 2:
        raise ValueError(
            f"ys needs at least 2 samples along axis {axis}, but has shape {ys.shape}. "
            "Pass more samples, or set axis to the one along which time runs."
        )
    return jnp.moveaxis(ys, int(axis), -1)


def _as_step(dt: Any) -> Step:
    step = as_real("dt", dt)
    if step.ndim:
        raise ValueError(
            f"dt must be one number, the spacing of the samples, but has shape "
            f"{step.shape}. For even times ts pass ts[1] - ts[0]; interpolate uneven "
            "samples to an even grid first."
        )
    return guard(step, _is_step, _bad_step, step)


def _is_step(dt: Any) -> Any:
    return (dt > 0) & (dt < np.inf)


def _bad_step(dt: float) -> ValueError:
    return ValueError(
        f"dt must be positive and finite, but is {dt}. Pass the spacing of the "
        "samples, in order of increasing time."
    )
