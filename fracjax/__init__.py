"""Simulate fractional-order (Caputo) systems, and differentiate through them."""

from . import measures, nn, systems
from ._calculus.mittag_leffler import mittag_leffler
from ._calculus.operators import (
    caputo_derivative,
    fractional_integral,
    grunwald_letnikov_derivative,
    riemann_liouville_derivative,
)
from ._equation.multi_term import multi_term
from ._equation.orders import VariableOrder
from ._equation.reset import Reset
from ._equation.signal import Signal
from ._equation.system import System
from ._fit.fit import FitWarning, fit
from ._fit.profile import Profile
from ._fit.result import Comparison, Fit
from ._memory.rules import RectangleRule, TrapezoidRule
from ._output.results import RESULTS, SolveError
from ._simulate.solution import Solution
from ._simulate.solve import solve
from ._solvers.base import AbstractFixedStepSolver, AbstractSolver, Step, StepEquation
from ._solvers.collocation import Collocation
from ._solvers.grunwald_letnikov import GrunwaldLetnikov
from ._solvers.implicit import AbstractImplicitSolver
from ._solvers.l1 import L1
from ._solvers.pece import PECE
from ._solvers.trapezoid import Trapezoid
from ._stability.boundary import stability_boundary
from ._stability.equilibria import equilibria
from ._stability.stability import Stability, stability
from ._sweep.basins import Basins, basins
from ._sweep.continuation import Continuation, continuation
from ._sweep.dynamics import classify, lyapunov
from ._sweep.results import Bifurcation, Sweep, SweepWarning
from ._sweep.sweep import bifurcation, sweep

__all__ = [
    "L1",
    "PECE",
    "RESULTS",
    "AbstractFixedStepSolver",
    "AbstractImplicitSolver",
    "AbstractSolver",
    "Basins",
    "Bifurcation",
    "Collocation",
    "Comparison",
    "Continuation",
    "Fit",
    "FitWarning",
    "GrunwaldLetnikov",
    "Profile",
    "RectangleRule",
    "Reset",
    "Signal",
    "Solution",
    "SolveError",
    "Stability",
    "Step",
    "StepEquation",
    "Sweep",
    "SweepWarning",
    "System",
    "Trapezoid",
    "TrapezoidRule",
    "VariableOrder",
    "basins",
    "bifurcation",
    "caputo_derivative",
    "classify",
    "continuation",
    "equilibria",
    "fit",
    "fractional_integral",
    "grunwald_letnikov_derivative",
    "lyapunov",
    "measures",
    "mittag_leffler",
    "multi_term",
    "nn",
    "riemann_liouville_derivative",
    "solve",
    "stability",
    "stability_boundary",
    "sweep",
    "systems",
]
