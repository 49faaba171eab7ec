"""How many members of a batch to step side by side."""

import math

from .platform import on_cpu

# For a program that is not inside another. XLA's default is 256 bits, and a
# CPU without wider vectors ignores the wish.
WIDE_VECTORS = {"xla_cpu_prefer_vector_width": 512}

_VECTOR_WIDTH = 8
_CPU_LANES = 64
_CPU_VALUES = 1024  # A wider state no longer keeps its modes in a core's cache.
_DEVICE_LANES = 2**16  # Bounds the memory, and what an interruption loses.


def most_lanes(size: int) -> int:
    """What the device likes, for a state of `size` components."""
    if not on_cpu():
        return _DEVICE_LANES
    return min(_CPU_LANES, max(_VECTOR_WIDTH, _CPU_VALUES // size))


def even_width(members: int, most: int, at_once: int = 1) -> int:
    """A width of at most `most` that leaves little padding in the last round."""
    rounds = math.ceil(members / (at_once * most))
    lanes = math.ceil(members / (at_once * rounds))
    return min(most, _VECTOR_WIDTH * math.ceil(lanes / _VECTOR_WIDTH))
