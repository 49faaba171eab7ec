"""Checking what is asked of a sweep, or of one measured run."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._equation.reset import reset_checks
from .._equation.system import System, check_system
from .._input.arrays import as_inexact
from .._input.checks import check_all
from .._memory.grid import Grid, fresh_grid
from .._simulate.solve import check_size
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.choice import adaptive_solver, fixed_step_solver
from ..measures import AbstractMeasure
from ..measures._several import read_measure
from .chunks import Changes


def prepare(
    system: System, t0: float, t1: float, dt: float | None, solver: Any, measure: Any
) -> tuple[AbstractFixedStepSolver, Grid, AbstractMeasure]:
    """Check a request for measures of fixed-step runs."""
    check_system(system)
    if dt is None:
        adaptive_solver(system, solver, {"a sweep or a measure": True})
    assert dt is not None
    grid = fresh_grid(t0, t1, dt, system.max_delay)
    solver = fixed_step_solver(system, solver)
    check_size(system, solver, 1, grid.reach)
    check_all(system.value_checks() + reset_checks(system.reset, grid.dt))
    return solver, grid, read_measure(measure, system, grid)


def read_axes(over: Mapping[str, Any]) -> Changes:
    """The swept values as arrays."""
    if not isinstance(over, Mapping) or not over:
        raise ValueError(
            "A sweep needs a dict from names to values, as in {'order': [0.8, 0.9]}."
        )
    axes = {name: np.asarray(as_inexact(name, values)) for name, values in over.items()}
    for name, values in axes.items():
        if name in ("max_delay", "names", "aliases"):
            raise ValueError(f"{name} cannot be swept. Set it with system.replace.")
        if values.ndim == 0 or values.size == 0:
            raise ValueError(
                f"The sweep over {name!r} needs a sequence that is not empty. "
                "To set a single value, use system.replace."
            )
        if not np.isfinite(values).all():
            raise ValueError(
                f"The sweep over {name!r} holds NaN or infinity. Give finite values."
            )
    return axes


def covering(system: System, axes: Changes) -> System:
    """The member with the largest values. It and the smallest check every value."""
    check_system(system)
    for extreme in (np.min, np.max):
        system = system.replace(**{name: extreme(v, 0) for name, v in axes.items()})
    return system
