"""What a sweep keeps of each run. A measure is computed while stepping."""

from .._simulate.accumulator import Accumulator, Block
from ._base import AbstractMeasure
from ._custom import Custom
from ._lyapunov import Exponents, Lyapunov
from ._maxima import Maxima, Peaks
from ._period import Behaviour, Period
from ._poincare import Poincare, Section
from ._states import Extent, Final, Range
from ._views import Classes, Points, Series

__all__ = [
    "AbstractMeasure",
    "Accumulator",
    "Behaviour",
    "Block",
    "Classes",
    "Custom",
    "Exponents",
    "Extent",
    "Final",
    "Lyapunov",
    "Maxima",
    "Peaks",
    "Period",
    "Poincare",
    "Points",
    "Range",
    "Section",
    "Series",
]
