"""Following an equilibrium as one quantity of its system moves."""

import math
from typing import Any

import equinox as eqx
import jax
import numpy as np

from .._equation.system import System
from .linearise import check_constant_orders
from .points import NEIGHBOURHOOD, no_equilibrium, polished, sizes, typed_equilibrium
from .steady import Point, Steady, with_any_delay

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
        anchor: the value at which `point` is an equilibrium.
    """

    def __init__(
        self, system: System, point: Any, name: str, ends: tuple[float, float]
    ):
        self._system, self._name = with_any_delay(system), name
        self._width = ends[1] - ends[0]
        steadies = [self.steady(end) for end in ends]
        self._eps = steadies[0].eps
        check_constant_orders(steadies[0].system)
        own = _own_value(system, *(steady.system for steady in steadies))
        typed = steadies[0].read("point", point)
        for self.anchor in (*own, *ends):
            x = typed_equilibrium(self.steady(self.anchor), typed)
            if x is not None:
                self._known = {self.anchor: x}
                return
        raise no_equilibrium(self.steady((*own, *ends)[0]), typed)

    def steady(self, value: float) -> Steady:
        return Steady(self._system.replace(**{self._name: value}))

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
        steady, last = self.steady(trial), self._known[value]
        rough, fine = self._predictions(trial)
        x = polished(steady, fine, _CORRECTIONS)
        if x is None:
            return None
        size = np.maximum(abs(last), NEIGHBOURHOOD * sizes(steady, last))
        miss, move = (np.max(abs(x - y) / size) for y in (rough, last))
        if miss <= 10 * self._eps**0.5:
            return x
        is_close = miss <= np.clip(0.2 * move, 0.02, 0.1)
        return x if is_close and _is_linear_between(steady, x, rough, size) else None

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


def _is_linear_between(steady: Steady, root: Point, x: Point, size: Point) -> bool:
    """Whether the field bends so little that no other root is as near to `x`."""
    jacobian, gap = steady.jacobian(root) * size, (x - root) / size
    bend = steady.values(x) - jacobian @ gap
    if not np.isfinite(jacobian).all():
        return False
    rows = np.where(jacobian.any(1), abs(jacobian).max(1), 1)
    shift = np.linalg.lstsq(jacobian / rows[:, None], bend / rows, 100 * steady.eps)[0]
    return bool(abs(shift).max() <= 0.25 * abs(gap).max())


def _own_value(system: System, low: System, high: System) -> tuple[float, ...]:
    """The system's value of the parameter in which two copies differ, if it has one."""
    leaves = [jax.tree.leaves((s.f, s.args)) for s in (system, low, high)]
    if len(leaves[0]) != len(leaves[1]):
        return ()
    values: set[Any] = set()
    for own, first, second in zip(*leaves, strict=True):
        if eqx.is_inexact_array(own) and eqx.is_array(first):
            own, differs = np.broadcast_arrays(own, np.not_equal(first, second))
            values.update(own[differs].tolist())
    return tuple(v.real for v in values if not v.imag) if len(values) == 1 else ()
