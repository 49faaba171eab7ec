"""The linear part of an observer, and Matignon's condition on its error."""

from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float

from ..._equation.orders import is_order
from ..._equation.system import System
from ..._input.arrays import as_real
from ..._input.checks import Numeric, guard, is_finite
from ..._input.components import Components, component_indices
from ..._jax.tracers import concrete
from ..._stability.characteristic.matrix import CharacteristicMatrix
from ..._stability.characteristic.spectrum import spectrum

Square = Float[Array, "size size"]


class Feedback(eqx.Module):
    """The gain L on the measured components C Y, which makes D^q E = (A − L C) E."""

    gain: Float[Array, "size measured"]
    measured: tuple[int, ...] = eqx.field(static=True)

    @property
    def selection(self) -> Float[np.ndarray, "measured size"]:
        """The matrix C, which picks the measured components from a state."""
        return np.eye(len(self.gain))[list(self.measured)]

    def closed_loop(self, linear: Square) -> Square:
        """A − L C, the paper's A_p."""
        return linear - self.gain @ self.selection


def read_linear(linear: npt.ArrayLike) -> Square:
    """A, from a square matrix or its diagonal."""
    if isinstance(linear, System):
        raise TypeError(
            "A is a System. Give its linear part as a matrix, or zeros if none is "
            "known, and then its order: NARXObserver(A, system.order, ...)."
        )
    matrix = as_real("A", linear)
    if matrix.size == 0 or matrix.shape[1:] not in ((), matrix.shape[:1]):
        raise ValueError(
            f"A has shape {matrix.shape}. Give a square matrix, or its diagonal."
        )
    with jax.ensure_compile_time_eval():
        return matrix if matrix.ndim == 2 else jnp.diag(matrix.ravel())


def read_feedback(
    gain: npt.ArrayLike,
    measured: Components,
    names: Sequence[str],
    linear: Square,
    order: Float[Array, " size"],
) -> Feedback:
    """The feedback, usable only if it makes the error die away."""
    indices = _read_measured(measured, names)
    with jax.ensure_compile_time_eval():
        matrix = _read_gain(gain, np.eye(len(names))[:, list(indices)])
        stable = _is_stable(Feedback(matrix, indices).closed_loop(linear), order)
    for part in (linear, matrix):
        matrix = guard(matrix, is_finite, _not_finite, part)
    complaint = _unstable if len(indices) == len(names) else _unstable_if_partial
    return Feedback(guard(matrix, _is_true, complaint, stable), indices)


def _read_measured(measured: Components, names: Sequence[str]) -> tuple[int, ...]:
    indices = tuple(component_indices(names, measured))
    if not indices or len(set(indices)) < len(indices):
        raise ValueError(
            f"measured is {measured!r}. Give the index or name of each measured "
            "component, once."
        )
    return indices


def _read_gain(
    gain: npt.ArrayLike, placement: Float[np.ndarray, "size measured"]
) -> Float[Array, "size measured"]:
    gain, (size, count) = as_real("gain", gain), placement.shape
    if gain.shape in ((), (count,)):
        return gain.reshape(1, -1) * placement
    if gain.shape == (size, count) or (count == 1 and gain.shape == (size,)):
        return gain.reshape(size, count)
    raise ValueError(
        f"gain has shape {gain.shape}, but {count} of {size} components are measured. "
        f"Give one number, one for each measured component, or a {size} by {count} "
        "matrix."
    )


def _is_stable(matrix: Square, order: Float[Array, " size"]) -> Array | np.bool_:
    seen = [x for x in map(concrete, (matrix, order)) if x is not None]
    if len(seen) == 2:
        return _meets_matignon(*seen)
    answer = jax.ShapeDtypeStruct((), bool)
    values = jax.lax.stop_gradient((matrix, order))
    return jax.pure_callback(_meets_matignon, answer, *values, vmap_method="sequential")


def _meets_matignon(matrix: Numeric, order: Numeric) -> np.bool_:
    """The verdict of `stability`, from its NumPy half, which a callback may run."""
    eps = float(np.finfo(matrix.dtype).eps)
    matrix, order = np.asarray(matrix, float), np.asarray(order, float)
    if not (np.isfinite(matrix).all() and is_order(order).all()):
        return np.True_  # Left to the checks that can name the cause.
    undelayed = np.zeros((0, *matrix.shape)), np.zeros(0)
    error = CharacteristicMatrix(order, matrix, *undelayed, 4 * eps * abs(matrix))
    return np.bool_(spectrum(error).verdict(eps) == "stable")


def _is_true(stable: Numeric) -> Numeric:
    return stable


def _not_finite(value: float) -> Exception:
    return ValueError(f"A or gain holds {value}. Give finite numbers.")


_REFUSAL = (
    "This gain leaves the error dynamics D^q E = (A − gain C) E unstable at these "
    "orders (Matignon's condition), so the estimate would not settle. "
)


def _unstable(stable: bool) -> Exception:
    return ValueError(
        _REFUSAL + "Give a positive gain above the growth rates of A: the paper's "
        "K = −10 I is gain=10."
    )


def _unstable_if_partial(stable: bool) -> Exception:
    return ValueError(
        _REFUSAL + "Give a larger positive gain, or a matrix that also corrects the "
        "unmeasured components. No gain helps if one of those neither decays under A "
        "nor acts through A on a measured one: then move more of the system into A, "
        "such as its Jacobian at an equilibrium."
    )
