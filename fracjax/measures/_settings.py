"""Reading the settings that several measures share, such as the transient."""

import equinox as eqx
import jax
from jaxtyping import Array, Float, PyTree

from .._input.checks import static_number
from .._memory.grid import Grid

Steps = Float[Array, ""] | float  # A place on the grid, which need not be a node.


def setting[T](default: T) -> T:
    """A field whose NumPy or JAX scalar becomes a Python one, so that it is static."""

    def unwrapped(value: PyTree) -> PyTree:
        return value.item() if eqx.is_array(value) and value.ndim == 0 else value

    return eqx.field(default=default, converter=unwrapped)


def skipped_time(transient: float | None, span: float) -> float:
    """The time that a transient covers: by default half the span."""
    return span / 2 if transient is None else static_number("transient", transient)


def skipped_steps(transient: float | None, grid: Grid) -> Steps:
    """The steps that a transient covers: by default half of them."""
    return grid.steps / 2 if transient is None else transient / grid.dt


def check_transient(transient: float | None, grid: Grid, needed: int = 2) -> None:
    """Refuse a transient that leaves fewer than `needed` steps."""
    span = grid.end - grid.origin
    given = skipped_time(transient, span)
    longest = span - needed * grid.dt
    if not 0 <= given <= longest + 1e-9 * grid.dt:
        earlier = f"a time between 0 and {longest:g}, or " if longest >= 0 else ""
        raise ValueError(
            f"transient = {given:g} leaves nothing to measure: that takes {needed} "
            f"steps. Give {earlier}a later t1, or a smaller dt."
        )


def check_tolerance(tolerance: float) -> None:
    if not 0 < static_number("tolerance", tolerance) < 1:
        raise ValueError(f"tolerance is {tolerance:g}. Give a share between 0 and 1.")


def is_one_real(output: PyTree[jax.ShapeDtypeStruct]) -> bool:
    """Whether a function of the user's returns one real number."""
    return getattr(output, "shape", None) == () and output.dtype.kind == "f"
