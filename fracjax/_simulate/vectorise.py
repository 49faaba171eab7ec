"""One compiled fixed-step run, which a user's `vmap` turns into a batch in lanes.

`vmap` by itself would put its axis first, where the arithmetic of a step does not
vectorise, and would work on all members at once, which overflows the cache. So under a
transformation the run is a primitive with a batching rule of its own.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.core import Tracer, eval_context
from jax.extend.core import Primitive, get_opaque_trace_state
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from .._equation.system import System
from .._input.checks import Check, check_all, guard_all
from .._input.states import unflatten
from .._jax.batching import WIDE_VECTORS, even_width, most_lanes
from .._jax.platform import on_cpu
from .._jax.transposition import restricted
from .._memory.grid import Grid
from .._output.results import RESULTS
from .._solvers.base import AbstractFixedStepSolver
from .health import verdict
from .loop import integrate
from .problem import Problem, lanes_problem, single_problem
from .saving import Saving
from .solution import Solution
from .stepper import Carry

Ran = tuple[Solution, Carry | None]
Arrays = list[Array | None]

# With fewer members, or a wider state, one run after another is faster on a CPU.
_FEWEST_LANES = 16

with eval_context():
    _OUTERMOST = get_opaque_trace_state()


class Request(NamedTuple):
    """A run from t0, or from the `carry` of an earlier one."""

    system: System
    solver: AbstractFixedStepSolver
    grid: Grid
    saving: Saving
    carry: Carry | None
    resumable: bool


class _Static(NamedTuple):
    """A request without its arrays. It is much quicker to make than Equinox's."""

    structure: Any
    leaves: tuple[Any, ...]

    @classmethod
    def split(cls, request: Request) -> tuple["_Static", list[Any]]:
        leaves, structure = jax.tree.flatten(request)
        rest = tuple(None if eqx.is_array(leaf) else leaf for leaf in leaves)
        arrays = [x for x, other in zip(leaves, rest, strict=True) if other is None]
        return cls(structure, rest), arrays

    def request(self, arrays: Sequence[Any]) -> Request:
        supply = iter(arrays)
        leaves = [next(supply) if leaf is None else leaf for leaf in self.leaves]
        return jax.tree.unflatten(self.structure, leaves)


def run(request: Request, checks: list[Check]) -> Ran:
    """Carry out the request, if it passes the checks, under any transformation."""
    static, arrays = _Static.split(request)
    if check_all(checks) and not _any_traced(arrays):
        # A system is checked when it is made. One that was altered later fails its run.
        outermost = get_opaque_trace_state() == _OUTERMOST
        return (_widened if outermost else _single)(static, *arrays)
    y0 = guard_all(request.system.y0, checks + request.system.value_checks())
    static, arrays = _Static.split(eqx.tree_at(lambda r: r.system.y0, request, y0))
    if request.resumable:
        return _single(static, *arrays)
    traced, like = jax.make_jaxpr(_single, 0, return_shape=True)(static, *arrays)
    # A primitive would hide these from JAX: values that the field closes over, and
    # effects such as printing.
    if traced.effects or _any_traced(traced.consts):
        return _single(static, *arrays)
    outputs = _primitive.bind(*arrays, static=static, avals=tuple(traced.out_avals))
    return jax.tree.unflatten(jax.tree.structure(like), outputs)


def _any_traced(arrays: Sequence[Any]) -> bool:
    return any(isinstance(x, Tracer) for x in arrays)


@functools.partial(jax.jit, static_argnums=0)
def _single(static: _Static, *arrays: Array) -> Ran:
    request = static.request(arrays)
    system = request.system
    ys, code, time, carry = _integrated(request, single_problem(system))
    solution = Solution(
        request.saving.times(request.grid),
        unflatten(system.y0, ys),
        jnp.where(system.is_valid(), code, RESULTS.bad_order.value),
        time,
        None,
        system.names,
    )
    return solution, carry if request.resumable else None


_widened = jax.jit(_single, static_argnums=0, compiler_options=WIDE_VECTORS)


def _integrated(request: Request, problem: Problem) -> tuple[Any, ...]:
    _, solver, grid, saving, carry, _ = request
    ys, carry = integrate(problem, solver, grid, saving.fold(problem, grid), carry)
    return ys, *verdict(carry.health, grid), carry


def _evaluate(*arrays: Array, static: _Static, **_: Any) -> list[Array]:
    return jax.tree.leaves(_single(static, *arrays))


def _differentiate(primals: Any, tangents: Any, *, static: _Static, **_: Any) -> Any:
    moving = [
        i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)
    ]
    function, at = restricted(lambda xs: _evaluate(*xs, static=static), primals, moving)
    return jax.jvp(function, at, [tangents[i] for i in moving])


def _batch(arrays: Any, axes: Any, *, static: _Static, avals: Any) -> Any:
    pairs = list(zip(arrays, axes, strict=True))
    own = [None if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in pairs]
    shared = [x if axis is None else None for x, axis in pairs]
    ts, *rest = _many(static, own, shared)
    return [ts, *rest], [0 if ts.ndim > 1 else None] + [0] * len(rest)


@functools.partial(jax.jit, static_argnums=0)
def _many(static: _Static, own: Arrays, shared: Arrays) -> list[Array]:
    """The runs of the members along the first axis of `own`."""

    def alone(own: Arrays) -> list[Array]:
        return _evaluate(*_merged(own, shared), static=static)

    varying = static.request(own)
    members = len(jax.tree.leaves(own)[0])
    if not members or any(map(eqx.is_array, jax.tree.leaves(varying.saving))):
        return jax.vmap(alone)(own)
    first = static.request(_merged(jax.tree.map(lambda x: x[0], own), shared))
    most = most_lanes(first.system.size)
    if on_cpu() and min(members, most) < _FEWEST_LANES:
        outputs = lax.map(lambda own: alone(own)[1:], own)
    else:
        outputs = _in_chunks(functools.partial(_in_lanes, static, first), own, most)
    return [first.saving.times(first.grid), *outputs]


def _merged(own: Arrays, shared: Arrays) -> list[Any]:
    return [y if x is None else x for x, y in zip(own, shared, strict=True)]


def _in_lanes(static: _Static, first: Request, own: Arrays) -> list[Array]:
    varying = eqx.filter(static.request(own).system, eqx.is_array)
    lanes = len(jax.tree.leaves(own)[0])
    varying = jax.tree.map(lambda x: jnp.moveaxis(x, 0, -1), varying)
    ys, code, time, _ = _integrated(first, lanes_problem(first.system, varying, lanes))
    ys = unflatten(first.system.y0, jnp.moveaxis(ys, -1, 0))
    return [*jax.tree.leaves(ys), code, time]


def _in_chunks(chunk: Any, own: Arrays, most: int) -> list[Array]:
    members = len(jax.tree.leaves(own)[0])
    width = even_width(members, most)
    slots = jnp.minimum(jnp.arange(-(-members // width) * width), members - 1)
    outputs = lax.map(chunk, jax.tree.map(lambda x: x[slots.reshape(-1, width)], own))
    return [x.reshape(-1, *x.shape[2:])[:members] for x in outputs]


_primitive = Primitive("fracjax_run")
_primitive.multiple_results = True
_primitive.def_impl(_evaluate)
_primitive.def_abstract_eval(lambda *_, avals, **__: avals)
mlir.register_lowering(_primitive, mlir.lower_fun(_evaluate))
ad.primitive_jvps[_primitive] = _differentiate
batching.primitive_batchers[_primitive] = _batch
