"""The observer of "Utilizing Fractional Artificial Neural Networks for Modeling Cancer
Cell Behavior", for any system."""

import dataclasses
from collections.abc import Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from ..._equation.curve import Table, Times, curve_through
from ..._equation.orders import form_of, order_checks
from ..._equation.system import System
from ..._input.arrays import as_function, as_real
from ..._input.checks import guard, read_count, static_number
from ..._input.components import Components, component_names
from ..._input.functions import check_signature
from ..._input.tables import TableLike
from ..._jax.tracers import concrete
from ..._memory.grid import fresh_grid
from ..._output.summaries import fields_summary
from ..._simulate.saving import read_times
from ..._simulate.solution import Solution
from ..._simulate.solve import solve
from ..._solvers.base import AbstractFixedStepSolver
from .._inputs import read_key
from .._training import Training
from .equation import Adaptation, Equation, Known, Law
from .fitting import standardised, train_in_stages, without_horizon
from .gain import Feedback, Square, read_feedback, read_linear
from .measurements import (
    Records,
    Runs,
    read_horizon,
    read_measurements,
    read_start,
    span_of,
)
from .network import Network, Vector


class NARXObserver(eqx.Module):
    """Estimates the state of D^q Y = A Y + g(Y) from y = C Y, and learns g.

        D^q Ŷ = A Ŷ + ĝ(Ŷ(t), Ŷ(t − τ₁), …) + gain (y − C Ŷ)

    ĝ is a network, whose output starts at zero. `adapt` learns its last layer during a
    run, and `fit` trains all of it beforehand, for `track` and `forecast`.

    Args:
        A: the linear part: a square matrix, or its diagonal.
        order: one order in (0, 2), or one for each component.
        gain: one number, one for each measured component, or a matrix with a row for
            each component and a column for each measured one. It is refused unless
            D^q E = (A − gain C) E is stable.
        dt: the solver's step, which need not be that of the measurements.
        measured: the measured components, by index or name. Defaults to all.
        delays: the lags τ at which the network also sees the estimate.
        hidden: the width of each tanh layer. With none, ĝ is a constant.
        known: `known(t, y)`, an input or a known part of g, which is added to ĝ.
        solver: a fixed-step solver. Defaults to `PECE()`.
        names: a label for each component.
        key: seeds the hidden layers.

    Example:
        A velocity is recovered from the position sin t alone. It is cos t.

        ```pycon
        >>> spring, ts = [[0, 1], [-1, 0]], np.linspace(0, 4 * np.pi, 201)
        >>> observer = fj.nn.NARXObserver(
        ...     spring, 1.0, gain=[4, 3], dt=0.01, measured=0, key=jax.random.key(0)
        ... )
        >>> position, velocity = observer.track(ts, np.sin(ts)).ys.T
        >>> round(float(velocity[-1]), 2)
        1.0

        ```
    """

    A: Square
    order: Vector
    feedback: Feedback
    network: Network
    known: Known | None
    solver: AbstractFixedStepSolver | None
    dt: float = eqx.field(static=True)
    delays: tuple[float, ...] = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)

    frozen_fields = ("A", "order", "feedback", "known", "solver")

    def __init__(
        self,
        A: npt.ArrayLike,
        order: npt.ArrayLike,
        gain: npt.ArrayLike,
        dt: float,
        *,
        measured: Components = None,
        delays: npt.ArrayLike | None = (),
        hidden: int | Sequence[int] = (16, 16),
        known: Known | None = None,
        solver: AbstractFixedStepSolver | None = None,
        names: Sequence[str] | None = None,
        key: PRNGKeyArray,
    ):
        self.A = read_linear(A)
        size = len(self.A)
        self.names, self.order = _read_names(names, size), _read_order(order, size)
        self.feedback = read_feedback(gain, measured, self.names, self.A, self.order)
        self.dt = _read_duration("dt", dt)
        self.delays = tuple(_read_duration("delays", tau) for tau in _listed(delays))
        widths = [read_count("hidden", width) for width in _listed(hidden)]
        self.network = Network(size, 1 + len(self.delays), widths, read_key(key))
        if known is not None:
            check_signature("known", known, "t, y")
        self.known, self.solver = as_function(known), solver

    def __repr__(self) -> str:
        shown = {"order": self.order, "A": self.A, "names": self.names}
        shown |= {"measured": self.measured, "gain": self.feedback.gain, "dt": self.dt}
        shown |= {"delays": self.delays or None, "known": self.known}
        shown |= {"hidden": [layer.out_features for layer in self.network.hidden]}
        return fields_summary("NARXObserver", shown | {"solver": self.solver})

    def adapt(
        self,
        ts: npt.ArrayLike,
        ys: TableLike,
        *,
        y0: npt.ArrayLike | None = None,
        law: Law = "fractional",
        rate: npt.ArrayLike | None = None,
        leak: npt.ArrayLike | None = None,
        throw: bool = True,
    ) -> Solution:
        """The estimate at `ts`, while a correction X σ to ĝ is learned from X = 0:

            D^q X = −rate (C A_p⁻¹)ᵀ E σᵀ − leak ‖E‖ X,

        where E = y − C Ŷ, A_p = A − gain C, and σ is the last hidden layer.

        Args:
            ts, ys, y0, throw: as for `track`.
            law: `"fractional"` gives each row of X its component's order, or 1 if that
                is higher: the paper's law (32). `"integer"` gives order 1: law (33).
            rate: ρ. By default X moves about ten times slower than the error settles.
            leak: ε. By default an error as large as the samples makes X fade a
                thousand times slower than the error.

        Returns:
            The estimates. The weights X are not kept: see `system`.
        """
        ts, ys = read_measurements(ts, ys, self.measured)
        system = self._system(ts, ys, y0, self._equation.read_law(ys, law, rate, leak))
        solution = self._solve(system, span_of(ts, self.dt), ts, throw)
        return dataclasses.replace(solution, ys=solution.ys[0], names=self.names)

    def track(
        self,
        ts: npt.ArrayLike,
        ys: TableLike,
        *,
        y0: npt.ArrayLike | None = None,
        throw: bool = True,
    ) -> Solution:
        """The estimate at `ts`, with the weights frozen.

        Args:
            ts: the times of the measurements, at any spacing.
            ys: a row for each time and a column for each measured component, with NaN
                for a gap. The columns of a data frame or a dict are matched to `names`.
            y0: the estimate at the first time, from which the derivative remembers. It
                defaults to the first samples, and in other components to the mean
                state seen by `fit`, or 0.
            throw: whether a failed run raises, as for `solve`.

        Returns:
            The estimates of all components, with a row for each time.
        """
        ts, ys = read_measurements(ts, ys, self.measured)
        return self._solve(self._system(ts, ys, y0), span_of(ts, self.dt), ts, throw)

    def forecast(
        self,
        ts: npt.ArrayLike,
        ys: TableLike,
        until: npt.ArrayLike,
        *,
        y0: npt.ArrayLike | None = None,
        throw: bool = True,
    ) -> Solution:
        """Track the measurements, then run on without them, with the memory intact.

        Args:
            ts, ys, y0, throw: as for `track`.
            until: a time, for every step from the last measurement up to it, or a
                sequence of times to report.

        Returns:
            The estimates at those times.
        """
        ts, ys = read_measurements(ts, ys, self.measured)
        (first, last), times = span_of(ts, self.dt), as_real("until", until)
        end = span_of(read_times(times), self.dt)[1]
        if not end > last:
            raise ValueError(
                f"until ends at {end:g}, but the measurements go on to {last:g}. Give "
                "a later time: it is a time, not a duration."
            )
        if times.ndim == 0:
            times = np.linspace(
                last, end, fresh_grid(last, end, self.dt, None).steps + 1
            )
        return self._solve(self._system(ts, ys, y0), (first, end), times, throw)

    def fit(
        self,
        ts: npt.ArrayLike,
        ys: Runs,
        *,
        y0: npt.ArrayLike | None = None,
        horizon: float = 0,
        epochs: int = 1500,
        polish: int = 1000,
        progress: bool = True,
    ) -> Training:
        """Train every layer through the solver, after scaling an untrained network.

        Args:
            ts, ys, y0: as for `track`. `ys` may have a leading axis of runs.
            horizon: how far you mean to forecast. Training then ends by forecasting
                the last `horizon` of the record, for half of `polish` more steps.
            epochs: steps of Optax's Muon.
            polish: steps of L-BFGS after those.
            progress: whether to show a bar once a stage has taken two seconds.

        Returns:
            The losses of all the stages, and as `.model` the trained observer.
        """
        epochs, polish = read_count("epochs", epochs), read_count("polish", polish)
        data = self.records(ts, ys, y0=y0, horizon=horizon)
        runs = self._track_all(without_horizon(data))
        if (ok := concrete(runs.ok)) is not None and not ok.all():
            self.track(data.ts[0], data.ys[ok.argmin()], y0=y0)  # Raises, and says why.
        network = standardised(self.network, self.feedback, data, runs.ys)
        observer = eqx.tree_at(lambda observer: observer.network, self, network)
        return train_in_stages(observer, data, bool(horizon), epochs, polish, progress)

    def records(
        self,
        ts: npt.ArrayLike,
        ys: Runs,
        *,
        y0: npt.ArrayLike | None = None,
        horizon: float = 0,
    ) -> Records:
        """Measurements as data for `train`.

        Args:
            ts, ys, y0: as for `track`. `ys` may have a leading axis of runs.
            horizon: how much of the end of each run the loss scores as a forecast.

        Returns:
            A PyTree with a sample for each run.
        """
        ts, ys = read_measurements(ts, ys, self.measured, runs=True)
        span, copies = span_of(ts, self.dt), (len(ys), 1)
        start = read_start(y0, len(self.A))
        starts = None if start is None else jnp.tile(start, copies)
        horizons = jnp.full(len(ys), read_horizon(horizon, span), float)
        return Records(jnp.tile(ts, copies), ys, starts, horizons, span)

    def loss(self, batch: Records) -> Float[Array, ""]:
        """The mean square of the measured errors, each over its component's spread.

        Args:
            batch: runs from `records`.

        Returns:
            That number, or NaN if the solver fails.
        """
        if not isinstance(batch, Records):
            raise TypeError(
                "An observer trains on observer.records(ts, ys). Pass that as the "
                "data, or call observer.fit(ts, ys)."
            )
        runs, measured = self._track_all(batch), jnp.array(self.feedback.measured)
        seen = ~jnp.isnan(batch.ys)
        errors = jnp.where(seen, batch.ys - runs.ys[..., measured], 0)
        errors /= self.network.spread[None, None, measured]
        mean = jnp.sum(errors**2) / seen.sum()
        return jnp.where(runs.ok.all(), mean, jnp.nan)

    def system(
        self,
        ts: npt.ArrayLike,
        ys: TableLike,
        *,
        y0: npt.ArrayLike | None = None,
        law: Law | None = None,
        rate: npt.ArrayLike | None = None,
        leak: npt.ArrayLike | None = None,
    ) -> System:
        """The equation that `track` solves, or with a `law` that of `adapt`.

        Args:
            ts, ys, y0: as for `track`.
            law, rate, leak: as for `adapt`.

        Returns:
            A system to solve from t0 = the first of `ts`. With a law its state is the
            pair (Ŷ, X).
        """
        ts, ys = read_measurements(ts, ys, self.measured)
        adaptation = (
            None if law is None else self._equation.read_law(ys, law, rate, leak)
        )
        return self._system(ts, ys, y0, adaptation)

    def g(
        self, y: npt.ArrayLike, y_lag: npt.ArrayLike | None = None
    ) -> Float[Array, "*lead size"]:
        """The network's ĝ, without `known`.

        Args:
            y: states, with the components on the last axis.
            y_lag: with delays, a row for each of them, as in a `System`.

        Returns:
            An array of the shape of `y`.
        """
        output = jnp.vectorize(self.network.output, signature="(k)->(n)")
        return output(self.features(y, y_lag))

    def features(
        self, y: npt.ArrayLike, y_lag: npt.ArrayLike | None = None
    ) -> Float[Array, "*lead features"]:
        """The last hidden layer σ.

        Args:
            y, y_lag: as for `g`.

        Returns:
            The outputs of that layer, on the last axis.
        """
        y, size = as_real("y", y), len(self.A)
        rows = (*y.shape[:-1], len(self.delays), size)
        y_lag = (
            y[..., None, :][..., :0, :] if y_lag is None else as_real("y_lag", y_lag)
        )
        if y.shape[-1:] != (size,) or y_lag.shape != rows:
            raise ValueError(
                f"y has shape {y.shape} and y_lag {y_lag.shape}. Give all {size} "
                f"components on the last axis, and y_lag the shape {rows}."
            )
        window = jnp.concatenate([y[..., None, :], y_lag], -2)
        return jnp.vectorize(self.network.features, signature="(t,n)->(k)")(window)

    def measuring(self, measured: Components, gain: npt.ArrayLike) -> "NARXObserver":
        """A copy with the same network, for other measured components or gain.

        Args:
            measured, gain: as for a new observer.

        Returns:
            The copy.
        """
        feedback = read_feedback(gain, measured, self.names, self.A, self.order)
        return eqx.tree_at(lambda observer: observer.feedback, self, feedback)

    @property
    def measured(self) -> tuple[str, ...]:
        """The names of the measured components, in the order of their columns."""
        return tuple(self.names[index] for index in self.feedback.measured)

    @property
    def _equation(self) -> Equation:
        parts = self.A, self.order, self.feedback, self.network, self.known
        return Equation(*parts, self.delays, self.names)

    def _system(
        self,
        ts: Times,
        ys: Table,
        y0: npt.ArrayLike | None,
        law: Adaptation | None = None,
    ) -> System:
        start = read_start(y0, len(self.A))
        return self._equation.system(curve_through(ts, ys), start, law)

    def _solve(
        self, system: System, span: tuple[float, float], ts: npt.ArrayLike, throw: bool
    ) -> Solution:
        return solve(
            system, span[1], self.dt, t0=span[0], solver=self.solver, ts=ts, throw=throw
        )

    def _track_all(self, data: Records) -> Solution:
        def track(run: Records) -> Solution:
            curve = curve_through(run.ts, run.ys, run.horizon)
            system = self._equation.system(curve, run.y0)
            return self._solve(system, data.span, run.ts, throw=False)

        return jax.lax.map(track, data)

    def _try_functions(self, batch: PyTree[Array]) -> PyTree[Array]:
        """Call the user's functions, so that `train` can tell if they have changed."""
        y = self.network.centre
        return None if self.known is None else self.known(y.sum(), y)


def _listed(values: npt.ArrayLike | None) -> list[float]:
    return [] if values is None else np.ravel(values).tolist()


def _read_duration(name: str, value: float) -> float:
    duration = static_number(name, value)
    if duration <= 0:
        raise ValueError(f"{name} must be positive, not {duration:g}.")
    return duration


def _read_names(names: Sequence[str] | None, size: int) -> tuple[str, ...]:
    names = [names] if isinstance(names, str) else names
    labels = tuple(map(str, component_names(names, np.zeros(size))))
    if len(set(labels)) != size or len(labels) != size:
        raise ValueError(
            f"names is {list(labels)}, but A has {size} components. Give each a name "
            "of its own."
        )
    return labels


def _read_order(order: npt.ArrayLike, size: int) -> Vector:
    if form_of(order) is not None:
        raise TypeError(
            "order is a VariableOrder, but an observer has constant orders. Give it "
            "the plant's nominal ones."
        )
    order = as_real("order", order)
    if order.shape not in ((), (size,)):
        raise ValueError(
            f"order has shape {order.shape}, but A has {size} components. Give one "
            "order, or one for each."
        )
    (check,) = order_checks(order)
    with jax.ensure_compile_time_eval():
        return jnp.broadcast_to(guard(order, *check), (size,))
