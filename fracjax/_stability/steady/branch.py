"""Following an equilibrium as one quantity of its system moves.

This is natural-parameter continuation: a polynomial through the known points predicts
the next, polishing corrects it, and a step that may have left the branch is halved.
"""

import math

import equinox as eqx
import numpy as np
from jaxtyping import ArrayLike, PyTree

from ..._equation.quantities import value_of
from ..._equation.system import System
from .criteria import NEIGHBOURHOOD
from .field import Point, SteadyField, with_any_delay
from .polishing import equilibrium_near, no_equilibrium_error, polished
from .time_dependence import check_constant_orders

# A good prediction needs few, and a step that needs more is better halved.
_CORRECTIONS = 12


class BranchEnds(ValueError):
    """The equilibrium does not exist beyond `value`."""

    def __init__(self, name: str, value: float):
        super().__init__(
            f"The equilibrium ends at {name} = {value:.6g}, at a fold or where it "
            "leaves the field's domain, and its stability does not change within the "
            "bracket before that. Give a bracket on which it exists, or start from "
            "another of equilibria(system)."
        )
        self.value = value


class Branch:
    """The equilibria that are joined to `point`, by the value of the quantity `name`.

    Attributes:
        start: the value at which `point` is an equilibrium: the system's own, or one
            of `ends`.
    """

    def __init__(
        self,
        system: System,
        point: PyTree[ArrayLike],
        name: str,
        ends: tuple[float, float],
    ):
        self._system, self._name = with_any_delay(system), name
        self._width = ends[1] - ends[0]
        # Making both refuses a bracket that holds values which the system cannot take.
        low, _ = (self.field(end) for end in ends)
        check_constant_orders(low.system)
        self._eps, rounded = low.eps, low.read("point", point)
        candidates = *_present_value(system, name), *ends
        for self.start in candidates:
            x = equilibrium_near(self.field(self.start), rounded)
            if x is not None:
                self._known = {self.start: x}
                return
        raise no_equilibrium_error(self.field(candidates[0]), rounded)

    def field(self, value: float) -> SteadyField:
        """The field with the quantity at this value."""
        return SteadyField(self._system.replace(**{self._name: value}))

    def at(self, target: float) -> Point:
        """The equilibrium at `target`, by steps that halve until they are safe."""
        value = min(self._known, key=lambda known: abs(known - target))
        step = target - value
        while value != target:
            trial = target if abs(step) >= abs(target - value) else value + step
            x = self._step(value, trial)
            if x is not None:
                self._known[trial], value, step = x, trial, 2 * (trial - value)
            elif abs(trial - value) > self._shortest(value):
                step = (trial - value) / 2
            else:
                raise BranchEnds(self._name, value)
        return self._known[target]

    def _shortest(self, value: float) -> float:
        return max(self._eps**0.45 * abs(value), 10 * self._eps * self._width)

    def _step(self, value: float, trial: float) -> Point | None:
        """The next point, unless it may belong to another branch."""
        field, last = self.field(trial), self._known[value]
        rough, fine = self._predictions(trial)
        x = polished(field, fine, _CORRECTIONS)
        if x is None:
            return None
        size = np.maximum(abs(last), NEIGHBOURHOOD * field.sizes(last))
        miss, move = (np.max(abs(x - y) / size) for y in (rough, last))
        if miss <= 10 * self._eps**0.5:
            return x
        is_close = miss <= np.clip(0.2 * move, 0.02, 0.1)
        return x if is_close and _is_linear_between(field, x, rough, size) else None

    def _predictions(self, target: float) -> tuple[Point, Point]:
        """By the line and by the parabola through the nearest known points."""
        nodes: list[float] = []
        for value in sorted(self._known, key=lambda known: abs(known - target)):
            # Nodes that crowd together would magnify the rounding of their points.
            apart = 1e-2 * abs(value - target)
            if len(nodes) < 3 and all(abs(value - node) > apart for node in nodes):
                nodes.append(value)
        return self._interpolated(nodes[:2], target), self._interpolated(nodes, target)

    def _interpolated(self, nodes: list[float], target: float) -> Point:
        """Lagrange's formula, as a change that is zero if the point stays put."""
        first = x = self._known[nodes[0]]
        for node in nodes[1:]:
            weight = math.prod((target - v) / (node - v) for v in nodes if v != node)
            x = x + weight * (self._known[node] - first)
        return x


def _is_linear_between(field: SteadyField, root: Point, x: Point, size: Point) -> bool:
    """Whether the field bends so little that no other root is as near to `x`."""
    jacobian, gap = field.jacobian(root) * size, (x - root) / size
    remainder = field(x) - jacobian @ gap
    if not np.isfinite(jacobian).all():
        return False
    rows = np.where(jacobian.any(1), abs(jacobian).max(1), 1)
    shift = np.linalg.lstsq(
        jacobian / rows[:, None], remainder / rows, 100 * field.eps
    )[0]
    return bool(abs(shift).max() <= 0.25 * abs(gap).max())


def _present_value(system: System, name: str) -> list[float]:
    """The quantity's value in the system, if that is one real number."""
    value = value_of(system.fields(), name)
    values = np.unique(value) if eqx.is_array(value) else []
    is_number = len(values) == 1 and np.isreal(values[0])
    return [float(np.real(values[0]))] if is_number else []
