"""The end of a run, and what a continuation must have in common with it."""

import math
import operator

import equinox as eqx
import jax
from jaxtyping import Array, PyTree

from .._equation.delays import varies
from .._equation.system import System
from .._input.checks import Check, static_number
from .._jax.programs import Shapes, shapes_of
from .._memory.grid import Grid, next_grid
from .._solvers.base import AbstractFixedStepSolver
from .stepper import Carry


def lasting_parts(system: System) -> PyTree[Array]:
    """What the memory is built from."""
    return eqx.filter((system.y0, system.dy0, system.order), eqx.is_array)


class Checkpoint(eqx.Module):
    """The memory holds the field's past weighted by the order, on one grid.

    So a continuation may change the field, `args`, the delay and the resets only.
    """

    carry: Carry
    lasting: PyTree[Array]
    solver: AbstractFixedStepSolver
    grid: Grid = eqx.field(static=True)

    def next_grid(
        self,
        t1: float,
        t0: float | None,
        dt: float | None,
        horizon: float | None,
        solver: object,
    ) -> Grid:
        """The grid on to `t1`. The other arguments may only repeat the first run's."""
        grid = self.grid
        inherited = (
            ("t0", t0, grid.origin, 1e-6 * grid.dt),
            ("dt", dt, grid.dt, 1e-6 * grid.dt),
            ("horizon", horizon, grid.origin + grid.horizon * grid.dt, grid.dt),
        )
        for name, given, kept, slack in inherited:
            if given is not None and abs(static_number(name, given) - kept) > slack:
                raise _cannot_change(f"{name}, which is {kept:g} there", name)
        if solver is not None and solver != self.solver:
            raise _cannot_change("the solver", "solver")
        return next_grid(grid, t1)

    def value_checks(self, system: System) -> list[Check]:
        """The conditions under which `system` can go on from here."""
        old, new = self.lasting, lasting_parts(system)
        if _layout(old) != _layout(new) or (system.delay is None) != (
            not self.grid.reach
        ):
            raise _other_system()
        pairs = zip(jax.tree.leaves(old), jax.tree.leaves(new), strict=True)
        checks: list[Check] = [(operator.eq, _other_system, a, b) for a, b in pairs]
        if system.delay is not None:
            longest = system.max_delay if varies(system.delay) else system.delay
            checks.append((operator.le, _delay_too_long, longest, self._stored_span()))
        return checks

    def _stored_span(self) -> float:
        grid = self.grid
        return math.inf if grid.reach > grid.horizon + 2 else (grid.reach - 1) * grid.dt


def _layout(tree: PyTree[Array]) -> tuple[object, Shapes]:
    return jax.tree.structure(tree), shapes_of(jax.tree.leaves(tree))


def _cannot_change(what: str, argument: str) -> Exception:
    return ValueError(f"A resumed run cannot change {what}. Leave {argument} out.")


def _other_system(*_: object) -> Exception:
    return ValueError(
        "A resumed run cannot change y0 or order (or dy0), nor gain or lose a delay: "
        "the memory was built from them. Keep them, or start a new run without resume."
    )


def _delay_too_long(delay: float, span: float) -> Exception:
    return ValueError(
        f"delay = {delay:g} reaches past the {span:g} of states that the run to resume "
        "has kept. Start that run with a larger max_delay."
    )
