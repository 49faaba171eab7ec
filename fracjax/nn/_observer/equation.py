"""An observer and its measurements, as a `System`."""

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from ..._equation.system import System
from ..._input.arrays import as_function, as_real
from ..._input.checks import guard
from ..._input.functions import shaped_like
from ..._simulate.instability import JudgedInPart
from .curve import Curve, Table
from .network import Vector, Window, times

if TYPE_CHECKING:
    from .model import NARXObserver

Law = Literal["fractional", "integer"]
Weights = Float[Array, "size features"]
Args = dict[str, Any]


class Adaptation(NamedTuple):
    """The weight law D^order X = descent E σᵀ − leak ‖E‖ X."""

    order: Float[Array, "size 1"]
    descent: Float[Array, "size measured"]
    leak: Float[Array, ""]


def read_law(
    observer: "NARXObserver", ys: Table, law: Law, rate: Any, leak: Any
) -> Adaptation:
    """The law, with defaults that follow the units of time and of the samples `ys`."""
    if law not in ("fractional", "integer"):
        raise ValueError(f"law must be 'fractional' or 'integer', but is {law!r}.")
    closed_loop = observer.feedback.closed_loop(observer.A)
    # A constant error in ĝ settles into this much error in the measured components.
    response = -observer.feedback.selection @ jnp.linalg.inv(closed_loop)
    slowest = jnp.linalg.norm(closed_loop, -2)
    if rate is None:
        rate = 0.1 * slowest / jnp.linalg.norm(response, 2) ** 2
    if leak is None:
        largest = jnp.nanmax(abs(ys))
        leak = 1e-3 * slowest / jnp.where(largest > 0, largest, 1)
    rate, leak = _read_constant("rate", rate), _read_constant("leak", leak)
    order = jnp.minimum(observer.order, 1)[:, None]
    order = order if law == "fractional" else jnp.ones_like(order)
    return Adaptation(order, rate * response.T, leak)


def observer_system(
    observer: "NARXObserver", curve: Curve, y0: Vector | None, law: Adaptation | None
) -> System:
    """The state is the estimate, or with a `law` the pair of it and the weights X."""
    if y0 is None:
        measured = jnp.array(observer.feedback.measured)
        y0 = observer.network.centre.at[measured].set(curve.values[0])
    state, order, names = y0, observer.order, observer.names
    field = _delayed_field if observer.delays else _field
    if law is not None:
        weights = jnp.zeros_like(observer.network.weight)
        state, order = (y0, weights), (order, law.order)
        rows, columns = map(range, weights.shape)
        names = (*names, *(f"X[{i}, {j}]" for i in rows for j in columns))
        field = JudgedInPart(as_function(field), len(y0))
    args = {"observer": observer, "measurements": curve, "law": law}
    return System(field, state, order, args, observer.delays or None, names=names)


def _window(y: Vector, y_lag: Float[Array, "delays size"] | None) -> Window:
    return y[None] if y_lag is None else jnp.concatenate([y[None], y_lag])


def _field(t: Float[Array, ""], state: Any, args: Args) -> Any:
    return _delayed_field(t, state, None, args)


def _delayed_field(t: Float[Array, ""], state: Any, lagged: Any, args: Args) -> Any:
    law = args["law"]
    if law is None:
        return _estimate_field(t, _window(state, lagged), args)[0]
    y, weights = state
    slope, error, features = _estimate_field(t, _window(y, lagged and lagged[0]), args)
    learning = times(law.descent, error)[:, None] * features[None]
    forgetting = law.leak * optax.safe_norm(error, 0.0) * weights
    return slope + times(weights, features), learning - forgetting


def _estimate_field(
    t: Float[Array, ""], window: Window, args: Args
) -> tuple[Vector, Float[Array, " measured"], Float[Array, " features"]]:
    """A Ŷ + ĝ + L E, with its E and σ. E is zero outside the measured times."""
    observer, curve, y = args["observer"], args["measurements"], window[0]
    error = curve(t) - times(observer.feedback.selection, y)
    error = jnp.where((curve.start <= t) & (t <= curve.end), error, 0)
    features = observer.network.features(window)
    slope = times(observer.A, y) + observer.network.output(features)
    slope += times(observer.feedback.gain, error)
    if observer.known is not None:
        slope += shaped_like("The output of known", y, observer.known(t, y))
    return slope, error, features


def _read_constant(name: str, value: Any) -> Float[Array, ""]:
    value = as_real(name, value)
    if value.shape:
        raise ValueError(f"{name} has shape {value.shape}. Give one number.")
    return guard(value, _is_constant, _bad_constant, value)


def _is_constant(value: Any) -> Any:
    return (value >= 0) & (value < jnp.inf)


def _bad_constant(value: float) -> Exception:
    return ValueError(f"rate and leak must be finite and not negative, not {value}.")
