"""The replay as the host sees it: rows are staged here, and go to the device in chunks."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from mbsac.core.arrays import take
from mbsac.core.replay import Replay, Rows, Transitions, allocate, insert
from mbsac.errors import UsageError
from mbsac.limits import MAX_REPLAY_BYTES, MAX_STEPS
from mbsac.runtime.signals import deferred_signals

CHUNK = 256
READ_BLOCK = 2_048


@jax.jit
def _read_block(replay: Replay, start: int) -> Rows:
    return take(replay.rows, (start + jnp.arange(READ_BLOCK)) % replay.capacity)


class Store:
    """Rows are numbered from 0 for ever. Chunks have one shape, so nothing recompiles."""

    def __init__(self, shapes: Rows) -> None:
        self._shapes, self.capacity = shapes, shapes.predecessor.shape[0]
        self.row_bytes = sum(4 * math.prod(leaf.shape[1:]) for leaf in jax.tree.leaves(shapes))
        if self.capacity * self.row_bytes > MAX_REPLAY_BYTES:
            raise UsageError(
                f"A full replay would take {self.capacity * self.row_bytes / 2**30:.0f} GiB, past "
                f"the limit of {MAX_REPLAY_BYTES // 2**30}. "
                f"Set capacity to at most {MAX_REPLAY_BYTES // self.row_bytes:,}."
            )
        self.total = 0
        self._replay: Replay | None = None
        self._stage, self._staged = self._empty(min(CHUNK, self.capacity)), 0

    @property
    def oldest(self) -> int:
        return max(self.total - self.capacity, 0)

    @property
    def replay(self) -> Replay:
        """All rows so far. The next flush donates it, so keep no reference."""
        return self._flush() if self._staged or self._replay is None else self._replay

    def add(self, transition: Transitions, extras: np.ndarray | None, predecessor: int) -> int:
        """Store one row and return its number."""
        self._check_room(1)
        index = self._staged
        for column, value in zip(self._stage.transitions, transition, strict=True):
            column[index] = value
        self._stage.extras[index] = 0 if extras is None else extras
        self._stage.predecessor[index] = predecessor
        self._advance(1)
        return self.total - 1

    def extend(self, rows: Rows) -> None:
        count, start = len(rows.predecessor), 0
        self._check_room(count)
        columns = jax.tree.leaves(rows)
        while start < count:
            size = min(len(self._stage.predecessor) - self._staged, count - start)
            for stage, column in zip(jax.tree.leaves(self._stage), columns, strict=True):
                stage[self._staged : self._staged + size] = column[start : start + size]
            self._advance(size)
            start += size

    def _flush(self) -> Replay:
        with deferred_signals():
            count, self._staged = self._staged, 0
            if self._replay is None:
                self._replay = allocate(self._shapes, self.total - count)
            self._replay = insert(self._replay, self._stage, count)
            # The device may still be reading the old arrays.
            self._stage = self._empty(len(self._stage.predecessor))
        return self._replay

    def read(self, start: int, stop: int) -> Rows:
        """A copy of the rows from `start` up to `stop`."""
        rows = self._empty(stop - start)
        for offset in range(0, stop - start, READ_BLOCK):
            block = _read_block(self.replay, start + offset)
            for column, part in zip(jax.tree.leaves(rows), jax.tree.leaves(block), strict=True):
                column[offset : offset + READ_BLOCK] = np.asarray(part)[: len(column) - offset]
        return rows

    def _advance(self, count: int) -> None:
        self._staged, self.total = self._staged + count, self.total + count
        if self._staged == len(self._stage.predecessor):
            self._flush()

    def _check_room(self, count: int) -> None:
        if self.total + count > MAX_STEPS:
            raise UsageError(f"An agent takes at most {MAX_STEPS:,} steps.")

    def _empty(self, count: int) -> Rows:
        return jax.tree.map(
            lambda leaf: np.zeros((count, *leaf.shape[1:]), leaf.dtype), self._shapes
        )
