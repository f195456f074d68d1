"""A ring of transitions on the device, in which each row knows its successor.

Rows are numbered from 0 for ever; row `n` lives in slot `n % capacity`.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.experimental.buffer_callback import buffer_callback
from jax.typing import ArrayLike

from mbsac.config.base import OffPolicyConfig
from mbsac.core.arrays import Tensor, pick, put, take

NO_ROW = -1
FOLD_BLOCK = 256


class Transitions(NamedTuple):
    """Actions are in [-1, 1]. `terminated` is a probability where a model imagined the step."""

    observation: Tensor
    action: Tensor
    reward: Tensor
    next_observation: Tensor
    terminated: Tensor


class Rows(NamedTuple):
    """What is stored of a step: with what `explore` attached, and the row that led to it."""

    transitions: Transitions
    extras: Tensor
    predecessor: Tensor


def row_shapes(count: int, observation_size: int, action_size: int, extras_size: int) -> Rows:
    def floats(*shape: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((count, *shape), jnp.float32)

    observation = floats(observation_size)
    transitions = Transitions(observation, floats(action_size), floats(), observation, floats())
    return Rows(transitions, floats(extras_size), jax.ShapeDtypeStruct((count,), jnp.int32))


class Replay(eqx.Module):
    """With `columns`, `read` gives only those of each observation.

    `logged` is the number of steps that earn updates though the agent did not take them.
    """

    rows: Rows
    successor: jax.Array
    total: jax.Array
    columns: jax.Array | None = None
    logged: ArrayLike = 0

    @property
    def capacity(self) -> int:
        return self.successor.shape[0]

    @property
    def oldest(self) -> jax.Array:
        return jnp.maximum(self.total - self.capacity, 0)

    def read(self, numbers: jax.Array) -> Transitions:
        rows = take(self.rows.transitions, numbers % self.capacity)
        if self.columns is None:
            return rows
        now, then = pick(rows.observation, self.columns), pick(rows.next_observation, self.columns)
        return rows._replace(observation=now, next_observation=then)

    def after(self, numbers: jax.Array) -> jax.Array:
        """The rows that continue these, or NO_ROW."""
        return self.successor[numbers % self.capacity]

    def draw(
        self, key: jax.Array, count: int, recent_share: float = 0, recent_steps: int = 1
    ) -> jax.Array:
        """Row numbers, uniform but for a share that is uniform over the newest steps."""
        # Spread the recent rows evenly, so that any slice of the draw holds its share.
        quota = jnp.floor(jnp.arange(count + 1) * recent_share)
        newest = jnp.maximum(self.total - recent_steps, self.oldest)
        low = jnp.where(jnp.diff(quota) > 0, newest, self.oldest)
        return jax.random.randint(key, (count,), low, self.total)

    def draw_batch(self, config: OffPolicyConfig, key: jax.Array) -> jax.Array:
        """Row numbers for one update."""
        return self.draw(key, config.batch_size, config.recent_share, config.recent_steps)

    def batch(self, config: OffPolicyConfig, key: jax.Array) -> Transitions:
        """The real transitions for one update."""
        return self.read(self.draw_batch(config, key))

    def sequences(self, starts: jax.Array, length: int) -> tuple[Transitions, jax.Array]:
        """`[length, batch]` consecutive transitions, and which of them are real.

        A sequence that meets a reset or the newest row repeats its last row, marked false.
        """
        numbers, valid = [starts], [jnp.ones(starts.shape, bool)]
        for _ in range(length - 1):
            following = self.after(numbers[-1])
            valid.append(following != NO_ROW)
            numbers.append(jnp.where(valid[-1], following, numbers[-1]))
        return self.read(jnp.stack(numbers)), jnp.stack(valid)

    def fold[T](
        self, step: Callable[[T, jax.Array, jax.Array], T], initial: T, start: jax.Array
    ) -> T:
        """Apply `step(carry, numbers, valid)` to blocks of the rows from `start` on."""
        start = jnp.maximum(start, self.oldest)

        def block(index: jax.Array, carry: T) -> T:
            numbers = start + index * FOLD_BLOCK + jnp.arange(FOLD_BLOCK)
            return step(carry, jnp.minimum(numbers, self.total - 1), numbers < self.total)

        return jax.lax.fori_loop(0, -((start - self.total) // FOLD_BLOCK), block, initial)


@functools.partial(jax.jit, static_argnums=0)
def allocate(shapes: Rows, total: int = 0) -> Replay:
    """An empty replay whose next row is `total`. Slots are never read before they are written."""
    # A callback that writes nothing leaves the pages untouched, so memory grows with the
    # stored steps. jnp.empty would fill the whole capacity with zeros.
    transitions = buffer_callback(lambda context, outputs: None, shapes.transitions)()
    extras = jnp.zeros(shapes.extras.shape)
    unlinked = jnp.full(shapes.predecessor.shape, NO_ROW, jnp.int32)
    return Replay(Rows(transitions, extras, unlinked), unlinked, jnp.int32(total))


@functools.partial(jax.jit, donate_argnums=0)
def insert(replay: Replay, rows: Rows, count: int) -> Replay:
    """Append the first `count` of `rows`, which are at most as many as the capacity."""
    capacity, total = replay.capacity, replay.total + count
    numbers = replay.total + jnp.arange(len(rows.predecessor))
    valid = numbers < total
    slots = jnp.where(valid, numbers % capacity, capacity)
    linked = valid & (rows.predecessor >= jnp.maximum(total - capacity, 0))
    successor = put(replay.successor, slots, jnp.full_like(numbers, NO_ROW))
    successor = put(successor, jnp.where(linked, rows.predecessor % capacity, capacity), numbers)
    return Replay(put(replay.rows, slots, rows), successor, total)
