"""Looking for reward while there is none, and keeping hold of the first that is found."""

import math

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.core.marks import Marks, no_marks
from mbsac.core.replay import Replay
from mbsac.core.returns import Rollout
from mbsac.core.statistics import Statistics, standardiser
from mbsac.model.endings import Endings

FINDS_SHARE = 1 / 64


class Curiosity(eqx.Module):
    """The first `silence` rows all had the reward `usual`, and no ending. `finds` have another."""

    silence: jax.Array
    usual: jax.Array
    finds: Marks

    def recall(self, replay: Replay, numbers: jax.Array, key: jax.Array) -> jax.Array:
        """A network would take a few finds for noise. While they are rare, they lead a batch."""
        led = self.finds.lead(replay, numbers, math.ceil(FINDS_SHARE * len(numbers)), key)
        return jnp.where(self.finds.total < FINDS_SHARE * replay.total, led, numbers)


def no_curiosity() -> Curiosity:
    return Curiosity(jnp.int32(0), jnp.float32(0), no_marks())


def refresh_curiosity(
    old: Curiosity, statistics: Statistics, endings: Endings, replay: Replay, start: jax.Array
) -> Curiosity:
    """Take in the rows from `start` on. If the first ones were not silent, there is no search."""

    def mark(finds: Marks, numbers: jax.Array, valid: jax.Array) -> Marks:
        other = replay.read(numbers).reward != old.usual
        return finds.with_rows(numbers, valid & other & (old.silence > 0))

    silent = (statistics.reward.deviation == 0) & (endings.terminal.total == 0)
    return Curiosity(
        jnp.where(silent, statistics.rows, old.silence),
        jnp.where(silent, statistics.reward.low, old.usual),
        replay.fold(mark, old.finds, start),
    )


def curious(rollout: Rollout, statistics: Statistics, silence: jax.Array, fading: int) -> Rollout:
    """Add a reward that grows with the next observation's distance from the replay's mean.

    It is gone `fading` steps after the silence. Without a silence, there is none.
    """
    if not fading:
        return rollout
    weight = jnp.where(silence, jnp.maximum(1 - (statistics.rows - silence) / fading, 0), 0)
    steps = rollout.steps
    scores = standardiser(statistics.observation)(steps.next_observation)
    bonus = weight * statistics.reward_scale * jnp.log(1 + scores**2).mean(-1)
    return rollout._replace(steps=steps._replace(reward=steps.reward + bonus))
