"""Bifurcation diagrams."""

from collections.abc import Callable, Mapping
from typing import Any

from .._equation.system import System
from .._input.components import Component
from .._solvers.base import AbstractFixedStepSolver
from ..measures._events import DEFAULT_KEEP, Maxima
from .results import Bifurcation
from .store import Directory
from .sweep import quiet_sweep, warn_of_failures


def bifurcation(
    system: System,
    over: Mapping[str, Any],
    t1: float,
    dt: float | None = None,
    *,
    component: Component | Callable = 0,
    transient: float | None = None,
    keep: int = DEFAULT_KEEP,
    t0: float = 0.0,
    solver: AbstractFixedStepSolver | None = None,
    progress: bool = True,
    directory: Directory | None = None,
) -> Bifurcation:
    """Find the local maxima of one component as a quantity varies.

    This is `sweep` with `measures.Maxima(component, transient, keep)`; see those two
    for the arguments.
    """
    measure = Maxima(component, transient, keep)
    result = quiet_sweep(system, over, t1, dt, measure, t0, solver, progress, directory)
    warn_of_failures(result)
    return Bifurcation(**vars(result))
