"""The labels of a state's components, and finding one by label or index."""

from collections.abc import Sequence

import jax
import numpy as np
from jaxtyping import Array, Bool, PyTree

Component = int | np.integer | str
Components = Component | Sequence[Component] | None  # None stands for all.


def component_names(given: Sequence[str] | None, state: PyTree[Array]) -> list[str]:
    """One label for each component, in flattened order."""
    if given is not None:
        return list(given)
    names = []
    for path, leaf in jax.tree.leaves_with_path(state):
        named = path and not isinstance(path[0], jax.tree_util.SequenceKey)
        key = jax.tree_util.keystr(
            path, simple=bool(named), separator="." * bool(named)
        )
        stem = key if named else "y" + key
        indices = np.ndindex(np.shape(leaf))
        names += [stem + (str(list(index)) if index else "") for index in indices]
    return names


def is_complex(state: PyTree[Array]) -> Bool[np.ndarray, " size"]:
    """Which components are complex, in flattened order."""
    leaves = jax.tree.leaves(state)
    return np.repeat([np.iscomplexobj(x) for x in leaves], [x.size for x in leaves])


def component_index(names: Sequence[str], component: Component) -> int:
    """The flat index of a component."""
    if isinstance(component, str) and component in names:
        return names.index(component)
    count = len(names)
    if isinstance(component, int | np.integer) and -count <= component < count:
        return int(component) % count
    listed = ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
    raise ValueError(
        f"Unknown component {component!r}. Use an index below {len(names)}, or one of "
        f"{listed}."
    )


def component_indices(names: Sequence[str], components: Components) -> list[int]:
    """The flat indices of one component, of several, or of all."""
    if components is None:
        return list(range(len(names)))
    chosen = [components] if isinstance(components, Component) else components
    return [component_index(names, component) for component in chosen]


def check_column_order(
    what: str, labels: Sequence[object], names: Sequence[str]
) -> None:
    """Refuse to go by position where the labels, in any case, suggest another order."""
    folded = [name.casefold() for name in names]
    for place, label in enumerate(str(label).strip().casefold() for label in labels):
        if label in folded and folded[place : place + 1] != [label]:
            raise ValueError(
                f"{what} has the columns {list(labels)}, which match "
                f"{list(names)[:12]} only in part. Give the columns those names."
            )


def labelled_columns(
    names: Sequence[str], states: PyTree[Array], lead: int, components: Components
) -> list[tuple[str, np.ndarray]]:
    """One or several components of states with `lead` leading axes; None for all."""
    leaves = (
        np.reshape(x, (*x.shape[:lead], -1))
        for x in jax.device_get(jax.tree.leaves(states))
    )
    columns = [column for x in leaves for column in np.moveaxis(x, -1, 0)]
    return [(names[i], columns[i]) for i in component_indices(names, components)]
