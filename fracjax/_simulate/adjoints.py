"""Handing an adaptive run to diffrax, for its value or for its derivatives."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int
from numpy.random import RandomState

from .._input.states import Vector
from .._jax.transposition import Programs, in_both_modes
from .._output.results import RESULTS
from .._solvers.collocation import Collocation
from .._solvers.collocation_step import Setting

Outcome = tuple[Float[Array, "saved size"], tuple[Int[Array, ""], Float[Array, ""]]]


class ScaledRun(NamedTuple):
    """A problem in real unknowns, and a time that goes from 0 to 1.

    `jumps` is a function, so that a Hessian has a column for each parameter that moves
    them, and not for each of thousands of times.
    """

    field: Callable[[Array, Vector], Vector]
    solver: Collocation
    setting: Setting
    jumps: Callable[[], Float[Array, " jumps"]]
    dtmax: Float[Array, ""]


def differentiably(run: ScaledRun) -> Outcome:
    """The saved states, how the run ended, and when it failed."""
    if run.solver.adjoint is not None:
        return _integrate(run, run.solver.adjoint)
    return in_both_modes(run, programs=_PROGRAMS)


def _diffeqsolve(run: ScaledRun, adjoint: diffrax.AbstractAdjoint) -> diffrax.Solution:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, _: run.field(jnp.asarray(t), y)),
        run.solver,
        jnp.zeros(()),
        jnp.ones(()),
        jnp.sqrt(run.setting.shortest),
        run.setting.y0,
        run.setting,
        saveat=diffrax.SaveAt(ts=run.setting.saved, solver_state=True),
        stepsize_controller=_controller(run),
        adjoint=adjoint,
        max_steps=run.solver.max_steps,
        throw=False,
        progress_meter=run.solver.progress_meter,
    )


def _integrate(run: ScaledRun, adjoint: diffrax.AbstractAdjoint) -> Outcome:
    solution = _diffeqsolve(run, adjoint)
    ys, end = jnp.asarray(solution.ys), solution.solver_state
    assert end is not None
    ran_out = (end.code == 0) & (solution.result != diffrax.RESULTS.successful)
    code = jnp.where(ran_out, RESULTS.max_steps_reached.value, end.code)
    time = jnp.where(code > 0, end.time, jnp.inf)
    return jnp.where(jnp.isinf(ys), jnp.nan, ys), (code, time)


def _integrate_for_derivatives(
    run: ScaledRun, adjoint: diffrax.AbstractAdjoint
) -> Outcome:
    """`_integrate`, at no less than about the pace that a disturbed run needs.

    A state at rest takes long steps, which its derivatives cannot. So a pilot run has
    its start moved, and every constant of the field that is zero, as a forcing may be.
    """
    random = RandomState(0)

    def disturbed(x: Array, size: Array) -> Array:
        return x + 1e-3 * size * jnp.asarray(random.uniform(0.5, 1, x.shape), x.dtype)

    arrays, rest = eqx.partition(run, eqx.is_inexact_array)
    arrays = lax.stop_gradient(arrays)
    y0, setting = arrays.setting.y0, arrays.setting
    size = abs(y0) + jnp.where(y0.any(), abs(y0).max(), 1)
    arrays = arrays._replace(
        field=jax.tree.map(lambda x: disturbed(x, x == 0), arrays.field),
        setting=setting._replace(y0=disturbed(y0, size)),
    )
    pilot = _diffeqsolve(eqx.combine(arrays, rest), diffrax.ForwardMode())
    dtmax = jnp.minimum(run.dtmax, 1.5 / pilot.stats["num_accepted_steps"])
    # The added steps must not exhaust a limit that the solution itself keeps to.
    solver = eqx.tree_at(lambda s: s.max_steps, run.solver, 2 * run.solver.max_steps)
    return _integrate(run._replace(dtmax=dtmax, solver=solver), adjoint)


_PROGRAMS = Programs(
    plain=functools.partial(_integrate, adjoint=diffrax.ForwardMode()),
    forward=functools.partial(
        _integrate_for_derivatives, adjoint=diffrax.ForwardMode()
    ),
    reverse=functools.partial(
        _integrate_for_derivatives, adjoint=diffrax.RecursiveCheckpointAdjoint()
    ),
)


def _controller(run: ScaledRun) -> diffrax.AbstractAdaptiveStepSizeController:
    controller = diffrax.PIDController(
        rtol=run.setting.rtol,
        atol=run.setting.atol,
        norm=lambda errors: abs(errors).max(),
        dtmax=lax.stop_gradient(run.dtmax),
        # Slow growth keeps the derivatives accurate where the state itself is at rest.
        factormax=4,
        safety=0.8,
    )
    if len(jumps := run.jumps()) == 0:
        return controller
    return diffrax.ClipStepSizeController(controller, step_ts=jumps)
