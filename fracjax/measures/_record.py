"""Keeping the latest events of each member, in constant memory."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Inexact, Int

DEFAULT_KEEP = 256

_Places = Int[Array, " members"]  # A step of the block for each member.


class Record(NamedTuple):
    """A ring of events for each member, of which there were `total`."""

    kept: Inexact[Array, "members keep *event"]
    total: Int[Array, " members"]

    def add(
        self,
        due: Bool[Array, "block members"],
        events: Inexact[Array, "block members *event"],
    ) -> "Record":
        """Append the events that are due.

        A member seldom has two in one block, so taking one from each at a time scatters
        far less than offering every step would.
        """
        (members, keep), end = self.kept.shape[:2], len(due)
        steps, rows = jnp.arange(end, dtype=jnp.int32)[:, None], jnp.arange(members)

        def next_due(after: Int[Array, "*#block_members"]) -> _Places:
            return jnp.where(due & (steps > after), steps, end).min(0)

        def append(state: tuple[Record, _Places]) -> tuple[Record, _Places]:
            (kept, total), at = state
            slot = jnp.where(at < end, total % keep, keep)
            kept = kept.at[rows, slot].set(
                events.at[at, rows].get(mode="clip"), mode="drop"
            )
            return Record(kept, total + (at < end)), next_due(at[None])

        state = self, next_due(jnp.array(-1))
        return lax.while_loop(lambda state: (state[1] < end).any(), append, state)[0]

    def in_order(self) -> Inexact[Array, "members keep *event"]:
        """The events by time, and then NaN."""
        oldest = jnp.maximum(self.total - self.kept.shape[1], 0)
        roll = jax.vmap(lambda kept, shift: jnp.roll(kept, shift, 0))
        return roll(self.kept, -oldest)


def empty_record(like: Inexact[Array, "members *event"], keep: int) -> Record:
    kept = jnp.full((len(like), keep, *like.shape[1:]), jnp.nan, like.dtype)
    return Record(kept, jnp.zeros(len(like), jnp.int32))


def truncation_note(truncated: Bool[Array, " members"], keep: int) -> str:
    """The caveat for a figure in which some members had more events than were kept."""
    members = np.count_nonzero(truncated)
    return f"only the latest {keep} points of {members} members" if members else ""
