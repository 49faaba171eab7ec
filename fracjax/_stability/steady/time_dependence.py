"""Finding out whether an equation depends on time, mostly by sampling its field."""

import numpy as np
from jaxtyping import Float

from ..._equation.orders import form_of
from ..._equation.signal import signals_in
from ..._equation.system import System
from .criteria import NEIGHBOURHOOD, generic_step
from .field import Point, SteadyField

_TIMES = np.concatenate(
    [[0], np.geomspace(1e-9, 1e9, 512), np.geomspace(0.01, 1e4, 3583)]
)


def depends_on_time(field: SteadyField) -> bool:
    """Whether the field changes with time at a point near the initial state."""
    values = _over_time(field, field.start + generic_step(field.scale) / 10)
    return _varies(field, values[np.isfinite(values).all(1)])


def is_root_at_all_times(field: SteadyField, x: Point) -> bool:
    """Whether the field at a root stays as small as it was found to be."""
    # At other times the field may be stronger, and its rounding with it.
    nearby = _over_time(field, x + NEIGHBOURHOOD * generic_step(field.sizes(x)))
    allowed = field.eps**0.55 * abs(nearby) + 4 * abs(field(x))
    return not (abs(_over_time(field, x)) > allowed).any()


def check_constant_orders(system: System) -> None:
    """Refuse a system that has a variable order."""
    if form_of(system.order) is not None:
        raise ValueError(
            "The system has a variable order (VariableOrder), so it has no "
            "characteristic roots. Freeze it, as in system.replace(order=0.9)."
        )


def check_autonomous(field: SteadyField, x: Point) -> None:
    """Refuse a root about which the linearised system changes with time."""
    if not is_root_at_all_times(field, x):
        raise time_dependence_error("point is no equilibrium")
    times, first = _times(field), field.expansion(x)
    for later in (field.expansion(x, t) for t in times[1 :: len(times) // 64]):
        if _varies(field, np.array([first.delays, later.delays])):
            raise ValueError(
                "The delay depends on time, so the system has no characteristic "
                "roots. Give a constant delay, or one that depends on the state alone."
            )
        if _varies(field, np.array([first.jacobians, later.jacobians])):
            raise ValueError(
                "The field's Jacobian at point depends on time, so there are no "
                "characteristic roots. Make its coefficients constant, or measure the "
                "growth of a small disturbance with solve."
            )


def time_dependence_error(consequence: str) -> ValueError:
    return ValueError(
        f"The field depends on time, and {consequence}: it must vanish there at all "
        "times. Switch the forcing off or make it constant, as in "
        "duffing(amplitude=0) or chua(disturbances=False)."
    )


def _times(field: SteadyField) -> Float[np.ndarray, " times"]:
    """Times over many decades, and those at which any `Signal` is sampled."""
    signals = signals_in((field.system.f, field.system.args))
    return np.concatenate([_TIMES, *(signal.ts for signal in signals)])


def _over_time(field: SteadyField, x: Point) -> Float[np.ndarray, "times unknowns"]:
    times = _times(field)
    return field(np.tile(x, (len(times), 1)), times)


def _varies(field: SteadyField, samples: Float[np.ndarray, "times ..."]) -> bool:
    """Whether any quantity changes along the first axis, by more than rounding."""
    with np.errstate(invalid="ignore"):
        change = abs(samples - samples[:1])
    return bool((change > 100 * field.eps * abs(samples[:1])).any())
