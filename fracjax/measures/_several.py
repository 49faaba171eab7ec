"""Several measures of one run."""

from collections.abc import Mapping, Sequence

import equinox as eqx
from jaxtyping import PyTree

from .._equation.system import System
from .._input.components import Component
from .._memory.grid import Grid
from .._simulate.accumulator import Accumulator, together
from .._simulate.problem import Problem
from ._base import AbstractMeasure, Refusals
from ._views import Variables, View

Measures = AbstractMeasure | Mapping[str, "Measures"] | Sequence["Measures"]


class Several(AbstractMeasure[PyTree]):
    """Gives a dict if the measures came with `keys`, and otherwise a tuple."""

    parts: tuple[AbstractMeasure, ...]
    keys: tuple[str, ...] | None = eqx.field(static=True)

    def keyed(self) -> dict[str | int, AbstractMeasure]:
        """The measures, by the keys or positions of their results."""
        return dict(zip(self.keys or range(len(self.parts)), self.parts, strict=True))

    def check(self, system: System, grid: Grid) -> None:
        for part in self.parts:
            part.check(system, grid)

    def accumulator(self, problem: Problem, grid: Grid) -> Accumulator[PyTree]:
        def keyed(found: list[PyTree]) -> PyTree:
            return dict(zip(self.keys, found, strict=True)) if self.keys else (*found,)

        parts = [part.accumulator(problem, grid) for part in self.parts]
        return together(parts).then(keyed)

    def refusals(self, values: PyTree) -> Refusals:
        merged: Refusals = {}
        for key, part in self.keyed().items():
            for reason, members in part.refusals(values[key]).items():
                merged[reason] = members | merged.get(reason, False)
        return merged

    def variables(self, values: PyTree, system: System) -> Variables:
        def prefixed(key: str | int, name: str) -> str:
            return name if name == "component" else f"{key}_{name}"

        return {
            prefixed(key, name): (tuple(prefixed(key, dim) for dim in dims), array)
            for key, part in self.keyed().items()
            for name, (dims, array) in part.variables(values[key], system).items()
        }

    def view(self, values: PyTree, system: System, component: Component | None) -> View:
        key, part = next(iter(self.keyed().items()))
        return part.view(values[key], system, component)


def read_measure(measure: Measures) -> AbstractMeasure:
    """A verb's `measure` argument as one measure."""
    if isinstance(measure, Mapping | list | tuple) and measure:
        keys = tuple(map(str, measure)) if isinstance(measure, Mapping) else None
        parts = measure.values() if isinstance(measure, Mapping) else measure
        return Several(tuple(map(read_measure, parts)), keys)
    if not isinstance(measure, AbstractMeasure):
        raise TypeError(
            f"measure must be an instance, such as measures.Final(), not {measure!r}. "
            "For a function of your own, see measures.Custom."
        )
    return measure


def single_measures(measure: AbstractMeasure) -> list[AbstractMeasure]:
    """All the measures within one, however deeply they are grouped."""
    if not isinstance(measure, Several):
        return [measure]
    return [single for part in measure.parts for single in single_measures(part)]
