"""The discretisations that a fit works through, from coarse to fine."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._equation.reset import reset_checks, scheduled_times
from .._equation.signal import signals_in
from .._equation.system import System
from .._input.checks import check_all
from .._memory.grid import fresh_grid
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.choice import adaptive_solver, can_adapt, fixed_step_solver
from .._solvers.collocation import Collocation
from .._solvers.pece import PECE
from .._solvers.trapezoid import Trapezoid
from .data import Experiment
from .series import Rhythm, Series, usual_gap
from .simulation import Adaptive, Fixed
from .switching import pulse_lengths

_FEWEST_STEPS = 256
_STEPS_PER_CYCLE = 64
# A run that still fails with the first number of steps is taken to be stiff.
_SWITCH_STEPS, _MOST_STEPS = 2**17, 2**20
# A delay line is sized for this much refinement at a time.
_TIER = 16
_MOST_PULSES = 256  # Each takes an adaptive run dozens of steps.


class Stepping(NamedTuple):
    """`steps × refinement` steps for each experiment, unless the solver adapts.

    Attributes:
        fallback: the solver to change to if small steps are not enough.
        given: whether the user chose the step.
    """

    solver: AbstractFixedStepSolver | Collocation
    steps: tuple[int, ...]
    refinement: int
    fallback: AbstractFixedStepSolver | Collocation | None
    given: bool

    @property
    def adapts(self) -> bool:
        return isinstance(self.solver, Collocation)

    def longest(self, spans: Sequence[float]) -> float | None:
        """The longest step over experiments of these spans, unless the steps adapt."""
        if self.adapts:
            return None
        return float(np.max(np.divide(spans, self.steps))) / self.refinement

    def halved(self) -> "Stepping":
        return self._replace(refinement=2 * self.refinement)

    def finer(self, factor: int, failed: bool) -> "Stepping | None":
        """The next one to try, if there is any, after a run that may have `failed`."""
        if self.given or self.adapts:
            return None
        most = _SWITCH_STEPS if failed and self.fallback else _MOST_STEPS
        room = max(most // max(self.steps), 16) // self.refinement
        if room >= 2:
            return self._replace(refinement=self.refinement * min(factor, room))
        if self.fallback is None:
            return None
        return self._replace(solver=self.fallback, refinement=1, fallback=None)

    def for_pulling(self) -> "Stepping":
        """Fixed steps only: adaptive ones would resolve the noise in the data."""
        if not isinstance(self.fallback, Collocation):
            return self
        return self._replace(fallback=Trapezoid())

    def method(
        self, index: int, system: System, t0: float, t1: float, forward: bool
    ) -> Fixed | Adaptive:
        """How experiment `index` is run, for forward or for reverse mode."""
        if isinstance(self.solver, Collocation):
            return Adaptive(self.solver, t0, t1)
        steps, span = self.steps[index], t1 - t0
        dt = span / (steps * self.refinement)
        if not forward:
            grid = fresh_grid(t0, t1, dt, system.max_delay)
            return Fixed(self.solver, grid.as_arrays(), 1)
        most = _TIER ** max(1, math.ceil(math.log(self.refinement, _TIER)))
        if system.delay is None:
            most = max(_TIER, 2 * _MOST_STEPS // steps) * 2
        finest = fresh_grid(t0, t1, span / (steps * most), system.max_delay)
        grid = finest._replace(dt=dt, steps=steps).as_arrays()
        return Fixed(self.solver, grid, np.int32(self.refinement))


def first_stepping(
    experiments: Sequence[Experiment],
    rhythms: Sequence[Rhythm] | None,
    t0: float,
    dt: float | None,
    solver: Any,
) -> Stepping:
    """About a step for each sample, with `PECE` unless the user names a solver."""
    systems = [experiment.system for experiment in experiments]
    if isinstance(solver, Collocation) and dt is None:
        for system in systems:
            adaptive_solver(system, solver, {})
        return Stepping(solver, (), 1, None, False)
    first, *_ = (fixed_step_solver(system, solver) for system in systems)
    if dt is not None:
        grids = [fresh_grid(t0, one.ts[-1], dt, None) for one in experiments]
        for system, grid in zip(systems, grids, strict=True):
            check_all(reset_checks(system.reset, grid.dt))
        return Stepping(first, tuple(grid.steps for grid in grids), 1, None, True)
    fallback = None
    if solver is None and isinstance(first, PECE):
        fallback = Collocation() if all(map(can_adapt, systems)) else Trapezoid()
    pulses = [pulse_lengths(one, t0) for one in experiments]
    pairs = zip(experiments, pulses, strict=True)
    uneven = any(_needs_uneven_steps(one, own, t0) for one, own in pairs)
    if rhythms is None and uneven and isinstance(fallback, Collocation):
        return Stepping(fallback, (), 1, None, False)
    steps = [
        _steps(one, rhythms[i] if rhythms else None, pulses[i], t0)
        for i, one in enumerate(experiments)
    ]
    # Records of like length share one compilation.
    steps = [max(other for other in steps if other <= 4 * own) for own in steps]
    return Stepping(first, tuple(steps), 1, fallback, False)


def solver_for_a_free_jump(systems: Sequence[System], dt: Any, solver: Any) -> Any:
    """Only adaptive steps have a derivative in the time of a jump."""
    wants_fixed = dt is not None or isinstance(solver, AbstractFixedStepSolver)
    if all(map(can_adapt, systems)) and not wants_fixed:
        return solver or Collocation()
    raise ValueError(
        "A free parameter sets the time at which the field jumps, and fixed steps "
        "cannot follow that. Smooth the jump, as jax.nn.sigmoid((t - onset) / width) "
        "does. Or, without a delay, reset or variable order, leave dt and solver out."
    )


def _steps(
    experiment: Experiment, rhythm: Rhythm | None, pulses: Series, t0: float
) -> int:
    """A multiple of the samples and of those of the inputs, if they are even."""
    span, system = experiment.ts[-1] - t0, experiment.system
    series = [experiment.ts, *(signal.ts for signal in signals_in(system))]
    gap = min(usual_gap(np.asarray(ts)) for ts in series)
    most = max(_SWITCH_STEPS // 2, 4 * max(map(len, series)))
    samples = int(np.clip(round(span / gap), 1, most))
    least = max(_FEWEST_STEPS, _STEPS_PER_CYCLE * span / rhythm.period if rhythm else 0)
    for times in scheduled_times(system.reset):  # A step takes only one of its jumps.
        least = max(least, 2 * span / usual_gap(np.sort(np.ravel(times)), 0))
    least = max(least, min(_STEPS_PER_CYCLE * span / pulses.min(initial=np.inf), most))
    return samples * math.ceil(least / samples)


def _needs_uneven_steps(experiment: Experiment, pulses: Series, t0: float) -> bool:
    """Whether many samples crowd far closer than even steps resolve, or `pulses` do.

    Even steps round a pulse's length, and halving them may show nothing of that.
    """
    span = experiment.ts[-1] - t0
    needed = span / usual_gap(experiment.ts, 0.1)
    crowded = needed > max(_SWITCH_STEPS / 8, 50 * len(experiment.ts))
    return crowded or (len(pulses) < _MOST_PULSES and bool(any(pulses < span / 16)))
