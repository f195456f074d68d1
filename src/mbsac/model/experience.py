"""A batch: real transitions, and imagined ones of earlier rollouts (Section IV-B)."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.algorithms import MSACConfig
from mbsac.core.arrays import append_to_ring, concatenate, take
from mbsac.core.layout import Layout
from mbsac.core.marks import Marks
from mbsac.core.replay import Replay, Transitions, row_shapes
from mbsac.core.returns import Rollout


class Batch(NamedTuple):
    """`depth` counts the model steps between real data and each transition's next observation."""

    transitions: Transitions
    depth: jax.Array


class Imagined(eqx.Module):
    ring: Batch
    cursor: jax.Array
    size: jax.Array


def no_imagined(config: MSACConfig, layout: Layout) -> Imagined:
    capacity = config.imagined_capacity
    shapes = row_shapes(capacity, layout.observation_size, layout.action_size, 0).transitions
    ring = Batch(jax.tree.map(jnp.zeros_like, shapes), jnp.zeros(capacity, jnp.int32))
    return Imagined(ring, jnp.int32(0), jnp.int32(0))


def real_batch(config: MSACConfig, starts: Marks, replay: Replay, key: jax.Array) -> Transitions:
    """Every episode depends on its first steps, though a long one holds few of them."""
    numbers = replay.draw_batch(config, key)
    count = int(config.start_share * len(numbers))
    return replay.read(starts.lead(replay, numbers, count, jax.random.fold_in(key, 1)))


def mixed(real: Transitions, imagined: Imagined, share: float, key: jax.Array) -> Batch:
    """Replace the last `share` of a real batch by imagined transitions, once there are any."""
    batch = Batch(real, jnp.zeros(len(real.reward), jnp.int32))
    count = int(share * len(real.reward))
    if not count:
        return batch
    drawn = take(imagined.ring, jax.random.randint(key, (count,), 0, imagined.size))
    tail = jax.tree.map(
        lambda new, old: jnp.where(imagined.size > 0, new, old[-count:]), drawn, batch
    )
    return concatenate(take(batch, slice(-count)), tail)


def remember(
    config: MSACConfig,
    imagined: Imagined,
    rollout: Rollout,
    depth: jax.Array,
    alive: jax.Array,
    key: jax.Array,
) -> Imagined:
    """Keep one transition of each rollout, with the probability that the episode got that far.

    `depth` and `alive` describe the first observations of the first `len(depth)` rollouts.
    """
    count, horizon, capacity = len(depth), len(rollout.steps.reward), config.imagined_capacity
    step_draw, survival_draw = jax.random.uniform(key, (2, count))
    last = config.imagined_step == "last"
    step = jnp.full(count, horizon - 1) if last else (step_draw * horizon).astype(jnp.int32)
    index, reached = (step, jnp.arange(count)), rollout.first(count).reached(alive)
    new = Batch(take(rollout.steps, index), depth + step + 1)
    kept = (survival_draw < reached[index]) & (new.depth <= max(config.imagined_depth, horizon))
    return Imagined(
        append_to_ring(imagined.ring, imagined.cursor, new, kept),
        (imagined.cursor + kept.sum()) % capacity,
        jnp.minimum(imagined.size + kept.sum(), capacity),
    )
