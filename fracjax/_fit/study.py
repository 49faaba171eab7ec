"""What a fit is asked: the experiments, their models, and the unknowns."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Array

from .._equation.system import System, pin_beside, read_system
from .._input.checks import check_fits
from .._input.functions import Function
from .._input.states import Time
from .._jax.platform import rounding
from .._solvers.base import AbstractSolver
from .._solvers.choice import pin_solver
from .experiments import Experiment, Series, channels_of
from .prediction import Model
from .search_space import Vector
from .series import usual_gap
from .unknowns import Unknowns, quantities_of

MOST_COLUMNS = 500  # The most unknowns for which the Jacobian is formed.
_LATE_START = 30  # Lengths of the record.


class Study(NamedTuple):
    """The request, with the user's own functions.

    Attributes:
        solver: the one that the user named, if any.
        models: for each experiment, what compiled code is given. `pinned` makes them.
    """

    experiments: list[Experiment]
    unknowns: Unknowns
    observe: Function | None
    t0: float
    solver: AbstractSolver | None
    models: tuple[Model, ...] = ()

    def pinned(self) -> Self:
        """Return the study with models that compute what its functions do now."""
        return self._replace(models=tuple(map(self._model, self.experiments)))

    def system_at(self, theta: Vector, index: int) -> System:
        """Return the pinned system of one experiment, with these values in it."""
        return self.models[index].system_at(theta[self.unknowns.places[index]])

    def _model(self, experiment: Experiment) -> Model:
        system = read_system(experiment.system)
        if self.solver is not None:
            system = pin_solver(system, self.solver)
        system, observe = pin_beside(system, self.observe, _try_observe)
        return Model(system, observe, quantities_of(system, self.unknowns.like))


def check_clock(ts: Series, t0: float, given: bool) -> None:
    """Refuse a `t0` that was forgotten, or that the precision cannot resolve."""
    if not given and ts[0] > _LATE_START * (ts[-1] - ts[0]) > 0:
        raise ValueError(
            f"The data run from t = {ts[0]:.10g} to {ts[-1]:.10g}, long after 0. Say "
            f"when the system is at y0: t0={ts[0]:.10g} if at the first sample, or "
            "t0=0."
        )
    if abs(t0) > ts[-1] - t0 and rounding() * abs(t0) > 1e-3 * usual_gap(ts):
        raise ValueError(
            f"Times near t0 = {t0:g} are too coarse in this precision. Subtract t0 "
            "from ts, or switch on jax_enable_x64."
        )


def check_counts(experiments: list[Experiment], unknowns: Unknowns) -> None:
    """Refuse too few data for the unknowns, or too many for the memory."""
    values = sum(int(experiment.present.sum()) for experiment in experiments)
    count = int(unknowns.space.movable.sum())
    if values < count:
        raise ValueError(
            f"There are fewer data than unknowns: {values} finite values for {count}. "
            "Give more data, or free fewer quantities."
        )
    cells = sum(
        len(one.ts) * max(one.system.size, len(one.names)) for one in experiments
    )
    check_fits(
        f"The Jacobian, of {cells:,} values by {count:,} unknowns,",
        3 * 8 * cells * (count if count <= MOST_COLUMNS else 1),
        "Thin the data, or free fewer quantities.",
    )


def with_room_for_delays(study: Study) -> Study:
    """Size the delay lines for the longest delay that the search may try."""
    unknowns, space = study.unknowns, study.unknowns.space
    delays = unknowns.fields == "delay"
    if not delays.any():
        return study
    span = max(experiment.ts[-1] for experiment in study.experiments) - study.t0
    upper = np.where(delays & np.isinf(space.upper), span + unknowns.start, space.upper)
    experiments = []
    for one in study.experiments:
        longest = max(upper[delays].max(), one.system.max_delay or 0)
        if longest < np.inf:  # Rounded up, so that other starts need not compile again.
            bound = 2 ** np.ceil(np.log2(longest))
            one = one._replace(system=one.system.replace(max_delay=bound))
        experiments.append(one)
    unknowns = unknowns._replace(space=space._replace(upper=upper))
    return study._replace(experiments=experiments, unknowns=unknowns)


def _try_observe(t: Time, system: System, observe: Function | None) -> Array:
    return channels_of(observe, t, system.y0, system.args)
