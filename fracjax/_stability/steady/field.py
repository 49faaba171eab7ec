"""A system's field on constant states, as a real function of real unknowns.

The unknowns are the components, followed by the imaginary parts of the complex ones.
Those of a multi-term equation are y alone, since its derivatives vanish at rest.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Inexact, Int, PyTree

from ..._equation.continuity import jumps_at
from ..._equation.reset import resets_of
from ..._equation.system import System
from ..._input.arrays import as_inexact
from ..._input.components import is_complex
from ..._input.functions import history_at
from ..._input.states import Time, from_real, to_real
from ..._jax.jaxprs import may_jump
from ..._jax.platform import rounding
from ..._jax.programs import compiled
from ..._simulate.problem import Problem

Point = Float[np.ndarray, " unknowns"]
Points = Float[np.ndarray, "*points unknowns"]
Mask = Bool[np.ndarray, "*points"]
Jacobian = Float[np.ndarray, "unknowns unknowns"]
Unknowns = Float[Array, " unknowns"]

# Not zero, at which a factor such as sin t would hide part of the field.
SOME_TIME = 0.7317
# The number of points changes from call to call, and a program takes one shape only.
_POINTS_PER_CALL = 128
_ANY_DELAY = 1e30


class Expansion(NamedTuple):
    """The equation to first order about a point.

    Attributes:
        value: the field at the point.
        jacobians: in the present state, and then in each delayed state.
    """

    value: Point
    jacobians: Float[np.ndarray, "1+delays unknowns unknowns"]
    delays: Float[np.ndarray, " delays"]
    orders: Float[np.ndarray, " unknowns"]


class SteadyField:
    """The field where every delayed state equals the state, on NumPy's arrays.

    Attributes:
        system: a system from `read_system`.
        dtype: JAX's current type of float.
        eps: the relative rounding of that type.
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

    def __call__(self, x: Points, t: np.ndarray | float = SOME_TIME) -> Points:
        """The field at any number of points, at one time or at one for each."""
        return self._evaluate(x, t)[0].astype(float).reshape(x.shape)

    @functools.cached_property
    def start(self) -> Point:
        """The unknowns of the initial state."""
        return _real_parts(self.system.y0)[_positions(self.system)]

    @functools.cached_property
    def scale(self) -> Point:
        """A typical size of each unknown, judged by the initial state."""
        size = abs(self.start)
        return np.where(size > self.eps * size.max(), size, size.max() or 1)

    def sizes(self, x: Points) -> Points:
        """The unit in which to measure each unknown near `x`."""
        return np.maximum(abs(x), self.scale)

    def read(self, name: str, state: PyTree[ArrayLike], finite: bool = True) -> Point:
        """The unknowns of a state that a user gave as the argument `name`."""
        y0 = self.system.y0
        if self.system.left_side.terms(self.system.order) is not None:
            state = np.asarray(as_inexact(name, state))
            if state.shape == y0.shape[1:]:
                state = np.stack([state] + [0 * state] * (len(y0) - 1))
        parts = _real_parts(history_at(state, None, y0, name))
        chosen = _positions(self.system)
        if finite and not np.isfinite(parts).all():
            raise ValueError(f"{name} is not finite. Give a finite state.")
        if abs(np.delete(parts, chosen)).max(initial=0) > 1e-5 * abs(parts).max():
            raise ValueError(
                f"{name} is no equilibrium: it gives an imaginary part to a real "
                "component, or a derivative to a multi-term equation. Set those to 0."
            )
        return parts[chosen]

    def states(self, x: Points) -> PyTree[np.ndarray]:
        """The states that have these unknowns, with the leading axes of `x`."""
        parts = np.zeros((*x.shape[:-1], 2 * self.system.size), self.dtype)
        parts[..., _positions(self.system)] = x
        real, imaginary = np.split(parts, 2, -1)
        leaves, structure = jax.tree.flatten(self.system.y0)
        ends = np.cumsum([leaf.size for leaf in leaves])[:-1]
        pieces = zip(np.split(real + 1j * imaginary, ends, -1), leaves, strict=True)
        return jax.tree.unflatten(structure, [_like(*piece) for piece in pieces])

    def in_region(self, x: Points) -> Mask:
        return self._evaluate(x, SOME_TIME)[1]

    def expansion(self, x: Point, t: float = SOME_TIME) -> Expansion:
        parts = _expand(self.system, np.asarray(t, self.dtype), x.astype(self.dtype))
        return Expansion(*(np.asarray(part, float) for part in parts))

    def jacobian(self, x: Point) -> Jacobian:
        return self.expansion(x).jacobians.sum(0)

    def jumps_at(self, x: Point, delays: int) -> bool:
        """Whether the field jumps at `x`, in the present state or a delayed one."""
        states, sizes = (
            np.tile(v, (1 + delays, 1)).astype(self.dtype) for v in (x, self.sizes(x))
        )
        return bool(_jumps(self.system, states, sizes))

    def _evaluate(self, x: Points, t: np.ndarray | float) -> list[np.ndarray]:
        """The field and whether the point is in the region, for each point in a row."""
        t, x = np.broadcast_to(t, x.shape[:-1]).ravel(), x.reshape(-1, x.shape[-1])
        padded = max(1, -(-len(x) // _POINTS_PER_CALL)), _POINTS_PER_CALL
        with np.errstate(over="ignore"):
            ts = np.resize(t, padded).astype(self.dtype)
            xs = np.resize(x, (*padded, x.shape[1])).astype(self.dtype)
        outputs = [_values(self.system, *call) for call in zip(ts, xs, strict=True)]
        return [np.concatenate(part)[: len(x)] for part in zip(*outputs, strict=True)]


def with_any_delay(system: System) -> System:
    """The system with a `max_delay` that no delay reaches.

    No delay line is needed here, and a change of its length would compile anew.
    """
    if system.delay is None or system.max_delay == _ANY_DELAY:
        return system
    return system.replace(max_delay=_ANY_DELAY)


def residual(system: System, t: Time, x: Unknowns) -> Unknowns:
    """The steady field, for use inside a compiled program."""
    problem = Problem(system)
    return _equations(system, problem.steady_field(t, _flat_state(problem, x)))


def _delayed_residual(
    system: System, t: Time, states: Float[Array, "1+delays unknowns"]
) -> Unknowns:
    """The field, given the present state and then each delayed state."""
    problem = Problem(system)
    ys = jax.vmap(functools.partial(_flat_state, problem))(states)
    lagged = None if system.delay is None else ys[1:]
    return _equations(system, problem.field(t, ys[0], lagged))


def _positions(system: System) -> Int[np.ndarray, " unknowns"]:
    """Where the unknowns lie among the real, then imaginary, parts of a flat state."""
    free = np.arange(system.size // system.left_side.layout.rows)
    return np.append(free, system.size + free[is_complex(system.y0)[free]])


def _equations(system: System, field: Inexact[Array, " size"]) -> Unknowns:
    """The parts of a flat field in which f stands, one for each unknown."""
    layout = system.left_side.layout
    offset = layout.driven * (system.size // layout.rows)
    parts, chosen = to_real(field), _positions(system) + offset
    return parts if len(chosen) == len(parts) else parts[chosen]


def _flat_state(problem: Problem, x: Unknowns) -> Inexact[Array, " size"]:
    parts = to_real(problem.y0)
    if len(x) < len(parts):
        x = jnp.zeros_like(parts).at[_positions(problem.system)].set(x)
    return from_real(x, problem.y0)


def _real_parts(state: PyTree[Array]) -> Float[np.ndarray, " parts"]:
    """The real parts of all components, and then their imaginary parts."""
    leaves = jax.device_get(jax.tree.leaves(state))
    flat = np.concatenate([np.ravel(leaf) for leaf in leaves])
    return np.append(np.real(flat), np.imag(flat)).astype(float)


def _like(flat: Inexact[np.ndarray, "*points size"], leaf: Array) -> np.ndarray:
    """The values with the shape of a leaf, and real if the leaf is."""
    values = flat if np.iscomplexobj(leaf) else np.real(flat)
    return np.array(values.reshape(flat.shape[:-1] + leaf.shape))


@compiled
def _values(
    system: System,
    ts: Float[ArrayLike, " points"],
    xs: Float[ArrayLike, "points unknowns"],
) -> tuple[Float[Array, "points unknowns"], Bool[Array, " points"]]:
    problem = Problem(system)

    def at(t: Time, x: Unknowns) -> tuple[Unknowns, Bool[Array, ""]]:
        return residual(system, t, x), ~problem.outside(t, _flat_state(problem, x))

    return jax.vmap(at)(jnp.asarray(ts), jnp.asarray(xs))


@compiled
def _jumps(
    system: System,
    states: Float[ArrayLike, "1+delays unknowns"],
    sizes: Float[ArrayLike, "1+delays unknowns"],
) -> Bool[ArrayLike, ""]:
    field = functools.partial(_delayed_residual, system, jnp.asarray(SOME_TIME))
    states, sizes = jnp.asarray(states), jnp.asarray(sizes)
    return may_jump(field, states) and jumps_at(field, states, sizes, directions=8)


@compiled
def _expand(
    system: System, t: Float[ArrayLike, ""], x: Float[ArrayLike, " unknowns"]
) -> tuple[Array, ...]:
    """The fields of an `Expansion`."""
    problem, t, x = Problem(system), jnp.asarray(t), jnp.asarray(x)
    delays = jnp.zeros(0)
    if system.delay is not None:
        delays = problem.delays_at(t, _flat_state(problem, x))[:, 0]
    field = functools.partial(_delayed_residual, system, t)
    states = jnp.tile(x, (1 + len(delays), 1))
    jacobians = jax.jacfwd(field)(states).swapaxes(0, 1)
    orders = jnp.broadcast_to(problem.order_at(t), (system.size,))
    return field(states), jacobians, delays, orders[_positions(system) % system.size]
