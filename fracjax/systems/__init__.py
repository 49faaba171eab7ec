"""Ready systems. Each takes, as keywords, any change that `System.replace` takes."""

from ._cancer import cancer
from ._chua import chua
from ._hopfield import hopfield

__all__ = ["cancer", "chua", "hopfield"]
