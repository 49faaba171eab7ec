"""The one way to run a system, for solves, sweeps, exponents, fits and networks."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from .._memory.grid import Grid
from .._output.results import RESULTS
from .._solvers.base import AbstractFixedStepSolver, AbstractSolver
from .._solvers.collocation import Collocation, Span
from .accumulator import Measure, for_one_run
from .adaptive import integrate_adaptively
from .health import verdict
from .loop import integrate
from .problem import Batch, Problem
from .saving import AtTimes
from .stepper import Carry


class Run[Values](NamedTuple):
    """What `simulate` returns. In a batch, the members are on the leading axis.

    Attributes:
        values: what the measure kept.
        code: how the run ended, as a number of `RESULTS`.
        failure_time: when it failed, or infinity.
        carry: what a fixed-step run can go on from, with any members on the last axis.
    """

    values: Values
    code: Int[Array, "*members"]
    failure_time: Float[Array, "*members"]
    carry: Carry | None


def simulate[Values](
    problem: Problem,
    span: Grid | Span,
    solver: AbstractSolver,
    measure: Measure[Values],
    *,
    start: Carry | None = None,
    report: Callable[[float], None] | None = None,
) -> Run[Values]:
    """Run one system or a batch, keep what `measure` asks for, and judge the run.

    It is a pure function of arrays, for use inside a compiled program. The caller has
    checked the request, and decides what to do about a failure.

    Args:
        problem: a `Problem`, or a `Batch` of them.
        span: the grid of a fixed-step solver, or the span of an adaptive one.
        solver: the method.
        measure: what to keep. An adaptive run keeps only the states `AtTimes`.
        start: the carry of an earlier run to go on from, in place of t0.
        report: called as the run goes on, with each share of it that is begun.
    """
    if isinstance(solver, Collocation):
        assert isinstance(span, Span)
        assert isinstance(measure, AtTimes)
        each = functools.partial(
            integrate_adaptively, solver=solver, span=span, ts=measure.ts
        )
        values, code, time = problem.in_turn(each)
        carry, begin = None, span.t0
    else:
        assert isinstance(span, Grid)
        assert isinstance(solver, AbstractFixedStepSolver)
        accumulator = measure.accumulator(problem, span)
        if not isinstance(problem, Batch):
            accumulator = for_one_run(accumulator)
        values, carry = integrate(problem, span, solver, accumulator, start, report)
        (code, time), begin = verdict(carry.health, span), span.origin
    # Each value of a member may be allowed, and the combination make no equation.
    valid = problem.is_valid()
    code = jnp.where(valid, code, RESULTS.bad_order.value)
    return Run(cast(Values, values), code, jnp.where(valid, time, begin), carry)
