"""One block of fixed steps: the solver joined to the memory, delays and resets."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Inexact, Int, PyTree

from .._equation.delays import varies
from .._equation.orders import form_of
from .._input.states import Lagged, Node, State
from .._jax.hoisting import Forcing, Hoisted, hoist
from .._memory.base import AbstractMemory
from .._memory.blocks import BLOCK
from .._memory.delay import AbstractDelayLine, ConstantDelayLine, VaryingDelayLine
from .._memory.grid import Grid
from .._memory.modes import ConstantOrderMemory
from .._memory.varying import DerivativeMemory, IntegralMemory
from .._solvers.base import AbstractFixedStepSolver, Step, StepEquation
from .crossings import Visit
from .health import Health, initial_health, watch
from .problem import Problem


class Carry(NamedTuple):
    """All that a run needs in order to go on.

    Attributes:
        y: the state.
        f: the sample of the field that the memory takes next.
        base: y0 and the jumps so far.
        memory: the past of the field.
        recent: the states of the delay line, or None without one.
        solver_state: what the solver carries from step to step.
        triggers: what the resets watch, during a run.
        health: the evidence on whether the run has gone wrong.
    """

    y: State
    f: State
    base: State
    memory: PyTree[Array]
    recent: PyTree[Array]
    solver_state: PyTree[Array]
    triggers: PyTree[Array]
    health: Health


class Stepper:
    """Takes a `Carry` through one block at a time.

    If `watched`, it also reports each step's `Visit`.
    """

    def __init__(
        self,
        problem: Problem,
        solver: AbstractFixedStepSolver,
        grid: Grid,
        padding: int,
        watched: bool = False,
    ):
        self.watched = watched
        self.problem, self.solver, self.grid = problem, solver, grid
        self.padded, self.jumps = padding > 0, problem.system.reset is not None
        self.order = problem.order_at(grid.origin)
        self.memory = _memory(problem, solver, grid, self.order)
        self.line = _delay_line(problem, grid, min(padding, 2 * BLOCK))
        # Traced once however often it is called, and recomputed in reverse mode.
        self.field = jax.checkpoint(problem.field, prevent_cse=False)
        self.hoisted = self._hoisted()

    def _hoisted(self) -> Hoisted | None:
        """The field with its reading of a `Signal` taken out, if it reads one."""
        problem, t = self.problem, self.grid.time(jnp.zeros((), jnp.int32))
        if not problem.signals():
            return None
        lagged = self.line and self.line.initial(problem.y0).astype(problem.y0.dtype)
        parts = hoist(problem.field, t, problem.y0, lagged)
        return parts and parts._replace(
            field=jax.checkpoint(parts.field, prevent_cse=False)
        )

    def forcing(self, start: Node, blocks: int) -> Forcing | None:
        """The hoisted part of the field, if any, for `blocks` from node `start`."""
        if self.hoisted is None:
            return None
        nodes = start + 1 + jnp.arange(blocks * BLOCK, dtype=start.dtype)
        times = self.grid.time(nodes).reshape(blocks, BLOCK)
        return jax.vmap(jax.vmap(self.hoisted.forcing))(times)

    def initial(self) -> Carry:
        """The carry at t0, after any jump that is due there."""
        problem, grid, zero = self.problem, self.grid, jnp.zeros((), jnp.int32)
        y, lagged, recent = problem.y0, None, None
        if self.jumps:
            y = problem.jump(grid, zero, problem.triggers(grid, y, True), y, y).y
        if self.line is not None:
            lagged = self.line.initial(y).astype(y.dtype)
            recent = jnp.broadcast_to(problem.y0, (grid.reach, *y.shape)).at[-1].set(y)
        f = self.field(grid.time(zero), y, lagged)
        memory, solver_state = self.memory.start(f), self.solver.init(y)
        return Carry(
            y,
            f,
            y,
            memory,
            recent,
            solver_state,
            None,
            initial_health(problem, grid, y),
        )

    def load(self, carry: Carry) -> Carry:
        """The carry as the loop holds it: with a ring of states, and resets armed."""
        return carry._replace(
            recent=self.line and self.line.load(carry.recent),
            triggers=self.problem.triggers(self.grid, carry.y, False),
        )

    def unload(self, carry: Carry) -> Carry:
        """The inverse of `load`, which leaves nothing that depends on the grid."""
        recent = self.line and self.line.unload(carry.recent)
        return carry._replace(recent=recent, triggers=None)

    def advance(
        self,
        carry: Carry,
        start: Node,
        nodes: Int[Array, " block"],
        forcing: Forcing | None = None,
    ) -> tuple[Carry, Inexact[Array, "block *state"], Visit | None]:
        """Take the block of steps that leads from node `start` to `nodes`."""
        if self.padded:
            # Whole blocks of padding share their slots, so the delay line stays short.
            start = jnp.minimum(start, BLOCK * -(-self.grid.steps // BLOCK))
        pending, inputs = self.memory.open(carry.memory, nodes)
        ring, lags = carry.recent, None
        if self.line is not None:
            ring, lags = self.line.open(ring, start)
        inner = carry._replace(memory=pending, recent=lags)
        (_, _, inner), (taken, steps, visits) = lax.scan(
            self._step, (start, jnp.zeros_like(start), inner), (inputs, forcing), BLOCK
        )
        count = jnp.clip(self.grid.steps - start, 0, BLOCK) if self.padded else None
        ring = self.line and self.line.close(ring, inner.recent, start, steps.y)
        carry = inner._replace(
            memory=self.memory.close(carry.memory, inner.memory, taken, count),
            recent=ring,
            health=watch(
                carry.health, self.problem, self.grid, nodes, steps, self.order
            ),
        )
        return carry, steps.y, visits

    def _step(
        self, state: tuple[Node, Node, Carry], inputs: PyTree[Array]
    ) -> tuple[tuple[Node, Node, Carry], PyTree[Array]]:
        (start, index, carry), (inputs, forcing) = state, inputs
        node, line = start + index + 1, self.line
        memory, known, newest, taken = self.memory.take(
            carry.memory, carry.f, index, inputs
        )
        lags = line and line.take(carry.recent, carry.y, start, index)
        known, live = carry.base[None] + known, node <= self.grid.steps
        if self.padded:
            # Padding stands still, so the field is never called beyond t1.
            known = jnp.where(live, known, carry.y[None])
            newest = jnp.where(live, newest, 0)

        def lagged(y: State) -> Lagged | None:
            return (
                None
                if line is None or lags is None
                else line.lagged(lags, y, start, index)
            )

        def field(y: State) -> State:
            if forcing is None or self.hoisted is None:
                return self.field(self.grid.time(node), y, lagged(y))
            return self.hoisted.field(forcing, self.grid.time(node), y, lagged(y))

        equation = StepEquation(field, known, newest)
        step, solver_state = self.solver.step(
            equation, carry.y, carry.f, carry.solver_state
        )
        visit = _visit(carry.y, step, lagged(step.y)) if self.watched else None
        if self.jumps:
            carry, step = self._jump(carry, step, field, node)
        f = jnp.where(live, step.f, carry.f) if self.padded else step.f
        carry = carry._replace(
            y=step.y, f=f, memory=memory, recent=lags, solver_state=solver_state
        )
        return (start, index + 1, carry), (taken, step, visit)

    def _jump(
        self, carry: Carry, step: Step, field: Callable[[State], State], node: Node
    ) -> tuple[Carry, Step]:
        node = jnp.minimum(node, self.grid.steps)
        jumped = self.problem.jump(self.grid, node, carry.triggers, carry.y, step.y)
        # The rules spread the jump of f over the step. One sample makes up for where it
        # really was, which is how the solution and its derivatives feel that moment.
        after, late = field(jumped.y), 1 - jumped.share
        f = after + (late - 0.5) * (after - step.f) + late**2 / 2 * (step.f - carry.f)
        f = jnp.where(jumped.fired[None], f, step.f)
        carry = carry._replace(base=carry.base + jumped.total, triggers=jumped.triggers)
        return carry, step._replace(y=jumped.y, f=f)


def _visit(before: State, step: Step, lagged: Lagged | None) -> Visit:
    predicted = step.y if step.correction is None else step.y - step.correction
    after = step.y[None] if lagged is None else jnp.concatenate([step.y[None], lagged])
    return Visit(before, predicted, after)


def _memory(
    problem: Problem, solver: AbstractFixedStepSolver, grid: Grid, order: Array
) -> AbstractMemory:
    dy0 = jnp.zeros_like(problem.y0) if problem.dy0 is None else problem.dy0
    if solver.form == "derivative":
        return DerivativeMemory(problem.order_at, dy0, grid)
    if form_of(problem.system.order) is not None:
        return IntegralMemory(solver.rules, problem.order_at, dy0, grid)
    size, running = problem.y0.size, not problem.up_to_one
    return ConstantOrderMemory(solver.rules, order, problem.dy0, grid, size, running)


def _delay_line(problem: Problem, grid: Grid, padding: int) -> AbstractDelayLine | None:
    delay = problem.system.delay
    if delay is None:
        return None
    line = VaryingDelayLine if varies(delay) else ConstantDelayLine
    return line(problem.delays_at, problem.history, problem.y0, grid, padding)
