"""Tangents of a run, which pass through its whole carry: memory, delays and resets.

They are measured by what the past contributes to the next state, and by the delay line.
Whatever is done to those is done to every part, so no memory is lost.
"""

from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Inexact, Int, PyTree
from numpy.random import RandomState

from .._equation.orders import form_of
from .._input.states import leading
from .._memory.blocks import BLOCK
from .accumulator import Growth
from .crossings import crossed
from .stepper import Carry, Stepper


class TangentFlow:
    """Pushes `count` tangents, each a `Carry` with only its moving parts, stacked."""

    def __init__(self, stepper: Stepper, carry: Carry, count: int):
        self._stepper, self._count = stepper, count
        axes = jax.tree.map(lambda x: -1 if eqx.is_inexact_array(x) else 0, carry)
        still = jax.tree.map(lambda _: 0, (carry.solver_state, carry.health))
        self._axes = axes._replace(
            memory=stepper.memory.member_axes(carry.memory),
            solver_state=still[0],
            health=still[1],
        )
        self._moves = jax.tree.map(bool, self._axes)

    def start(self, carry: Carry) -> Carry:
        """Orthonormal tangents in general position, the same for every member."""
        moving = eqx.filter(carry, self._moves)
        zeros = jax.tree.map(
            lambda x: jnp.zeros((self._count, *x.shape), x.dtype), moving
        )
        # Or XLA would multiply out all these zeros while it compiles.
        zeros = jax.lax.optimization_barrier(zeros)
        rng, members = RandomState(0), carry.y.ndim - 1

        def random(like: Array) -> Array:
            real, imag = rng.normal(size=(2, *like.shape[: like.ndim - members]))
            values = real + 1j * imag if jnp.iscomplexobj(like) else real
            return like + leading(jnp.asarray(values, like.dtype), like.ndim)

        y, recent = jax.tree.map(random, (zeros.y, zeros.recent))
        return self.renormalise(carry, zeros._replace(y=y, base=y, recent=recent))[0]

    def advance(
        self, carry: Carry, tangents: Carry, start: Int[Array, ""], nodes: Array
    ) -> tuple[Carry, Carry, Inexact[Array, "block *state"], Bool[Array, "..."] | bool]:
        """`Stepper.advance` with the tangents, and whether they missed a jump of f."""
        stepper, (moving, still) = self._stepper, eqx.partition(carry, self._moves)

        def advance(moving: Carry) -> tuple[Carry, PyTree[Array]]:
            new, *seen = stepper.advance(eqx.combine(moving, still), start, nodes)
            return eqx.filter(new, self._moves), (new, *seen)

        def push(tangent: Carry) -> tuple[Carry, PyTree[Array]]:
            return jax.jvp(advance, (moving,), (tangent,), has_aux=True)[1:]

        tangents, (carry, ys, visits) = self._each(push, tangents)
        if visits is None:
            return carry, tangents, ys, False
        ts = stepper.grid.time(jnp.append(start, nodes))
        jumped = crossed(stepper.problem, ts, visits, carry.health.motion)
        return carry, tangents, ys, jumped[None]

    def renormalise_if(
        self, due: Bool[Array, ""] | bool, carry: Carry, tangents: Carry
    ) -> tuple[Carry, Growth]:
        """`renormalise`, or else the tangents as they are and no growth."""
        none = jnp.zeros((self._count, *carry.y.shape[1:]))
        return jax.lax.cond(
            due, lambda t: self.renormalise(carry, t), lambda t: (t, none), tangents
        )

    def renormalise(self, carry: Carry, tangents: Carry) -> tuple[Carry, Growth]:
        """Make the tangents orthonormal, and give the logarithms of their growth."""
        known = tangents.base + self._remembered(carry, tangents)
        tangents = self._forget_at_order_one(tangents, known)
        parts = [known] if tangents.recent is None else [known, tangents.recent]
        members = carry.y.shape[1:]
        seen = jnp.concatenate([x.reshape(self._count, -1, *members) for x in parts], 1)
        mixing, growth = _gram_schmidt(seen)

        def mix(x: Array, axis: int) -> Array:
            factors = _members_at(mixing, 2, x.ndim + 1, axis)
            return (factors * x[None]).sum(1)

        return jax.tree.map(mix, tangents, self._moving_axes()), growth

    def _remembered(self, carry: Carry, tangents: Carry) -> Array:
        """The memory's share of the next state, without the latest sample."""
        memory = self._stepper.memory
        moving, still = eqx.partition(carry.memory, self._moves.memory)
        # Any step will do but the first two, which treat the start specially.
        nodes = jnp.arange(3, BLOCK + 3, dtype=jnp.int32)

        def known(moving: PyTree[Array]) -> Array:
            pending, inputs = memory.open(eqx.combine(moving, still), nodes)
            first = jax.tree.map(lambda x: x[0], inputs)
            return memory.take(pending, carry.f, jnp.int32(0), first)[1][-1]

        def push(tangent: PyTree[Array]) -> tuple[Array, None]:
            return jax.jvp(known, (moving,), (tangent,))[1], None

        return self._each(push, tangents.memory)[0]

    def _forget_at_order_one(self, tangents: Carry, known: Array) -> Carry:
        """Fold the memory into `base` where all orders are 1, which changes nothing.

        Left apart, the two would cancel as a tangent decays, and rounding would hide
        every negative exponent.
        """
        if form_of(self._stepper.problem.system.order) is not None:
            return tangents
        whole = (abs(self._stepper.order - 1) <= 1e-12).all(0)

        def forget(x: Array, axis: int) -> Array:
            return jnp.where(_members_at(whole, 0, x.ndim, axis), 0, x)

        return tangents._replace(
            base=jnp.where(_members_at(whole, 0, known.ndim, -1), known, tangents.base),
            memory=jax.tree.map(forget, tangents.memory, self._moving_axes().memory),
        )

    def _moving_axes(self) -> Carry:
        return eqx.filter(self._axes, self._moves)

    def _each(
        self, push: Callable[[PyTree], PyTree], tangents: PyTree[Array]
    ) -> tuple[PyTree[Array], PyTree[Array]]:
        """Map over the tangents. The second result is one that they share."""
        if self._count > 1:
            return jax.vmap(push, out_axes=(0, None))(tangents)
        # Without a batch axis, a small loop still compiles into one kernel.
        pushed, shared = push(jax.tree.map(lambda x: x[0], tangents))
        return jax.tree.map(lambda x: x[None], pushed), shared


def _members_at(x: Array, lead: int, ndim: int, axis: int) -> Array:
    """Give `x`, with any members after `lead` axes, the rank and layout of a part."""
    members, after = x.shape[lead:], -1 - axis
    between = ndim - lead - len(members) - after
    return x.reshape(x.shape[:lead] + (1,) * between + members + (1,) * after)


def _gram_schmidt(
    vectors: Inexact[Array, "tangents entries *members"],
) -> tuple[Float[Array, "tangents tangents *members"], Growth]:
    """The real matrix that makes the vectors orthonormal, and their log lengths."""
    count, growth = len(vectors), []
    mixing = leading(jnp.eye(count), vectors.ndim)
    rank = leading(jnp.arange(count), vectors.ndim)
    for i in range(count):
        overlaps = (vectors * vectors[i].conj()[None]).real.sum(1, keepdims=True)
        length = jnp.sqrt(overlaps[i])[None]
        shares = jnp.where(rank > i, overlaps / length**2, 0)
        vectors, mixing = (
            jnp.where(rank == i, x / length, x - shares * x[i][None])
            for x in (vectors, mixing)
        )
        growth.append(jnp.log(length[0, 0]))
    return mixing, jnp.stack(growth)
