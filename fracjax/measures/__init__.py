"""What a sweep keeps of each run. A measure is computed while stepping."""

from .._simulate.accumulator import Accumulator, Block
from ._base import AbstractMeasure
from ._custom import Custom
from ._events import Maxima, Peaks, Poincare, Section
from ._exponents import Exponents, Lyapunov
from ._period import Behaviour, Period
from ._states import Extent, Final, Range

__all__ = [
    "AbstractMeasure",
    "Accumulator",
    "Behaviour",
    "Block",
    "Custom",
    "Exponents",
    "Extent",
    "Final",
    "Lyapunov",
    "Maxima",
    "Peaks",
    "Period",
    "Poincare",
    "Range",
    "Section",
]
