"""Looking for reward while there is none: imagined steps earn a bonus for unusual states."""

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.core.arrays import Tensor
from mbsac.core.replay import Transitions
from mbsac.core.statistics import Statistics, standardiser
from mbsac.model.endings import Endings
from mbsac.model.world import Dynamics


def refresh_silence(old: jax.Array, statistics: Statistics, endings: Endings) -> jax.Array:
    """How many rows were seen to have one reward, and no ending. 0 if the first ones differed."""
    silent = (statistics.reward.deviation == 0) & (endings.terminal.total == 0)
    return jnp.where(silent, statistics.rows, old)


class Curious(eqx.Module):
    """A model whose rewards grow with the next observation's distance from the replay's mean."""

    model: Dynamics
    statistics: Statistics
    weight: jax.Array

    @property
    def size(self) -> int:
        return self.model.size

    def step(
        self, observation: jax.Array, action: jax.Array, member: Tensor, noise: Tensor
    ) -> Transitions:
        step = self.model.step(observation, action, member, noise)
        scores = standardiser(self.statistics.observation)(step.next_observation)
        bonus = self.statistics.reward_scale * jnp.log(1 + scores**2).mean(-1)
        return step._replace(reward=step.reward + self.weight * bonus)


def curious(model: Dynamics, statistics: Statistics, silence: jax.Array, fading: int) -> Dynamics:
    """The bonus is gone `fading` steps after the silence. Without a silence, there is none."""
    if not fading:
        return model
    weight = jnp.maximum(1 - (statistics.rows - silence) / fading, 0)
    return Curious(model, statistics, jnp.where(silence, weight, 0))
