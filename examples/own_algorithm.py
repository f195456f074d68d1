"""An algorithm of your own: TD3 with a target between the critics' smallest value and their mean.

mbsac train Pendulum-v1 --algo examples/own_algorithm.py:Optimist --set optimism=0.25
mbsac compare --envs Pendulum-v1 --algos td3 examples/own_algorithm.py:Optimist --out runs/mine
"""

from dataclasses import dataclass

import jax.numpy as jnp

from mbsac.algorithms.td3 import TwinDelayed
from mbsac.config.algorithms import TD3Config
from mbsac.config.settings import setting


@dataclass(frozen=True)
class OptimistConfig(TD3Config):
    optimism: float = setting(0.5, "0 takes the smallest critic, as TD3 does; 1 their mean.", 0, 1)


@dataclass(frozen=True)
class Optimist(TwinDelayed):
    config_type = OptimistConfig

    def next_value(self, critics, observation, action):
        values = jnp.stack(critics.each(observation, action))
        return values.min(0) + self.config.optimism * (values.mean(0) - values.min(0))
