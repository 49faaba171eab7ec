"""Several measures of one run."""

from collections.abc import Mapping
from typing import Any

import equinox as eqx

from .._equation.system import System
from .._input.components import Component
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, together
from .._simulate.problem import Problem
from ._base import AbstractMeasure, Variables, View
from ._states import Final


class Several(AbstractMeasure):
    """Gives a dict if the measures came with `keys`, and otherwise a tuple."""

    parts: tuple[AbstractMeasure, ...]
    keys: tuple[str, ...] | None = eqx.field(static=True)

    @property
    def tangents(self) -> int:
        return max(part.tangents for part in self.parts)

    def keyed(self) -> dict[Any, AbstractMeasure]:
        """The measures, by the keys or positions of their results."""
        return dict(zip(self.keys or range(len(self.parts)), self.parts, strict=True))

    def refusals(self, values: Any) -> dict[str, Any]:
        merged = {}
        for key, part in self.keyed().items():
            for reason, members in part.refusals(values[key]).items():
                merged[reason] = merged.get(reason, False) | members
        return merged

    def size(self, system: System) -> int:
        return sum(part.size(system) for part in self.parts)

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator:
        fold = together([part.accumulator(problem, grid) for part in self.parts])
        keys = self.keys
        return fold.then(
            lambda v: dict(zip(keys, v, strict=True)) if keys else tuple(v)
        )

    def variables(self, values: Any, system: System, lead: int) -> Variables:
        def own(key: Any, name: str) -> str:
            return name if name == "component" else f"{key}_{name}"

        return {
            own(key, name): (tuple(own(key, dim) for dim in dims), array)
            for key, part in self.keyed().items()
            for name, (dims, array) in part.variables(values[key], system, lead).items()
        }

    def view(
        self, values: Any, system: System, lead: int, component: Component | None
    ) -> View:
        key, part = next(iter(self.keyed().items()))
        return part.view(values[key], system, lead, component)


def read_measure(measure: Any, system: System, grid: Grid) -> AbstractMeasure:
    """The measure or measures that were asked for, checked against the run."""
    if isinstance(measure, Mapping | list | tuple) and measure:
        keys = tuple(map(str, measure)) if isinstance(measure, Mapping) else None
        parts = measure.values() if isinstance(measure, Mapping) else measure
        return Several(tuple(read_measure(part, system, grid) for part in parts), keys)
    measure = Final() if measure is None else measure
    if not isinstance(measure, AbstractMeasure):
        raise TypeError(
            f"measure must be an instance, such as measures.Final(), not {measure!r}. "
            "For a function of your own, see measures.Custom."
        )
    measure.check(system, grid)
    return measure
