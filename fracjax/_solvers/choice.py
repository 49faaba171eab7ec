"""Which solver a request gets, and the combinations that are refused."""

import jax.numpy as jnp
from jaxtyping import Array, PyTree

from .._equation.orders import form_of
from .._equation.system import System, pin_beside
from .._input.states import Time, flatten
from .._jax.variables import is_from_library
from .base import AbstractFixedStepSolver, AbstractSolver, StepEquation
from .collocation import Collocation
from .l1 import L1
from .pece import PECE

_DEFAULTS = {None: PECE(), "integral": PECE(), "derivative": L1()}
_ADAPTIVE = Collocation()
_USUAL = "PECE() or Trapezoid()"
_ABLE = {None: _USUAL, "integral": _USUAL, "derivative": "L1()"}


def adaptive_solver(
    system: System, solver: object, needs: dict[str, bool]
) -> Collocation:
    """The solver for a request without `dt`. `needs` says what else the request has."""
    needs = needs | _needs_fixed_steps(system)
    what = next((what for what, needed in needs.items() if needed), "")
    if what or not isinstance(solver, Collocation | None):
        raise missing_step(system, solver, what)
    return _ADAPTIVE if solver is None else solver


def missing_step(system: System, solver: object, what: str) -> ValueError:
    """The error for a request without `dt`, whose solver or `what` needs one."""
    if not isinstance(solver, Collocation | None):
        name = type(fixed_step_solver(system, solver)).__name__
        return ValueError(
            f"dt is missing, and {name} takes fixed steps. Give one, as in dt=0.01."
        )
    return ValueError(
        f"dt is missing, and the adaptive Collocation cannot take {what}. Give a "
        f"step, as in dt=0.01, for solver={_ABLE[form_of(system.order)]}."
    )


def can_adapt(system: System) -> bool:
    """Whether `Collocation` can solve the system."""
    return not any(_needs_fixed_steps(system).values())


def _needs_fixed_steps(system: System) -> dict[str, bool]:
    return {
        "a delay": system.delay is not None,
        "a reset": system.reset is not None,
        "a VariableOrder": form_of(system.order) is not None,
    }


def fixed_step_solver(system: System, solver: object) -> AbstractFixedStepSolver:
    """The solver that was asked for, if it can solve `system`, or the default."""
    form = form_of(system.order)
    if solver is None:
        return _DEFAULTS[form]
    if isinstance(solver, Collocation):
        raise ValueError(
            "Collocation chooses its own steps, and takes no dt. Leave dt out, or use "
            f"solver={_ABLE[form]}, which takes one."
        )
    if not isinstance(solver, AbstractFixedStepSolver):
        raise TypeError(
            f"solver must be an instance, such as PECE(), but is {solver!r}."
        )
    if form is not None and form != solver.form:
        raise ValueError(
            f"{type(solver).__name__} cannot solve a VariableOrder with form={form!r}. "
            f"Use solver={_ABLE[form]}."
        )
    return solver


def pin_solver(system: System, solver: AbstractSolver) -> System:
    """A pinned system, whose programs also follow what a user's own solver reads."""
    if is_from_library(type(solver)) or not isinstance(solver, AbstractFixedStepSolver):
        return system
    return pin_beside(system, solver, _try_step)[0]


def _try_step(
    t: Time, system: System, solver: AbstractFixedStepSolver
) -> PyTree[Array]:
    y = flatten(system.y0)
    known = jnp.stack([y + t] * max(len(solver.rules), 1))
    equation = StepEquation(jnp.sin, known, jnp.ones((len(known), 1)) * t)
    return solver.step(equation, y, -y, solver.init(y))
