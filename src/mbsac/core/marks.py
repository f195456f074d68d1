"""Remembering rare rows of the replay, such as those that start or end an episode."""

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.core.arrays import append_to_ring
from mbsac.core.replay import NO_ROW, Replay

KEPT = 1_024


class Marks(eqx.Module):
    """A ring of the numbers of the newest of `total` marked rows."""

    numbers: jax.Array
    total: jax.Array

    def with_rows(self, numbers: jax.Array, wanted: jax.Array) -> Marks:
        ring = append_to_ring(self.numbers, self.total, numbers, wanted)
        return Marks(ring, self.total + wanted.sum())

    def lead(self, replay: Replay, numbers: jax.Array, count: int, key: jax.Array) -> jax.Array:
        """Replace the first `count` of `numbers` by marked rows, if any are still stored."""
        stored = (self.numbers >= replay.oldest).sum()
        slots = (self.total - stored + jax.random.randint(key, (count,), 0, stored)) % KEPT
        return numbers.at[:count].set(jnp.where(stored, self.numbers[slots], numbers[:count]))


def no_marks() -> Marks:
    return Marks(jnp.full(KEPT, NO_ROW, jnp.int32), jnp.int32(0))


def mark_starts(marks: Marks, replay: Replay, start: jax.Array) -> Marks:
    """Add the rows from `start` on that open an episode."""

    def mark(marks: Marks, numbers: jax.Array, valid: jax.Array) -> Marks:
        opens = replay.rows.predecessor[numbers % replay.capacity] == NO_ROW
        return marks.with_rows(numbers, valid & opens)

    return replay.fold(mark, marks, start)
