"""Sharding a chunk's members over the devices of every host.

Each device runs the whole loop on its own members. Under `shard_map` a `while` loop
asks only that device's lanes whether to go on, so devices meet only between chunks.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh
from jaxtyping import Array, Inexact, PyTree, Shaped

from .._jax.programs import compiled

Chunk = dict[str, Inexact[Array, "members ..."]]

_BY_MEMBER, _WHOLE = jax.P("members"), jax.P()


def split(tree: PyTree[Shaped[np.ndarray, "members ..."]]) -> PyTree[Array]:
    """Give each device its rows, taken from its own host's `tree`."""
    return _place(tree, _BY_MEMBER)


def gather(tree: PyTree[Array]) -> PyTree[Shaped[np.ndarray, "members ..."]]:
    """The rows of all devices, on every host. All hosts must call this together."""
    return process_allgather(tree, tiled=True)


def on_every_device(
    run: Callable[..., Any], example: Chunk, settings: tuple[Any, ...]
) -> Callable[[Chunk], PyTree[Array]]:
    """`run(chunk, *settings)` for any thread to call, with each device on its own rows.

    It is compiled here, or each thread would compile its own, in the default precision.
    """
    fixed = run, _all_devices(), _place(settings, _WHOLE)
    program = _on_each_device.ahead(example, *fixed)
    return lambda chunk: jax.block_until_ready(program(chunk, *fixed))


@compiled
def _on_each_device(
    chunk: Chunk, run: Callable[..., Any], mesh: Mesh, settings: tuple[Any, ...]
) -> PyTree[Shaped[Array, "members ..."]]:
    if mesh.size == 1:
        return run(chunk, *settings)
    arrays, static = eqx.partition(settings, eqx.is_array)
    return jax.shard_map(
        lambda chunk, arrays: run(chunk, *eqx.combine(arrays, static)),
        mesh=mesh,
        in_specs=(_BY_MEMBER, _WHOLE),
        out_specs=_BY_MEMBER,
        # Carries start out equal on all devices and then differ, which it would refuse.
        check_vma=False,
    )(chunk, arrays)


def _all_devices() -> Mesh:
    """The local devices, and after `jax.distributed.initialize` the other hosts'."""
    return Mesh(jax.devices(), ("members",))


def _place(tree: Any, spec: jax.P) -> Any:
    sharding = jax.NamedSharding(_all_devices(), spec)

    def place(x: Any) -> Array:
        # `device_put` would have the hosts compare their copies at every call.
        return jax.make_array_from_callback(x.shape, sharding, x.__getitem__)

    arrays, static = eqx.partition(tree, eqx.is_array)
    return eqx.combine(jax.tree.map(place, jax.device_get(arrays)), static)
