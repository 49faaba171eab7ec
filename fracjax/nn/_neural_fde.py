"""Fractional differential equations whose field holds a network."""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float, PyTree

from .._equation.delays import delay_bound, delay_checks, read_delays
from .._equation.system import System
from .._input.arrays import as_args, as_function, as_real
from .._input.checks import check_all, guard, is_finite, static_number
from .._input.functions import Function, check_signature
from .._input.states import Time
from .._jax.tracers import concrete
from .._output.results import failure, succeeded
from .._output.summaries import fields_summary, spread
from .._simulate.problem import Problem
from .._simulate.saving import read_times
from .._simulate.solution import Solution
from .._simulate.solve import solve
from .._solvers.base import AbstractFixedStepSolver
from ._bounded import Bounded
from ._inputs import outline

Times = tuple[float, ...]
Starts = Float[Array, "trajectories size"]
Trajectories = Float[Array, "trajectories times size"]
Vector = Float[Array, " size"]
Data = npt.ArrayLike | tuple[npt.ArrayLike, npt.ArrayLike]


class NeuralFDE(eqx.Module):
    """D^order y = network(y), or any field that calls the network, for `train`.

    The state is a vector. The data are trajectories sampled at `ts`: see `loss`.

    Args:
        network: a module from the state to its derivative. With delays its input is the
            state followed by each delayed state. With a `field` it may be any PyTree,
            such as a dict of networks and unknown constants.
        order: the first guess: one order, or one for each component.
        ts: the rising times of the samples. The memory starts at the first.
        dt: the solver's step.
        field: `field(t, y, network)`, or `field(t, y, y_lag, network)` with a delay,
            for an equation that is partly known.
        learn_order: whether `train` changes the orders.
        order_bounds: the range that the orders stay in.
        delay: one constant delay or a sequence. Before `ts[0]` the state is constant.
        learn_delay: whether `train` changes the delays.
        max_delay: what learned delays stay below. Defaults to the span of `ts`, beyond
            which the data say nothing of a delay.
        solver: a fixed-step method. Defaults to `PECE()`.

    Example:
        With negation for its network, it is D^½ y = −y. That gives y(1) = 0.4276 y(0).

        ```pycon
        >>> model = fj.nn.NeuralFDE(jnp.negative, order=0.5, ts=[0, 1], dt=0.001)
        >>> trajectories = model([[1.0], [10.0]])
        >>> [round(y, 3) for y in trajectories[:, -1, 0].tolist()]
        [0.428, 4.276]

        ```
    """

    network: PyTree
    field: Function
    orders: Bounded
    delays: Bounded | None
    solver: AbstractFixedStepSolver | None
    ts: Times = eqx.field(static=True, repr=False)
    dt: float = eqx.field(static=True)
    max_delay: float | None = eqx.field(static=True)

    frozen_fields = ("solver",)

    def __init__(
        self,
        network: PyTree,
        order: npt.ArrayLike,
        ts: npt.ArrayLike,
        dt: float,
        *,
        field: Function | None = None,
        learn_order: bool = True,
        order_bounds: tuple[float, float] = (0.05, 1.95),
        delay: npt.ArrayLike | None = None,
        learn_delay: bool = False,
        max_delay: float | None = None,
        solver: AbstractFixedStepSolver | None = None,
    ):
        self.field = _read_field(field, network, delayed=delay is not None)
        self.network = as_args(network)
        self.orders = Bounded("order", order, *_read_bounds(order_bounds), learn_order)
        self.ts, self.dt = _read_samples(ts), static_number("dt", dt)
        span = self.ts[-1] - self.ts[0]
        self.delays, self.max_delay = _read_delays(delay, max_delay, learn_delay, span)
        self.solver = solver

    def __repr__(self) -> str:
        # Networks by their names, and constants by their values.
        parts = jax.tree.map(
            lambda x: type(x).__name__ if callable(x) else x,
            self.network,
            is_leaf=callable,
        )
        shown = {"network": parts}
        if eqx.is_array(self.orders.free):  # JAX can put anything in its place.
            shown |= {"order": self.order, "delay": self.delay}
        shown |= {"ts": spread(np.array(self.ts)), "dt": self.dt, "solver": self.solver}
        return fields_summary("NeuralFDE", shown)

    @property
    def order(self) -> Float[Array, "*size"]:
        """The order, or that of each component."""
        return self.orders.value

    @property
    def delay(self) -> Float[Array, "*delays"] | None:
        """The delay or the delays, if there are any."""
        return self.delays and self.delays.value

    def system(self, y0: npt.ArrayLike) -> System:
        """The equation from one start, for `solve` and the other verbs.

        Args:
            y0: the initial state.

        Returns:
            The system. Where its field depends on time, give the verbs `t0=ts[0]`.
        """
        delays = {"delay": self.delay, "max_delay": self.max_delay}
        return System(self.field, y0, self.order, self.network, **delays)

    def __call__(
        self, y0: npt.ArrayLike, ts: npt.ArrayLike | None = None
    ) -> Float[Array, "*batch times size"]:
        """The trajectories from starts of shape (..., size).

        Args:
            y0: the states at the model's first time.
            ts: the times wanted, which may go on past the model's own, the default.

        Returns:
            The states, of shape (..., times, size).

        Raises:
            SolveError: a run failed.
        """
        y0 = jnp.atleast_1d(as_real("y0", y0))
        starts = guard(y0.reshape(-1, y0.shape[-1]), is_finite, _bad_start, y0)
        runs = self._solve(starts, self.ts if ts is None else _read_fixed_times(ts))
        ys = guard(runs.ys, succeeded, failure, runs.code, runs.failure_time)
        return ys.reshape(y0.shape[:-1] + ys.shape[1:])

    def loss(self, batch: Data) -> Float[Array, ""]:
        """The loss that `train` uses unless it is given another.

        Args:
            batch: `ys` of shape (trajectories, times, size), each of which starts from
                its first sample, or the pair `(y0, ys)`. NaN marks a missing value.

        Returns:
            The mean squared error of the trajectories, or NaN if the solver fails.
        """
        y0, ys = _read_batch(batch, len(self.ts))
        runs = self._solve(guard(y0, is_finite, _no_start, y0), self.ts)
        seen = ~jnp.isnan(ys)
        errors = jnp.where(seen, runs.ys - ys, 0)
        mean = jnp.sum(errors**2) / jnp.maximum(seen.sum(), 1)
        return jnp.where(runs.ok.all(), mean, jnp.nan)

    def _solve(self, starts: Starts, ts: Times) -> Solution:
        t0, t1, times = self.ts[0], max(*ts, self.ts[1]), np.array(ts)

        def run(y0: Vector) -> Solution:
            system, solver = self.system(y0), self.solver
            return solve(
                system, t1, self.dt, t0=t0, solver=solver, ts=times, throw=False
            )

        return jax.vmap(run)(starts)

    def _try_functions(self, batch: Data) -> Vector:
        """Call the user's functions, so that `train` can tell if they have changed."""
        y0 = _read_batch(batch, len(self.ts))[0][0]
        problem = Problem(self.system(y0))
        return problem.steady_field(y0.sum(), problem.y0)


def _whole_field(t: Time, y: Vector, network: Callable[[Array], Vector]) -> Vector:
    return network(y)


def _whole_delayed_field(
    t: Time,
    y: Vector,
    y_lag: Float[Array, "*delays size"],
    network: Callable[[Array], Vector],
) -> Vector:
    return network(jnp.concatenate([y, y_lag.ravel()]))


def _read_field(field: Function | None, network: PyTree, delayed: bool) -> Function:
    if field is None and not callable(network):
        raise TypeError(
            f"network must be callable, but is a {type(network).__name__}. Pass a "
            "module such as FractionalMLP, or give a field that says how to use it."
        )
    if field is None:
        field = _whole_delayed_field if delayed else _whole_field
    state = "y, y_lag" if delayed else "y"
    check_signature("field", field, f"t, {state}, network")
    return as_function(field)


def _read_bounds(bounds: tuple[float, float]) -> tuple[float, float]:
    low, high = (static_number("order_bounds", end) for end in bounds)
    if not 0 < low < high < 2:
        raise ValueError(
            f"order_bounds must be (low, high) with 0 < low < high < 2, not {bounds!r}."
        )
    return low, high


def _read_delays(
    delay: npt.ArrayLike | None, max_delay: float | None, learned: bool, span: float
) -> tuple[Bounded | None, float | None]:
    if delay is None and learned:
        raise ValueError("learn_delay needs a first guess. Give delay too.")
    if delay is None:
        return None, None
    given = as_real("delay", delay)
    delays = read_delays(given)
    longest = delay_bound(delays, span if learned and max_delay is None else max_delay)
    assert longest is not None
    check_all(delay_checks(delays, longest))
    # A range that followed the first guess would reflect a delay that is loaded later.
    highest = max(longest, span) if max_delay is None else longest
    return Bounded("delay", given, 0.0, highest, learned), longest


def _read_fixed_times(ts: npt.ArrayLike) -> Times:
    seen = concrete(read_times(ts))
    if seen is None:
        raise TypeError(
            "ts sets the size of the computation, so it cannot be traced. Pass a NumPy "
            "array from outside the jitted function."
        )
    return tuple(seen.tolist())


def _read_samples(ts: npt.ArrayLike) -> Times:
    ts = _read_fixed_times(ts)
    if len(ts) < 2 or not np.all(np.diff(ts) > 0):
        raise ValueError(
            "ts must hold two or more times that rise strictly. Sort the samples by "
            "time, drop repeats, and count from the first if the times are very large."
        )
    return ts


def _read_batch(batch: Data, times: int) -> tuple[Starts, Trajectories]:
    starts, data = (
        batch if isinstance(batch, tuple) and len(batch) == 2 else (None, batch)
    )
    ys = as_real("The data", data)
    if ys.ndim == 3 and ys.shape[1] == times:
        y0 = ys[:, 0] if starts is None else as_real("y0", starts)
        if y0.shape == ys[:, 0].shape:
            return y0, ys
    raise ValueError(
        f"The data must be ys of shape (trajectories, {times}, size), with a row for "
        "each of the model's ts, or the pair (y0, ys) with y0 of shape (trajectories, "
        f"size), but a batch is {outline(batch)}. For one trajectory, pass ys[None], "
        "and join a list of them with np.stack."
    )


def _bad_start(value: float) -> Exception:
    return ValueError(f"y0 holds {value}. Give finite initial states.")


def _no_start(value: float) -> Exception:
    return ValueError(
        f"A trajectory starts from {value}. Where a first sample is missing, pass the "
        "data as the pair (y0, ys), with a finite start for each trajectory."
    )
