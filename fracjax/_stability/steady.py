"""A system's field on constant states, as a real function of real unknowns.

The unknowns are the components, followed by the imaginary parts of the complex ones.
Those of a multi-term equation are y alone, since its derivatives vanish at rest.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Inexact, Int, PyTree

from .._equation.continuity import jumps_at
from .._equation.reset import resets_of
from .._equation.signal import signals_in
from .._equation.system import System
from .._input.arrays import as_inexact
from .._input.components import is_complex
from .._input.functions import history_at
from .._input.states import from_real, to_real, unflatten
from .._jax.jaxprs import may_jump
from .._jax.platform import rounding
from .._jax.programs import compiled
from .._simulate.problem import Problem

Point = Float[np.ndarray, " unknowns"]
Points = Float[np.ndarray, "points unknowns"]

# Not zero, at which a factor such as sin t would hide part of the field.
SOME_TIME = 0.7317
# Every batch is padded to this, so that it compiles once.
_BATCH = 128
_ANY_DELAY = 1e30


class Steady:
    """The field of `system` where every delayed state equals the state.

    Attributes:
        eps: the rounding of JAX's current precision.
    """

    def __init__(self, system: System):
        if any(reset.at is not None for reset in resets_of(system.reset)):
            raise ValueError(
                "The system has a timed reset, Reset(at=...), which moves the state "
                "away from any equilibrium. For the flow between the resets, pass "
                "system.replace(reset=None)."
            )
        self.system, self.dtype = with_any_delay(system), jnp.result_type(float)
        self.eps = rounding()

    @functools.cached_property
    def start(self) -> Point:
        return _real_parts(self.system.y0)[unknowns(self.system)]

    @functools.cached_property
    def scale(self) -> Point:
        """A typical size of each unknown, judged by the initial state."""
        size = abs(self.start)
        return np.where(size > self.eps * size.max(), size, size.max() or 1)

    @functools.cached_property
    def times(self) -> Float[np.ndarray, " times"]:
        """The times at which to look for a dependence on time."""
        signals = signals_in((self.system.f, self.system.args))
        spread = np.geomspace(1e-9, 1e9, 512), np.geomspace(0.01, 1e4, 3583)
        return np.concatenate([[0], *spread, *(signal.ts for signal in signals)])

    def read(self, name: str, state: Any, finite: bool = True) -> Point:
        """The unknowns of a state that a user gave."""
        y0 = self.system.y0
        if not self.system.left_side.orders_by_component:
            state = np.asarray(as_inexact(name, state))
            if state.shape == y0.shape[1:]:
                state = np.stack([state] + [0 * state] * (len(y0) - 1))
        parts = _real_parts(history_at(state, None, y0, name))
        chosen = unknowns(self.system)
        if finite and not np.isfinite(parts).all():
            raise ValueError(f"{name} is not finite. Give a finite state.")
        if abs(np.delete(parts, chosen)).max(initial=0) > 1e-5 * abs(parts).max():
            raise ValueError(
                f"{name} is no equilibrium: it gives an imaginary part to a real "
                "component, or a derivative to a multi-term equation. Set those to 0."
            )
        return parts[chosen]

    def states(self, x: Float[np.ndarray, "*lead unknowns"]) -> PyTree[np.ndarray]:
        """The inverse of `read`, for any number of points."""
        parts = np.zeros((*x.shape[:-1], 2 * self.system.size), self.dtype)
        parts[..., unknowns(self.system)] = x
        real, imaginary = np.split(parts, 2, -1)
        flat: Any = real + 1j * imaginary
        return jax.tree.map(np.array, _unflatten(self.system.y0, flat))

    def values(self, x: Float[np.ndarray, "*lead unknowns"], t: Any = SOME_TIME) -> Any:
        """The field at any number of points, and of times."""
        return self._batched(x, t)[0].astype(float).reshape(x.shape)

    def in_region(self, x: Points) -> np.ndarray:
        return self._batched(x, SOME_TIME)[1]

    def over_time(self, x: Point) -> Float[np.ndarray, "times unknowns"]:
        return self.values(np.tile(x, (len(self.times), 1)), self.times)

    def linearised(self, x: Point, t: float = SOME_TIME) -> list[np.ndarray]:
        """The field, its Jacobians in the present and each past, delays and orders."""
        inputs = np.asarray(t, self.dtype), x.astype(self.dtype)
        return [np.asarray(part, float) for part in _linearised(self.system, *inputs)]

    def jacobian(self, x: Point) -> Float[np.ndarray, "unknowns unknowns"]:
        return self.linearised(x)[1].sum(0)

    def jumps_at(self, x: Point, size: Point, delays: int) -> bool:
        """Whether the field jumps at `x`, in the present state or a past one."""
        states, sizes = (
            np.tile(v, (1 + delays, 1)).astype(self.dtype) for v in (x, size)
        )
        return bool(_jumps(self.system, states, sizes))

    def _batched(self, x: np.ndarray, t: Any) -> list[np.ndarray]:
        t, x = np.broadcast_to(t, x.shape[:-1]).ravel(), x.reshape(-1, x.shape[-1])
        count, batches = len(x), max(1, -(-len(x) // _BATCH))
        with np.errstate(over="ignore"):
            ts = np.resize(t, (batches, _BATCH)).astype(self.dtype)
            xs = np.resize(x, (batches, _BATCH, x.shape[1])).astype(self.dtype)
        outputs = [_values(self.system, *batch) for batch in zip(ts, xs, strict=True)]
        return [np.concatenate(part)[:count] for part in zip(*outputs, strict=True)]


def with_any_delay(system: System) -> System:
    """No delay line is needed here, and a change of its length would compile anew."""
    if system.delay is None or system.max_delay == _ANY_DELAY:
        return system
    return system.replace(max_delay=_ANY_DELAY)


def unknowns(system: System) -> Int[np.ndarray, " unknowns"]:
    """Where the unknowns lie among the real, then imaginary, parts of a flat state."""
    parts = system.left_side.layout.rows
    free = np.arange(system.size // parts)
    return np.append(free, system.size + free[is_complex(system.y0)[free]])


def residual(
    system: System,
    t: Any,
    x: Float[Array, " unknowns"],
    pasts: Float[Array, "delays unknowns"] | None = None,
) -> Float[Array, " unknowns"]:
    """The field. The delayed states are `pasts`, or else the state itself."""
    problem, y = Problem(system), _flat_state(system, x)
    lagged = None
    if system.delay is not None:
        pasts = (
            jnp.tile(x, (len(problem.delays_at(t, y)), 1)) if pasts is None else pasts
        )
        lagged = jax.vmap(functools.partial(_flat_state, system))(pasts)
    layout = system.left_side.layout
    rows = unknowns(system) + layout.driven * (system.size // layout.rows)
    return to_real(problem.field(t, y, lagged))[rows]


def _flat_state(
    system: System, x: Float[Array, " unknowns"]
) -> Inexact[Array, " size"]:
    like = Problem(system).y0
    if len(x) < len(to_real(like)):
        x = jnp.zeros_like(to_real(like)).at[unknowns(system)].set(x)
    return from_real(x, like)


def _real_parts(state: PyTree[Array]) -> Float[np.ndarray, " parts"]:
    flat = np.concatenate(
        [np.ravel(leaf) for leaf in jax.device_get(jax.tree.leaves(state))]
    )
    return np.append(np.real(flat), np.imag(flat)).astype(float)


_unflatten = jax.jit(unflatten)


@compiled
def _values(system: System, ts: Any, xs: Any) -> tuple[Array, Array]:
    def at(t: Array, x: Array) -> tuple[Array, Array]:
        outside = Problem(system).outside(t, _flat_state(system, x))
        return residual(system, t, x), ~outside

    return jax.vmap(at)(ts, xs)


@compiled
def _jumps(system: System, states: Any, sizes: Any) -> Array | bool:
    def field(states: Array) -> Array:
        return residual(system, jnp.asarray(SOME_TIME), states[0], states[1:])

    return may_jump(field, states) and jumps_at(field, states, sizes, directions=8)


@compiled
def _linearised(system: System, t: Any, x: Any) -> tuple[Array, ...]:
    problem, delays = Problem(system), jnp.zeros(0)
    if system.delay is not None:
        delays = problem.delays_at(t, _flat_state(system, x))[:, 0]

    def field(states: Array) -> Array:
        return residual(system, t, states[0], states[1:])

    states = jnp.tile(x, (1 + len(delays), 1))
    value, jacobians = field(states), jax.jacfwd(field)(states)
    orders = jnp.broadcast_to(problem.order_at(t), (system.size,))
    return (
        value,
        jacobians.swapaxes(0, 1),
        delays,
        orders[unknowns(system) % system.size],
    )
