"""The solvers and steps that a fit works through, from coarse to fine."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._equation.continuity import jumps_at
from .._equation.reset import reset_checks, scheduled_times
from .._equation.signal import signals_in
from .._equation.system import System
from .._input.checks import check_all
from .._jax.programs import compiled
from .._memory.grid import fresh_grid
from .._simulate.problem import Problem
from .._simulate.solve import check_size
from .._simulate.switches import switch_times
from .._solvers.base import AbstractFixedStepSolver, AbstractSolver
from .._solvers.choice import adaptive_solver, can_adapt, fixed_step_solver
from .._solvers.collocation import Collocation
from .._solvers.pece import PECE
from .._solvers.trapezoid import Trapezoid
from .experiments import Experiment, Series
from .prediction import AdaptiveSteps, FixedSteps
from .series import Oscillation, usual_gap
from .study import Study

Solver = AbstractFixedStepSolver | Collocation
Ends = Float[np.ndarray, "2"]

_FEWEST_STEPS = 256
_STEPS_PER_CYCLE = 64
# A run that still fails with the first number of steps is taken to be stiff.
_STIFF_STEPS, _MOST_STEPS = 2**17, 2**20
_TIER = 16  # A delay line is sized for this much refinement at a time.
_MOST_PULSES = 256  # Each takes an adaptive run dozens of steps.
_SMALL_CHANGE = 1e-3


class Discretisation(NamedTuple):
    """A solver, with `steps × refinement` steps for each experiment unless it adapts.

    Attributes:
        fallback: the solver to change to if small steps are not enough.
        given: whether the user chose the step.
    """

    solver: Solver
    steps: tuple[int, ...] = ()
    refinement: int = 1
    fallback: Solver | None = None
    given: bool = False

    @property
    def adapts(self) -> bool:
        return isinstance(self.solver, Collocation)

    def longest_step(self, spans: Sequence[float]) -> float | None:
        """Return the longest over experiments of these spans, unless steps adapt."""
        if self.adapts:
            return None
        return float(np.max(np.divide(spans, self.steps))) / self.refinement

    def halved(self) -> Self:
        return self._replace(refinement=2 * self.refinement)

    def finer(self, factor: int, failed: bool) -> Self | None:
        """Return the next to try, if there is any, after a run that may have failed."""
        if self.given or self.adapts:
            return None
        most = _STIFF_STEPS if failed and self.fallback else _MOST_STEPS
        room = max(most // max(self.steps), 16) // self.refinement
        if room >= 2:
            return self._replace(refinement=self.refinement * min(factor, room))
        if self.fallback is None:
            return None
        return self._replace(solver=self.fallback, refinement=1, fallback=None)

    def for_nudging(self) -> Self:
        """Keep to fixed steps, as adaptive ones would resolve the noise in the data."""
        if not isinstance(self.fallback, Collocation):
            return self
        return self._replace(fallback=Trapezoid())

    def steps_for(
        self, index: int, system: System, t0: float, times: Series, forward: bool
    ) -> FixedSteps | AdaptiveSteps:
        """Return how one experiment is run, for forward or for reverse mode."""
        solver, t1 = self.solver, float(times.max())
        if isinstance(solver, Collocation):
            check_size(system, solver, saved=len(times))
            return AdaptiveSteps(solver, solver.span(t0, t1, jax.device_put(times)))
        steps, span = self.steps[index], t1 - t0
        dt = span / (steps * self.refinement)
        if not forward:
            grid = fresh_grid(t0, t1, dt, system.max_delay)
            return FixedSteps(solver, grid.as_arrays(), 1)
        # The memory is sized for a finer step, so that refining does not compile again.
        most = _TIER ** max(1, math.ceil(math.log(self.refinement, _TIER)))
        if system.delay is None:
            most = max(_TIER, 2 * _MOST_STEPS // steps) * 2
        finest = fresh_grid(t0, t1, span / (steps * most), system.max_delay)
        grid = finest._replace(dt=dt, steps=steps).as_arrays()
        return FixedSteps(solver, grid, np.int32(self.refinement))


def first_discretisation(
    study: Study, oscillations: Sequence[Oscillation] | None, dt: float | None
) -> Discretisation:
    """Return about a step for each sample, with `PECE` unless another is needed."""
    systems = [model.system for model in study.models]
    solver = (
        _solver_for_a_free_jump(study, dt) if _frees_a_jump(study) else study.solver
    )
    if isinstance(solver, Collocation) and dt is None:
        for system in systems:
            adaptive_solver(system, solver, {})
        return Discretisation(solver)
    first, *_ = (fixed_step_solver(system, solver) for system in systems)
    if dt is not None:
        return Discretisation(first, _given_steps(study, dt), given=True)
    fallback = None
    if solver is None and isinstance(first, PECE):
        fallback = Collocation() if all(map(can_adapt, systems)) else Trapezoid()
    records = [
        (one, _pulse_lengths(study, i)) for i, one in enumerate(study.experiments)
    ]
    uneven = any(_needs_uneven_steps(*record, study.t0) for record in records)
    if oscillations is None and uneven and isinstance(fallback, Collocation):
        return Discretisation(fallback)
    steps = [
        _step_count(*record, study.t0, oscillations[i].period if oscillations else None)
        for i, record in enumerate(records)
    ]
    shared = tuple(shared_length(count, steps) for count in steps)
    return Discretisation(first, shared, fallback=fallback)


def shared_length(length: int, lengths: Sequence[int]) -> int:
    """Return the length to pad to, so that records of like length share a program."""
    return max(other for other in lengths if other <= 4 * length)


def _given_steps(study: Study, dt: float) -> tuple[int, ...]:
    grids = [fresh_grid(study.t0, one.ts[-1], dt, None) for one in study.experiments]
    for experiment, grid in zip(study.experiments, grids, strict=True):
        check_all(reset_checks(experiment.system.reset, grid.dt))
    return tuple(grid.steps for grid in grids)


def _step_count(
    experiment: Experiment, pulses: Series, t0: float, period: float | None
) -> int:
    """Return a multiple of the samples and of those of the inputs, if they are even."""
    span, system = experiment.ts[-1] - t0, experiment.system
    series = [experiment.ts, *(signal.ts for signal in signals_in(system))]
    gap = min(usual_gap(np.asarray(ts)) for ts in series)
    most = max(_STIFF_STEPS // 2, 4 * max(map(len, series)))
    samples = int(np.clip(round(span / gap), 1, most))
    least = max(_FEWEST_STEPS, _STEPS_PER_CYCLE * span / period if period else 0)
    for times in scheduled_times(system.reset):  # A step takes only one of its jumps.
        least = max(least, 2 * span / usual_gap(np.sort(np.ravel(times)), 0))
    least = max(least, min(_STEPS_PER_CYCLE * span / pulses.min(initial=np.inf), most))
    return samples * math.ceil(least / samples)


def _needs_uneven_steps(experiment: Experiment, pulses: Series, t0: float) -> bool:
    """Tell whether many samples crowd closer than even steps resolve, or pulses do.

    Even steps round a pulse's length, and halving them may show nothing of that.
    """
    span = experiment.ts[-1] - t0
    needed = span / usual_gap(experiment.ts, 0.1)
    crowded = needed > max(_STIFF_STEPS / 8, 50 * len(experiment.ts))
    return crowded or (len(pulses) < _MOST_PULSES and bool(any(pulses < span / 16)))


def _pulse_lengths(study: Study, index: int) -> Series:
    """Return the times from each switch of an experiment's field to the next."""
    system, ends = study.models[index].system, _ends(study, index)
    times = np.unique(np.asarray(_switch_times(system, ends, False)))
    return np.diff(times[times < times.max(initial=study.t0)])


def _solver_for_a_free_jump(study: Study, dt: float | None) -> AbstractSolver:
    """Return an adaptive solver: no other has a derivative in the time of a jump."""
    wants_fixed = dt is not None or isinstance(study.solver, AbstractFixedStepSolver)
    if all(can_adapt(model.system) for model in study.models) and not wants_fixed:
        return study.solver or Collocation()
    raise ValueError(
        "A free parameter sets the time at which the field jumps, and fixed steps "
        "cannot follow that. Smooth the jump, as jax.nn.sigmoid((t - onset) / width) "
        "does. Or, without a delay, reset or variable order, leave dt and solver out."
    )


def _frees_a_jump(study: Study) -> bool:
    """Tell whether a small change of the free parameters moves a jump of the field."""
    start = study.unknowns.start
    changed = (study.unknowns.fields == "args") & study.unknowns.space.movable
    sizes = np.where(start == 0, 1, abs(start)) * np.linspace(1, 2, len(start))
    theta = start + _SMALL_CHANGE * sizes * changed
    return bool(changed.any()) and any(
        _jumps_elsewhere(model.system, study.system_at(theta, i), _ends(study, i))
        for i, model in enumerate(study.models)
    )


def _jumps_elsewhere(system: System, changed: System, ends: Ends) -> bool:
    old, new = (np.asarray(_switch_times(one, ends, True)) for one in (system, changed))
    moved = ~np.isin(new, old)
    return bool(moved.any() and np.any(moved & _are_jumps(changed, new, ends)))


def _ends(study: Study, index: int) -> Ends:
    return np.array([study.t0, study.experiments[index].ts[-1]])


@compiled
def _switch_times(
    system: System, ends: Ends, every_kind: bool
) -> Float[Array, " switches"]:
    return switch_times(Problem(system), jnp.asarray(ends), every_kind)


@compiled
def _are_jumps(
    system: System, times: Float[np.ndarray, " switches"], ends: Ends
) -> Bool[Array, " switches"]:
    problem, span = Problem(system), ends[1] - ends[0]
    y = 1.01 * problem.y0 + _SMALL_CHANGE  # A state at which no term is zero by chance.

    def field(t: Array) -> Array:
        return problem.steady_field(t, y)

    return jax.vmap(lambda t: jumps_at(field, t, span, directions=1))(times)
