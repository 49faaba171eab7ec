"""The compiled part of `solve`, which a user's `vmap` turns into a `Batch`."""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
from jax import lax
from jaxtyping import Array

from .._equation.system import System
from .._input.checks import Check, check_all, guard_all
from .._input.states import unflatten
from .._jax.batching import in_chunks, runs_side_by_side, widest_chunk, with_batch_rule
from .._jax.programs import compiled
from .._jax.tracers import is_transformed
from .._memory.grid import Grid
from .._solvers.base import AbstractSolver
from .._solvers.collocation import Span
from .problem import Batch, Problem
from .saving import Saving
from .simulate import simulate
from .solution import Solution
from .stepper import Carry


class Request(NamedTuple):
    """A run from t0, or from the carry `start` of an earlier one."""

    system: System
    span: Grid | Span
    solver: AbstractSolver
    saving: Saving
    start: Carry | None = None
    resumable: bool = False


class Answer(NamedTuple):
    """A solution without its checkpoint, and the carry for one if that is wanted."""

    solution: Solution
    carry: Carry | None


def carry_out(request: Request, checks: list[Check]) -> Answer:
    """Run the request if it passes the checks, under any transformation."""
    if check_all(checks) and not is_transformed():
        # A system is checked when it is made. One that was altered later fails its run.
        return _alone(request)
    y0 = guard_all(request.system.y0, checks + request.system.value_checks())
    request = eqx.tree_at(lambda r: r.system.y0, request, y0)
    # A checkpoint must have the layout of one run, and adaptive runs share no steps.
    if request.resumable or isinstance(request.span, Span):
        return _alone(request)
    return with_batch_rule(_alone, _many, request)


@compiled
def _alone(request: Request) -> Answer:
    return _answer(request, Problem(request.system))


@compiled
def _many(varying: Request, shared: Request) -> Answer:
    """The runs of a `vmap`: as a `Batch` if that pays, and else one after another.

    Args:
        varying: the request's arrays that are mapped, with the members on axis 0.
        shared: the rest of it. Each has None in the places of the other's.
    """

    def alone(member: Request) -> Answer:
        return _alone(eqx.combine(member, shared))

    def side_by_side(chunk: Request) -> Answer:
        return _without_times(_answer(first, Batch(first.system, chunk.system)))

    members = len(jax.tree.leaves(varying)[0])
    if not members or jax.tree.leaves(varying.saving):
        return jax.vmap(alone)(varying)
    first = eqx.combine(jax.tree.map(lambda x: x[0], varying), shared)
    most = widest_chunk(first.system.size)
    if runs_side_by_side(min(members, most)):
        found = in_chunks(side_by_side, varying, most)
    else:
        found = lax.map(lambda member: _without_times(alone(member)), varying)
    return _with_times(found, first.saving.times(first.span))


def _answer(request: Request, problem: Problem) -> Answer:
    system, span, solver, saving, start, resumable = request
    ys, code, time, carry = simulate(problem, span, solver, saving, start=start)
    ts, ys = saving.times(span), unflatten(system.y0, ys)
    return Answer(
        Solution(ts, ys, code, time, None, system.names), carry if resumable else None
    )


def _with_times(answer: Answer, ts: Array | None) -> Answer:
    return answer._replace(solution=dataclasses.replace(answer.solution, ts=ts))


def _without_times(answer: Answer) -> Answer:
    """The members share them, so they are not worth a copy for each."""
    return _with_times(answer, None)
