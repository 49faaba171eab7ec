"""A sampled input, as a function of time."""

from typing import Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float, Inexact, PyTree

from .._input.arrays import as_inexact, as_real
from .._input.checks import guard, is_finite
from .._input.states import leading
from .._jax.tracers import concrete


class Signal(eqx.Module):
    """Samples joined into a function of time, `signal(t)`, for use inside a field.

    Before the first sample and after the last it keeps their values. Put it in `args`:
    then it can be replaced and differentiated, and `Collocation` steps to its samples.

    Args:
        ts: the times of the samples, at any spacing. A repeated time makes a jump.
        values: the samples, with time as the leading axis.
        method: `"linear"` joins samples by lines; `"hold"` keeps each until the next.

    Example:
        ```pycon
        >>> ramp = fj.Signal([0, 2], [0, 10])
        >>> ramp([-1, 0.5, 3]).tolist()
        [0.0, 2.5, 10.0]
        >>> fj.Signal([0, 2], [0, 10], method="hold")([0.5, 2]).tolist()
        [0.0, 10.0]

        ```
    """

    ts: Float[Array, " samples"]
    values: Inexact[Array, "samples *value"]
    method: Literal["linear", "hold"] = eqx.field(static=True)

    def __init__(
        self,
        ts: npt.ArrayLike,
        values: npt.ArrayLike,
        method: Literal["linear", "hold"] = "linear",
    ):
        ts, values = as_real("ts", ts), as_inexact("values", values)
        if method not in ("linear", "hold"):
            raise ValueError(f"method must be 'linear' or 'hold', but is {method!r}.")
        if ts.ndim != 1 or ts.size == 0 or values.shape[:1] != ts.shape:
            raise ValueError(
                f"ts has shape {ts.shape} and values has shape {values.shape}. Give a "
                "flat sequence of times, and one row of values for each."
            )
        for array in (ts, values):
            values = guard(values, is_finite, _gap, array)
        with jax.ensure_compile_time_eval():
            seen = concrete(ts)
            rank = jnp.argsort(ts) if seen is None else np.argsort(seen, kind="stable")
            self.ts, self.values, self.method = ts[rank], values[rank], method

    def __call__(self, t: npt.ArrayLike) -> Inexact[Array, "..."]:
        """The value at `t`.

        Args:
            t: one time, or an array of times.

        Returns:
            An array with the axes of `t`, and then those of one sample.
        """
        ts, values, t = jnp.asarray(self.ts), jnp.asarray(self.values), as_real("t", t)
        reached = jnp.searchsorted(ts, t, side="right")
        before, after = jnp.maximum(reached - 1, 0), jnp.minimum(reached, len(ts) - 1)
        if self.method == "hold":
            return values[before]
        span = jnp.where(before < after, ts[after] - ts[before], 1)
        share = leading((t - ts[before]) / span, t.ndim + values.ndim - 1)
        return values[before] + share * (values[after] - values[before])


def held(
    ts: Float[Array, " samples"], values: Inexact[Array, "samples *value"]
) -> Signal:
    """A signal that holds each sample, from arrays known to be finite and in order.

    In compiled code, `Signal` would sort them again and call the host to check them.
    """
    return eqx.tree_at(
        lambda s: (s.ts, s.values), Signal([0], [0], "hold"), (ts, values)
    )


def signals_in(tree: PyTree) -> list[Signal]:
    """The signals among a system's fields."""
    parts = jax.tree.leaves(tree, is_leaf=lambda part: isinstance(part, Signal))
    return [part for part in parts if isinstance(part, Signal)]


def _gap(x: float) -> Exception:
    return ValueError(
        f"The times or values of a Signal hold {x}. Leave those samples out: the "
        "others are joined across the gap."
    )
