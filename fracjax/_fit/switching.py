"""What a fit must know of the times at which a field switches."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float

from .._equation.continuity import jumps_at
from .._equation.system import System
from .._jax.programs import compiled
from .._simulate.problem import Problem
from .._simulate.switches import switch_times
from .data import Experiment
from .series import Series
from .unknowns import Unknowns

_NUDGE = 1e-3


def pulse_lengths(experiment: Experiment, t0: float) -> Series:
    """The times from each switch of the field to the next."""
    ends = np.array([t0, experiment.ts[-1]])
    times = np.unique(np.asarray(_switch_times(experiment.system, ends, False)))
    return np.diff(times[times < times.max(initial=t0)])


def frees_a_jump(
    experiments: Sequence[Experiment], unknowns: Unknowns, t0: float
) -> bool:
    """Whether a free parameter sets the time of a jump, which fixed steps round."""
    start, matters = unknowns.start, (unknowns.roots == "args") & unknowns.box.movable
    sizes = np.where(start == 0, 1, abs(start)) * np.linspace(1, 2, len(start))
    theta = start + _NUDGE * sizes * matters
    return bool(matters.any()) and any(
        _jumps_elsewhere(one.system.replace(**unknowns.values(theta, index)), one, t0)
        for index, one in enumerate(experiments)
    )


def _jumps_elsewhere(moved: System, experiment: Experiment, t0: float) -> bool:
    ends = np.array([t0, experiment.ts[-1]])
    systems = experiment.system, moved
    old, new = (np.asarray(_switch_times(one, ends, True)) for one in systems)
    shifted = ~np.isin(new, old)
    return bool(shifted.any() and np.any(shifted & _jumps(moved, new, np.ptp(ends))))


@compiled
def _switch_times(
    system: System, ends: Any, every_kind: bool
) -> Float[Array, " times"]:
    return switch_times(Problem(system), ends, every_kind)


@compiled
def _jumps(system: System, times: Any, span: Any) -> Bool[Array, " switches"]:
    problem = Problem(system)
    y = 1.01 * problem.y0 + _NUDGE  # A state at which no term is zero by chance.

    def field(t: Array) -> Array:
        return problem.steady_field(t, y)

    return jax.vmap(lambda t: jumps_at(field, t, span, directions=1))(times)
