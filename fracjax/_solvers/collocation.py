"""Adaptive collocation at Radau's points, as a diffrax solver."""

from collections.abc import Callable
from typing import ClassVar, NamedTuple

import diffrax
import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PyTree

from .._calculus.polynomials import horner
from .._input.arrays import as_real
from .._input.checks import static_number
from .._input.states import Time, Vector
from .._jax.tracers import concrete
from .._memory.legendre import STAGES
from .._output.results import RESULTS
from .base import AbstractSolver
from .collocation_step import TO_POWERS, Attempt, CollocationState, Setting, combine


class _Limits(NamedTuple):
    """What a precision allows. Few sizes of memory mean few compilations."""

    default: float
    least: float
    kernels: tuple[float, ...]
    steps: tuple[float, ...]


_LIMITS = {
    "float32": _Limits(1e-5, 1e-6, (1e-7,), (1e-13, 1e-22)),
    "float64": _Limits(1e-8, 1e-13, (1e-8, 1e-11, 1e-14), (1e-20, 1e-30, 1e-60)),
}


class Span(NamedTuple):
    """What an adaptive run covers, and how finely. It is the counterpart of a `Grid`.

    Attributes:
        kernel: the accuracy of the modes. It is static.
        shortest: the least step, as a share of the span. It is static.
    """

    t0: Time
    t1: Time
    rtol: Float[Array, ""]
    kernel: float
    shortest: float

    @property
    def length(self) -> Time:
        return self.t1 - self.t0


class _Polynomial(diffrax.AbstractLocalInterpolation):
    t0: PyTree
    t1: PyTree
    start: Vector
    powers: Float[Array, "points size"]

    def evaluate(self, t0: PyTree, t1: PyTree = None, left: bool = True) -> Vector:
        if t1 is not None:
            return self.evaluate(t1) - self.evaluate(t0)
        length = jnp.where(self.t1 > self.t0, self.t1 - self.t0, 1)
        rise = horner(self.powers, 2 * jnp.minimum((t0 - self.t0) / length, 1.5) - 1)
        return self.start + jnp.where(t0 > self.t0, rise, 0)


def _optional(name: str) -> Callable[[ArrayLike | None], np.float64 | None]:
    """A converter to NumPy numbers, for which a new value does not compile again."""
    return lambda x: None if x is None else np.float64(static_number(name, x))


def _times(ts: PyTree[ArrayLike]) -> Float[Array, "*jumps"] | None:
    return None if ts is None else as_real("jump_ts", ts)


class Collocation(AbstractSolver, diffrax.AbstractAdaptiveSolver):
    """Implicit collocation at 8 Radau points, with steps chosen to meet a tolerance.

    On each step f is the polynomial through its values Fⱼ at the points, so that

        Yᵢ = y₀ + (the past, from the modes) + h^α Σⱼ (I^α ℓⱼ)(cᵢ) Fⱼ,    Fⱼ = f(tⱼ, Yⱼ)

    with ℓⱼ the Lagrange basis. At order 1 this is the Radau IIA method of order 15. The
    error is controlled over the whole step, so saved times may lie anywhere.

    Args:
        rtol: the relative tolerance: by default 1e-8, or 1e-5 in float32.
        atol: the absolute tolerance: by default rtol / 100, scaled to the size of `y0`
            and of the field there.
        jump_ts: times at which f or its slope jumps. Those of a `Signal` in `args`, and
            those where f compares, rounds or clips t, are found without this.
        dtmax: the longest step, by default a 32nd of the span. A smooth pulse that is
            shorter than a fifth of it can go unseen.
        max_steps: the limit on steps, rejected ones included.
        adjoint: a diffrax adjoint. The default serves forward and reverse mode.
        progress_meter: a diffrax progress meter.

    Example:
        D^½ y = −y from 1 has y(1) = e · erfc(1) = 0.4276.

        ```pycon
        >>> decay = fj.System(lambda t, y, args: -y, y0=1.0, order=0.5)
        >>> solution = fj.solve(decay, t1=1, solver=fj.Collocation())
        >>> round(float(solution.ys[-1]), 4)
        0.4276

        ```
    """

    rtol: float | None = eqx.field(default=None, converter=_optional("rtol"))
    atol: float | None = eqx.field(default=None, converter=_optional("atol"))
    jump_ts: Float[Array, "*jumps"] | None = eqx.field(default=None, converter=_times)
    dtmax: float | None = eqx.field(default=None, converter=_optional("dtmax"))
    max_steps: int = eqx.field(
        default=100_000, converter=lambda n: int(static_number("max_steps", n))
    )
    adjoint: diffrax.AbstractAdjoint | None = None
    progress_meter: diffrax.AbstractProgressMeter = diffrax.NoProgressMeter()

    term_structure: ClassVar = diffrax.ODETerm
    interpolation_cls: ClassVar = _Polynomial

    def span(self, t0: float, t1: float, ts: Float[Array, " saved"]) -> Span:
        """Check the settings, and size the memory for them and for early `ts`."""
        real = jnp.result_type(float)
        limits = _LIMITS[real.name]
        rtol = limits.default if self.rtol is None else float(self.rtol)
        self._check(rtol, limits.least, real.name)
        kernel = _first_below(limits.kernels, 0.0101 * (rtol or self.atol or 0))
        shortest, seen = limits.steps[1], concrete(ts)
        if seen is not None:
            first = np.min(seen - t0, initial=t1 - t0, where=seen > t0) / (t1 - t0)
            shortest = _first_below(limits.steps, float(first) * kernel / 100)
        return Span(real.type(t0), real.type(t1), real.type(rtol), kernel, shortest)

    def _check(self, rtol: float, least: float, precision: str) -> None:
        atol = rtol if self.atol is None else self.atol
        if min(rtol, atol) < 0:
            raise ValueError(
                f"A tolerance is {min(rtol, atol):g}. Give rtol and atol above zero."
            )
        if max(rtol, atol) < least:
            wider = ', or call jax.config.update("jax_enable_x64", True)'
            raise ValueError(
                f"A tolerance of {max(rtol, atol):g} is below the precision of "
                f"{precision}. Give an rtol of at least {least:g}"
                f"{wider if precision == 'float32' else ''}."
            )
        for name, value in (("dtmax", self.dtmax), ("max_steps", self.max_steps)):
            if value is not None and value <= 0:
                raise ValueError(f"{name} is {value:g}. Give a number above zero.")

    def working_states(self, size: int) -> int:
        return (STAGES + 1) * size

    def order(self, terms: diffrax.AbstractTerm) -> int:
        return STAGES

    def func(
        self, terms: diffrax.AbstractTerm, t0: PyTree, y0: Vector, args: Setting
    ) -> Vector:
        return terms.vf(t0, y0, args)

    def init(
        self,
        terms: diffrax.AbstractTerm,
        t0: PyTree,
        t1: PyTree,
        y0: Vector,
        args: Setting,
    ) -> CollocationState:
        begin = args.clock(t0, t1 - t0)[0]
        code = jnp.where(args.outside(begin, y0), RESULTS.left_region.value, 0)
        past, peak = args.memory.start(len(y0)), abs(lax.stop_gradient(y0))
        return CollocationState(
            past, jnp.zeros_like(y0), peak, code, lax.stop_gradient(begin)
        )

    def step(
        self,
        terms: diffrax.AbstractTerm,
        t0: PyTree,
        t1: PyTree,
        y0: Vector,
        args: Setting,
        solver_state: CollocationState,
        made_jump: ArrayLike,
    ) -> tuple[Vector, Vector, dict[str, Array], CollocationState, diffrax.RESULTS]:
        step = Attempt(
            lambda t, y: terms.vf(t, y, args), t0, t1, y0, args, solver_state
        )
        f, ys, error = step.solve()
        error, stuck = step.judge(error, f, ys)
        dense = {"start": y0, "powers": combine(TO_POWERS, ys - y0[None])}
        result = diffrax.RESULTS.where(
            stuck, diffrax.RESULTS.dt_min_reached, diffrax.RESULTS.successful
        )
        end = jnp.where(jnp.isfinite(ys[-1]), ys[-1], y0)
        return end, error, dense, step.next_state(f, ys, stuck), result


def _first_below(choices: tuple[float, ...], bound: float) -> float:
    return next((choice for choice in choices if choice < bound), choices[-1])
