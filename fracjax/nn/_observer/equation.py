"""The equation of an observer, with or without a law for its weights, as a `System`."""

from collections.abc import Callable
from typing import Literal, NamedTuple, TypedDict

import equinox as eqx
import jax.numpy as jnp
import numpy.typing as npt
import optax
from jaxtyping import Array, Float, PyTree

from ..._equation.curve import Curve, Reading, Table
from ..._equation.system import System
from ..._input.arrays import as_function, as_real
from ..._input.checks import Numeric, guard
from ..._input.functions import shaped_like
from ..._input.states import Time
from ..._simulate.instability import JudgedInPart
from .gain import Feedback, Square
from .network import Features, Network, Vector, Window, product

Law = Literal["fractional", "integer"]
Known = Callable[[Time, Vector], npt.ArrayLike]


class Adaptation(NamedTuple):
    """The weight law D^order X = descent E σᵀ − leak ‖E‖ X."""

    order: Float[Array, "size 1"]
    descent: Float[Array, "size measured"]
    leak: Float[Array, ""]


class Equation(eqx.Module):
    """D^order Ŷ = A Ŷ + ĝ + known + L E, from the fields of a `NARXObserver`."""

    A: Square
    order: Vector
    feedback: Feedback
    network: Network
    known: Known | None
    delays: tuple[float, ...] = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)

    def system(
        self, curve: Curve, y0: Vector | None, law: Adaptation | None = None
    ) -> System:
        """The state is the estimate, or with a `law` the pair of it and the weights."""
        if y0 is None:
            measured = jnp.array(self.feedback.measured)
            y0 = self.network.centre.at[measured].set(curve.first)
        state, order, names = y0, self.order, self.names
        field = _delayed_field if self.delays else _field
        if law is not None:
            weights = jnp.zeros_like(self.network.weight)
            state, order = (y0, weights), (order, law.order)
            rows, columns = map(range, weights.shape)
            names = (*names, *(f"X[{i}, {j}]" for i in rows for j in columns))
            field = JudgedInPart(as_function(field), len(y0))
        args = _Args(observer=self, measurements=curve, law=law)
        return System(field, state, order, args, self.delays or None, names=names)

    def read_law(
        self,
        ys: Table,
        law: Law,
        rate: npt.ArrayLike | None,
        leak: npt.ArrayLike | None,
    ) -> Adaptation:
        """The law, with defaults that follow the units of time and of the samples."""
        if law not in ("fractional", "integer"):
            raise ValueError(f"law must be 'fractional' or 'integer', but is {law!r}.")
        closed_loop = self.feedback.closed_loop(self.A)
        # A constant error in ĝ settles into this much error in the measured components.
        response = -self.feedback.selection @ jnp.linalg.inv(closed_loop)
        slowest = jnp.linalg.norm(closed_loop, -2)
        if rate is None:
            rate = 0.1 * slowest / jnp.linalg.norm(response, 2) ** 2
        if leak is None:
            largest = jnp.nanmax(abs(ys))
            leak = 1e-3 * slowest / jnp.where(largest > 0, largest, 1)
        descent = _read_constant("rate", rate) * response.T
        order = jnp.minimum(self.order, 1)[:, None]
        order = order if law == "fractional" else jnp.ones_like(order)
        return Adaptation(order, descent, _read_constant("leak", leak))

    def field(
        self, t: Time, window: Window, curve: Curve
    ) -> tuple[Vector, Reading, Features]:
        """The right side, with its E and σ. E is zero outside the measured times."""
        y = window[0]
        error = curve(t) - product(jnp.asarray(self.feedback.selection), y)
        error = jnp.where(curve.covers(t), error, 0)
        features = self.network.features(window)
        slope = product(self.A, y) + self.network.output(features)
        slope += product(self.feedback.gain, error)
        if self.known is not None:
            slope += shaped_like("The output of known", y, self.known(t, y))
        return slope, error, features


class _Args(TypedDict):
    observer: Equation
    measurements: Curve
    law: Adaptation | None


def _field(t: Time, state: PyTree[Array], args: _Args) -> PyTree[Array]:
    return _delayed_field(t, state, None, args)


def _delayed_field(
    t: Time, state: PyTree[Array], lagged: PyTree[Array], args: _Args
) -> PyTree[Array]:
    equation, curve, law = args["observer"], args["measurements"], args["law"]
    if law is None:
        return equation.field(t, _window(state, lagged), curve)[0]
    y, weights = state
    slope, error, features = equation.field(t, _window(y, lagged and lagged[0]), curve)
    learning = product(law.descent, error)[:, None] * features[None]
    forgetting = law.leak * optax.safe_norm(error, 0.0) * weights
    return slope + product(weights, features), learning - forgetting


def _window(y: Vector, y_lag: Float[Array, "delays size"] | None) -> Window:
    return y[None] if y_lag is None else jnp.concatenate([y[None], y_lag])


def _read_constant(name: str, value: object) -> Float[Array, ""]:
    number = as_real(name, value)
    if number.shape:
        raise ValueError(f"{name} has shape {number.shape}. Give one number.")
    return guard(number, _is_constant, _bad_constant, number)


def _is_constant(value: Numeric) -> Numeric:
    return (value >= 0) & (value < jnp.inf)


def _bad_constant(value: float) -> Exception:
    return ValueError(f"rate and leak must be finite and not negative, not {value}.")
