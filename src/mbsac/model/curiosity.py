"""Looking for reward while there is none: imagined steps earn a bonus for unusual states."""

import jax
import jax.numpy as jnp

from mbsac.core.returns import Rollout
from mbsac.core.statistics import Statistics, standardiser
from mbsac.model.endings import Endings


def refresh_silence(old: jax.Array, statistics: Statistics, endings: Endings) -> jax.Array:
    """How many rows were seen to have one reward, and no ending. 0 if the first ones differed."""
    silent = (statistics.reward.deviation == 0) & (endings.terminal.total == 0)
    return jnp.where(silent, statistics.rows, old)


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
