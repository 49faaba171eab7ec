"""The compiled part of a fit: predictions for many values of the unknowns at once."""

import functools
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jax import lax
from jaxtyping import Array, Float, Inexact, Int, PyTree

from .._equation.left_side import AbstractLeftSide, Bounds, Layout
from .._equation.orders import Orders
from .._equation.signal import Signal
from .._equation.system import System
from .._input.checks import Check, Numeric
from .._input.functions import Function
from .._input.states import Node, State, Time, flatten, leading, unflatten
from .._jax.programs import compiled
from .._memory.grid import Grid
from .._simulate.loop import initial_carry
from .._simulate.problem import Batch
from .._simulate.saving import AtTimes
from .._simulate.simulate import Run, simulate
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.collocation import Collocation, Span
from .experiments import channels_of
from .unknowns import Values, unpack

Thetas = Float[Numeric, "members free"]
Times = Float[Array, " times"]
States = Inexact[Array, "members times size"]
Predictions = Float[Array, "times channels members"]
Codes = Int[Array, " members"]


class Model(NamedTuple):
    """The system of one experiment and what is measured of it, pinned for one call.

    Attributes:
        like: the free quantities of `system`, which give their shapes.
    """

    system: System
    observe: Function | None
    like: Values

    def system_at(self, theta: Float[Numeric, " free"]) -> System:
        """Return the system with these values of its free quantities."""
        return self.system.replace(**unpack(self.like, theta))


class FixedSteps(NamedTuple):
    """A run that covers `pieces` grids like `grid`, end to end.

    In forward mode the count is traced, so that one program serves every step size.
    """

    solver: AbstractFixedStepSolver
    grid: Grid
    pieces: int | np.int32

    def run(self, batch: Batch, times: Times) -> tuple[States, Codes]:
        solver, grid, pieces = self

        def piece(index: Node, last: Run[States]) -> Run[States]:
            first = jnp.asarray(index * grid.steps, jnp.int32)
            end = grid.origin + (first + grid.steps) * grid.dt
            part = grid._replace(first=first, end=end)
            saving = AtTimes(jnp.clip(times, part.begin, end))
            run = simulate(batch, part, solver, saving, start=last.carry)
            due = leading((times >= part.begin) | (index == 0), 2)[None]
            return run._replace(values=jnp.where(due, run.values, last.values))

        size, members = batch.y0.shape
        nothing = Run(
            jnp.zeros_like(batch.y0, shape=(members, len(times), size)),
            jnp.zeros(members, int),
            jnp.zeros(members),
            initial_carry(batch, grid, solver),
        )
        return lax.fori_loop(0, pieces, piece, nothing)[:2]


class AdaptiveSteps(NamedTuple):
    """A run whose steps adapt to the solver's tolerance."""

    solver: Collocation
    span: Span

    def run(self, batch: Batch, times: Times) -> tuple[States, Codes]:
        return simulate(batch, self.span, self.solver, AtTimes(times))[:2]


class Nudge(NamedTuple):
    """The term K · (target − observe(y)), which holds a run near the data.

    Attributes:
        target: the data as a spline, whose pieces are looked up by time. Each has the
            coefficients of its cubic, highest first, and then the time it begins at.
        used: 1 for each channel that nudges, and 0 for the others.
        gains: K for each component of the state.
    """

    target: Signal
    used: Float[Array, " channels"]
    gains: Float[Array, " #size"]

    @classmethod
    def toward(
        cls,
        ts: Float[np.ndarray, " nodes"],
        ys: Float[np.ndarray, "nodes channels"],
        used: Numeric,
        gains: Numeric,
    ) -> "Nudge":
        """Return the nudge toward `ys`. Lines between them would cut every bend."""
        cubics = scipy.interpolate.CubicSpline(ts, ys).c
        begins = np.broadcast_to(ts[:-1, None], cubics.shape[1:])
        target = Signal(ts[:-1], np.stack([*cubics, begins], 1), "hold")
        return cls(target, *jax.device_put((used, gains)))

    def force(
        self, observe: Function | None, t: Time, y: PyTree[Array], args: PyTree
    ) -> State:
        """Return the term, as a flat state."""

        def channels(flat: State) -> Float[Array, " channels"]:
            return channels_of(observe, t, unflatten(y, flat), args)

        flat, (a, b, c, d, begin) = flatten(y), self.target(t)
        since = t - begin
        miss = self.used * (((a * since + b) * since + c) * since + d - channels(flat))
        if observe is None and not jnp.iscomplexobj(flat):
            return self.gains * miss
        # For each channel, the least change of the state that would close its gap.
        slopes = jax.jacrev(channels)(flat).conj()
        steepness = (slopes * slopes.conj()).real.sum(1)
        shares = miss / jnp.where(steepness > 0, steepness, jnp.inf)
        return self.gains * (shares[:, None] * slopes).sum(0)


class Simulation(NamedTuple):
    """All that is needed to predict one experiment at `times`."""

    model: Model
    times: Times
    steps: FixedSteps | AdaptiveSteps
    nudge: Nudge | None = None


@compiled
def predict_with_derivatives(
    simulation: Simulation, thetas: Thetas, directions: Thetas
) -> tuple[Predictions, Predictions, Codes]:
    """Return `predict`, with each member's derivative in a direction of its own."""
    run = functools.partial(predict, simulation)
    return jax.jvp(run, (thetas,), (directions,), has_aux=True)


def predict(simulation: Simulation, thetas: Thetas) -> tuple[Predictions, Codes]:
    """Return the predictions for each row of `thetas`, and how each run ended."""
    model, times, steps, nudge = simulation

    def observed(system: System, ys: Inexact[Array, "times size"]) -> Array:
        each = functools.partial(channels_of, model.observe, args=system.args)
        return jax.vmap(each)(times, unflatten(system.y0, ys))

    batch = _batch(model, nudge, thetas)
    ys, codes = steps.run(batch, times)
    return batch.per_member(observed, -1)(jnp.moveaxis(ys, 0, -1)), codes


def _batch(model: Model, nudge: Nudge | None, thetas: Thetas) -> Batch:
    def nudged(system: System) -> System:
        if nudge is None:
            return system
        left = _Nudged(system.left_side, nudge, model.observe)
        # Noise nudges a run across a boundary that the system itself only approaches.
        return eqx.tree_at(
            lambda s: (s.left_side, s.region),
            system,
            (left, None),
            is_leaf=lambda part: part is None,
        )

    def differences(theta: Float[Array, " free"]) -> System:
        member = nudged(model.system_at(theta))
        return jax.tree.map(lambda a, b: None if a is b else a, member, shared)

    shared = nudged(model.system)
    return Batch(shared, jax.vmap(differences)(jnp.asarray(thetas)))


class _Nudged(AbstractLeftSide):
    """A left side less a `Nudge`, as in D^order y − K · (data − y) = f.

    The term cannot go into f, which in a multi-term equation drives only one row.
    """

    plain: AbstractLeftSide
    nudge: Nudge
    observe: Function | None

    text: ClassVar[str] = "D^order y − K (data − y)"
    whole_name: ClassVar[str] = "order 1"
    orders_by_component: ClassVar[bool] = False

    def field(
        self,
        f: Function,
        t: Time,
        y: PyTree[Array],
        lagged: PyTree[Array] | None,
        args: PyTree,
    ) -> PyTree[Array]:
        plain = flatten(self.plain.field(f, t, y, lagged, args))
        return unflatten(y, plain + self.nudge.force(self.observe, t, y, args))

    def read(
        self, order: PyTree, y0: PyTree[Array], delay: PyTree
    ) -> tuple[Self, Orders]:
        plain, order = self.plain.read(order, y0, delay)
        return type(self)(plain, self.nudge, self.observe), order

    def value_checks(self, order: Orders, y0: PyTree[Array]) -> list[Check]:
        return self.plain.value_checks(order, y0)

    def orders_at(
        self, order: Orders, t: Time, args: PyTree, y0: PyTree[Array]
    ) -> PyTree[Array]:
        return self.plain.orders_at(order, t, args, y0)

    def bounds(self, y0: PyTree[Array], margin: float) -> Bounds:
        return self.plain.bounds(y0, margin)

    def whole_orders(self, order: np.ndarray) -> np.ndarray:
        return self.plain.whole_orders(order)

    @property
    def layout(self) -> Layout:
        return self.plain.layout
