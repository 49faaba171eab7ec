"""A sweep as an xarray Dataset that netCDF can hold."""

from typing import TYPE_CHECKING

import numpy as np

from ..measures._base import Variables

if TYPE_CHECKING:
    import xarray


def dataset(
    axes: dict[str, np.ndarray], variables: Variables, components: list[str]
) -> "xarray.Dataset":
    """One dimension for each swept name. Complex arrays become two real ones."""
    import xarray

    members = tuple(name.replace("/", "_") for name in axes)

    def free(name: str) -> str:
        # A swept name keeps its spelling; one of ours gives way.
        name = name.replace("/", "_")
        return free(name + "_") if name in members else name

    coordinates: Variables = {}
    for dim, values in zip(members, axes.values(), strict=True):
        plain = values.ndim == 1 and np.isrealobj(values)
        inner = tuple(free(f"{dim}_{i}") for i in range(values.ndim - 1))
        coordinates[dim if plain else free(f"{dim}_values")] = (dim, *inner), values
    if any("component" in dims for dims, _ in variables.values()):
        coordinates[free("component")] = (free("component"),), np.array(components)
    data = {
        free(name): (members + tuple(map(free, dims)), values)
        for name, (dims, values) in variables.items()
    }
    return xarray.Dataset(_real(data), _real(coordinates))


def _real(variables: Variables) -> Variables:
    parts: Variables = {}
    for name, (dims, values) in variables.items():
        if np.iscomplexobj(values):
            parts[f"{name}_real"], parts[f"{name}_imag"] = (
                (dims, np.real(values)),
                (dims, np.imag(values)),
            )
        else:
            parts[name] = dims, values
    return parts
