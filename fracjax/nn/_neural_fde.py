"""Fractional differential equations whose field holds a network."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from .._equation.delays import delay_bound, delay_checks, read_delays
from .._equation.system import System
from .._input.arrays import as_args, as_function, as_real
from .._input.checks import check_all, guard, is_finite, static_number
from .._input.functions import check_signature, field_at
from .._jax.tracers import concrete
from .._output.summaries import fields_summary, spread
from .._simulate.saving import read_times
from .._simulate.solve import solve
from .._solvers.base import AbstractFixedStepSolver
from .._solvers.implicit import AbstractImplicitSolver
from ._bounded import Bounded
from ._inputs import outline

Times = tuple[float, ...]
Starts = Float[Array, "trajectories size"]
Trajectories = Float[Array, "trajectories times size"]
Outcome = tuple[Trajectories, Bool[Array, ""]]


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
    """

    network: Any
    field: Callable
    orders: Bounded
    delays: Bounded | None
    solver: AbstractFixedStepSolver | None = eqx.field(static=True)
    ts: Times = eqx.field(static=True, repr=False)
    dt: float = eqx.field(static=True)
    max_delay: float | None = eqx.field(static=True)

    def __init__(
        self,
        network: Any,
        order: Any,
        ts: Any,
        dt: float,
        *,
        field: Callable | None = None,
        learn_order: bool = True,
        order_bounds: tuple[float, float] = (0.05, 1.95),
        delay: Any = None,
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
        return self.orders.value

    @property
    def delay(self) -> Float[Array, "*delays"] | None:
        return self.delays and self.delays.value

    def system(self, y0: Any) -> System:
        """The equation from one start, for `solve` and the other verbs.

        Where the field depends on time, give them `t0=ts[0]`.
        """
        return self._system(self.field, y0, self.order)

    def __call__(self, y0: Any, ts: Any = None) -> Float[Array, "*batch times size"]:
        """The trajectories from starts of shape (..., size).

        Args:
            y0: the states at the model's first time.
            ts: the times wanted, which may go on past the model's own, the default.
        """
        y0 = jnp.atleast_1d(as_real("y0", y0))
        ts = self.ts if ts is None else _read_fixed_times(ts)
        ys, _ = self._solve(y0.reshape(-1, y0.shape[-1]), ts, throw=True)
        return ys.reshape(y0.shape[:-1] + ys.shape[1:])

    def loss(self, batch: Any) -> Float[Array, ""]:
        """The mean squared error of the trajectories, or NaN if the solver fails.

        Args:
            batch: `ys` of shape (trajectories, times, size), each of which starts from
                its first sample, or the pair `(y0, ys)`. NaN marks a missing value.
        """
        y0, ys = _read_batch(batch, len(self.ts))
        found, ok = self._solve(y0, self.ts, throw=False)
        seen = ~jnp.isnan(ys)
        errors = jnp.where(seen, found - ys, 0)
        mean = jnp.sum(errors**2) / jnp.maximum(seen.sum(), 1)
        return jnp.where(ok, mean, jnp.nan)

    def _solve(self, starts: Starts, ts: Times, throw: bool) -> Outcome:
        if not isinstance(self.solver, AbstractImplicitSolver):
            return self._solve_together(starts, ts, throw)
        # Together they would share one dense Jacobian, cubic in their number.
        alone = jax.vmap(lambda y0: self._solve_together(y0[None], ts, throw))
        ys, ok = alone(starts)
        return ys[:, 0], ok.all()

    def _solve_together(self, starts: Starts, ts: Times, throw: bool) -> Outcome:
        """Solve one wide state with the trajectories last, which beats `vmap`."""
        order = self.system(starts[0]).order  # Its complaints speak of one trajectory.
        order = order[:, None] if order.ndim else order
        wide = self._system(_SideBySide(self.field), starts.T, order)
        request = {"t0": self.ts[0], "solver": self.solver, "ts": np.array(ts)}
        solution = solve(wide, max(*ts, self.ts[1]), self.dt, throw=throw, **request)
        return jnp.moveaxis(solution.ys, -1, 0), solution.ok

    def _system(self, field: Callable, y0: Any, order: Array) -> System:
        delays = {"delay": self.delay, "max_delay": self.max_delay}
        return System(field, y0, order, self.network, **delays)


class _SideBySide(eqx.Module):
    """A field for one state, applied along the last axis of many."""

    field: Callable

    def __call__(self, t: Array, y: Array, *rest: Any) -> Float[Array, "size lanes"]:
        *lags, network = rest

        def one(y: Array, y_lag: Array | None = None) -> Array:
            return field_at(self.field, t, y, y_lag, network)

        return jax.vmap(one, -1, -1)(y, *lags)


def _whole_field(t: Array, y: Array, network: Callable) -> Array:
    return network(y)


def _whole_delayed_field(t: Array, y: Array, y_lag: Array, network: Callable) -> Array:
    return network(jnp.concatenate([y, y_lag.ravel()]))


def _read_field(field: Callable | None, network: Any, delayed: bool) -> Callable:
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
    delay: Any, max_delay: float | None, learned: bool, span: float
) -> tuple[Bounded | None, float | None]:
    if delay is None and learned:
        raise ValueError("learn_delay needs a first guess. Give delay too.")
    if delay is None:
        return None, None
    delay = read_delays(as_real("delay", delay))
    longest = delay_bound(delay, span if learned and max_delay is None else max_delay)
    assert longest is not None
    check_all(delay_checks(delay, longest))
    # A range that followed the first guess would reflect a delay that is loaded later.
    highest = max(longest, span) if max_delay is None else longest
    return Bounded("delay", delay, 0.0, highest, learned), longest


def _read_fixed_times(ts: Any) -> Times:
    seen = concrete(read_times(ts))
    if seen is None:
        raise TypeError(
            "ts sets the size of the computation, so it cannot be traced. Pass a NumPy "
            "array from outside the jitted function."
        )
    return tuple(seen.tolist())


def _read_samples(ts: Any) -> Times:
    ts = _read_fixed_times(ts)
    if len(ts) < 2 or not np.all(np.diff(ts) > 0):
        raise ValueError(
            "ts must hold two or more times that rise strictly. Sort the samples by "
            "time, drop repeats, and count from the first if the times are very large."
        )
    return ts


def _read_batch(batch: Any, times: int) -> tuple[Starts, Trajectories]:
    paired = isinstance(batch, tuple) and len(batch) == 2
    ys = as_real("The data", batch[1] if paired else batch)
    if ys.ndim == 3 and ys.shape[1] == times:
        y0 = as_real("y0", batch[0]) if paired else ys[:, 0]
        if y0.shape == ys[:, 0].shape:
            return guard(y0, is_finite, _no_start, y0), ys
    raise ValueError(
        f"The data must be ys of shape (trajectories, {times}, size), with a row for "
        "each of the model's ts, or the pair (y0, ys) with y0 of shape (trajectories, "
        f"size), but a batch is {outline(batch)}. For one trajectory, pass ys[None], "
        "and join a list of them with np.stack."
    )


def _no_start(value: float) -> Exception:
    return ValueError(
        f"A trajectory starts from {value}. Where a first sample is missing, pass the "
        "data as the pair (y0, ys), with a finite start for each trajectory."
    )
