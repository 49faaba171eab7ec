"""Simulate fractional-order (Caputo) systems, and differentiate through them."""

from . import measures, systems
from ._dynamics.bifurcation import bifurcation
from ._dynamics.results import Bifurcation, Sweep
from ._dynamics.sweep import SweepWarning, sweep
from ._results import RESULTS, SolveError
from ._solution import Solution
from ._solve import solve
from ._solvers.pece import PECE
from ._system import System

__all__ = [
    "PECE",
    "RESULTS",
    "Bifurcation",
    "Solution",
    "SolveError",
    "Sweep",
    "SweepWarning",
    "System",
    "bifurcation",
    "measures",
    "solve",
    "sweep",
    "systems",
]
