"""Twin Delayed DDPG (Fujimoto et al., 2018). DDPG is its settings."""

from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from mbsac.algorithms.base import NO_EXTRAS, Algorithm
from mbsac.config.algorithms import DDPGConfig, TD3Config
from mbsac.core.actor import actor_step
from mbsac.core.arrays import Metrics
from mbsac.core.critic import ActionValue, Critics, action_value, critic_step, new_critics
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.optimisation import Trained, agent_optimiser, start_training
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Transitions
from mbsac.core.returns import bootstrap, current_discount
from mbsac.core.statistics import Statistics, no_statistics


class Delayed(eqx.Module):
    """All that changes only once in `policy_delay` updates."""

    actor: Trained[MLP]
    target_actor: MLP
    target_critics: Critics
    actor_loss: jax.Array


class TD3State(eqx.Module):
    statistics: Statistics
    critics: Trained[Critics]
    delayed: Delayed


@dataclass(frozen=True)
class TwinDelayed(Algorithm[TD3Config, TD3State]):
    config_type = TD3Config

    def init(self, key: jax.Array) -> TD3State:
        config, layout = self.config, self.layout
        actor_key, critic_key = jax.random.split(key)
        sizes = (layout.observation_size, *config.hidden, layout.action_size)
        actor = uniform_mlp(actor_key, sizes, config.activation, config.actor_norm)
        critics, optimiser = new_critics(config, layout, critic_key), agent_optimiser(config)
        return TD3State(
            no_statistics(config, layout.observation_size),
            start_training(optimiser, critics),
            Delayed(start_training(optimiser, actor), actor, critics, jnp.float32(0)),
        )

    def explore(
        self, snapshot: Policy, observation: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        noise = self.config.exploration_noise * rng.standard_normal(snapshot.action_size, "f4")
        return (snapshot(observation) + noise).clip(-1, 1), NO_EXTRAS

    def update(
        self, state: TD3State, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[TD3State, Metrics]:
        config = self.config
        batch_key, noise_key = jax.random.split(key)
        batch = replay.batch(config, batch_key)
        target = self.target(state, batch, jax.random.normal(noise_key, batch.action.shape))
        critics, metrics = critic_step(config, state.statistics, state.critics, batch, target)
        state = replace(state, critics=critics)
        due = True if config.policy_delay == 1 else (index + 1) % config.policy_delay == 0
        delayed = jax.lax.cond(due, lambda: self.improve(state, batch), lambda: state.delayed)
        return replace(state, delayed=delayed), metrics | {"actor_loss": delayed.actor_loss}

    def target(self, state: TD3State, batch: Transitions, noise: jax.Array) -> jax.Array:
        """Bootstrap from the target actor's action, smoothed by clipped noise."""
        config, limit = self.config, self.config.target_noise_clip
        action = self._policy(state, state.delayed.target_actor)(batch.next_observation)
        if config.target_noise:
            action = (action + (config.target_noise * noise).clip(-limit, limit)).clip(-1, 1)
        value = action_value(config, state.statistics, state.delayed.target_critics)
        next_value = self.next_value(value, batch.next_observation, action)
        discount = current_discount(config, state.statistics.rows)
        return bootstrap(batch.reward, batch.terminated, next_value, discount)

    def next_value(
        self, critics: ActionValue, observation: jax.Array, action: jax.Array
    ) -> jax.Array:
        """Clipped double Q-learning: the smallest estimate."""
        return critics(observation, action)

    def improve(self, state: TD3State, batch: Transitions) -> Delayed:
        """The actor ascends the first critic; then the targets follow."""
        config, old, critics = self.config, state.delayed, state.critics.parameters
        value = action_value(config, state.statistics, critics[:1])

        def objective(actor: MLP) -> tuple[jax.Array, None]:
            action = self._policy(state, actor)(batch.observation)
            return value(batch.observation, action).mean(), None

        optimiser = agent_optimiser(config)
        actor, _, metrics = actor_step(optimiser, state.statistics, old.actor, objective)
        targets = optax.incremental_update(
            (actor.parameters, critics), (old.target_actor, old.target_critics), config.tau
        )
        return Delayed(actor, targets[0], targets[1], metrics["actor_loss"])

    def policy(self, state: TD3State) -> Policy:
        return self._policy(state, state.delayed.actor.parameters)

    def value(self, state: TD3State, observation: jax.Array, action: jax.Array) -> jax.Array:
        critics = state.critics.parameters
        return action_value(self.config, state.statistics, critics)(observation, action)

    def _policy(self, state: TD3State, actor: MLP) -> Policy:
        return Policy(state.statistics.normaliser, actor, self.layout.action_size)


@dataclass(frozen=True)
class DeepDeterministic(TwinDelayed):
    config_type = DDPGConfig
