"""Jumps of the state."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, Float, PyTree

from .._input.arrays import as_function, as_real
from .._input.checks import Check, Numeric, is_finite
from .._input.functions import Function, check_signature, shaped_like
from .._input.states import Time
from .._jax.tracers import concrete


class Reset(eqx.Module):
    """A jump of the state, at a threshold or at given times, that keeps the memory.

        y(t) = y0 + (the jumps up to t) + I^order f

    Args:
        jump: `jump(t, y, args)`, the state just after the jump.
        when: `when(t, y, args)`, a number that sets off the jump as it rises through
            zero. An array is broadcast against the state, and each entry resets its
            own components.
        at: the times of the jumps, in place of `when`.

    Example:
        A tank that fills at rate 1 is emptied whenever it reaches 1.

        ```pycon
        >>> empty = fj.Reset(lambda t, y, args: 0 * y, when=lambda t, y, args: y - 1)
        >>> tank = fj.System(lambda t, y, args: 1.0, y0=0.0, order=1.0, reset=empty)
        >>> round(float(fj.solve(tank, t1=2.5, dt=0.03).ys[-1]), 4)
        0.5

        ```
    """

    jump: Function
    when: Function | None
    at: Float[Array, "*times"] | None

    def __init__(
        self,
        jump: Function,
        *,
        when: Function | None = None,
        at: npt.ArrayLike | None = None,
    ):
        if (when is None) == (at is None):
            raise ValueError(
                "A Reset needs one of when= (a threshold) and at= (times). For both, "
                "give the system a list of two Resets."
            )
        check_signature("jump", jump, "t, y, args")
        if when is not None:
            check_signature("when", when, "t, y, args")
        self.jump, self.when = as_function(jump), as_function(when)
        self.at = None if at is None else as_real("at", at)

    def landing(self, t: Time, y: PyTree[Array], args: PyTree) -> PyTree[Array]:
        """The state after a jump from `y`."""
        return shaped_like("The output of jump", y, self.jump(t, y, args))

    def levels(self, t: Time, y: PyTree[Array], args: PyTree) -> PyTree[Array]:
        """The value of `when` for each component."""
        assert self.when is not None
        value = self.when(t, y, args)
        if any(jnp.result_type(x) == jnp.bool for x in jax.tree.leaves(value)):
            raise TypeError(
                "when must return a number that rises through zero, so that the moment "
                "can be found within a step. In place of y > 1, return y - 1."
            )
        level = as_real("The output of when", value)
        return jax.tree.map(lambda part: _spread(level, part.shape), y)


Resets = Reset | list[Reset] | None


def read_resets(reset: PyTree[Reset]) -> Resets:
    """One reset, or a list of several."""
    several = isinstance(reset, list | tuple)
    if reset is not None and not all(
        isinstance(part, Reset) for part in (reset if several else [reset])
    ):
        raise TypeError(
            f"reset must be a Reset or a list of them, but is {reset!r}. Write "
            "Reset(jump, when=...) for a threshold, or Reset(jump, at=...) for times."
        )
    listed = [] if reset is None else resets_of(reset)
    fresh = [Reset(part.jump, when=part.when, at=part.at) for part in listed]
    return (fresh if several else fresh[0]) if fresh else None


def resets_of(reset: Resets) -> list[Reset]:
    """The resets of a system, however many."""
    return jax.tree.leaves(reset, is_leaf=lambda part: isinstance(part, Reset))


def scheduled_times(reset: Resets) -> list[Float[Array, "*times"]]:
    """The times of each reset that has them."""
    return [part.at for part in resets_of(reset) if part.at is not None]


def reset_checks(reset: Resets, dt: float) -> list[Check]:
    """The conditions on the times of jumps, for a run with this step."""
    checks: list[Check] = []
    for times in scheduled_times(reset):
        seen = concrete(times)
        times, arrays = (times, jnp) if seen is None else (seen, np)
        gaps = arrays.diff(arrays.sort(times.ravel()))
        checks += [(is_finite, _bad_time, times), (_apart, _too_close, gaps, dt)]
    return checks


def _spread(level: Array, shape: tuple[int, ...]) -> Array:
    try:
        return jnp.broadcast_to(level, shape)
    except ValueError:
        raise ValueError(
            f"when returns shape {level.shape}, which does not broadcast to the "
            f"state's shape {shape}. Return one number, or one for each component."
        ) from None


def _bad_time(time: float) -> Exception:
    return ValueError(f"The times of a Reset hold {time}. Give finite times.")


def _apart(gap: Numeric, dt: Numeric) -> Numeric:
    return gap > 0.999 * dt


def _too_close(gap: float, dt: float) -> Exception:
    return ValueError(
        f"Two times of a Reset are {gap:g} apart, less than dt = {dt:g}. Use a smaller "
        "dt, or merge the two jumps."
    )
