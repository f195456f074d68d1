"""Proximal Policy Optimization (Schulman et al., 2017)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

from mbsac.algorithms.base import Algorithm, Phase
from mbsac.config.algorithms import PPOConfig
from mbsac.core.arrays import Metrics, Tensor, take
from mbsac.core.distributions import gaussian_log_probability
from mbsac.core.networks import MLP, orthogonal_mlp
from mbsac.core.optimisation import Trained, adam, descend, start_training
from mbsac.core.policy import Policy
from mbsac.core.replay import NO_ROW, Replay, Rows, row_shapes
from mbsac.core.returns import bootstrap, discounted_sums
from mbsac.core.statistics import Moments, Statistics, no_moments, no_statistics, or_one

FINAL_RATE_SHARE = 0.05


class Networks(eqx.Module):
    actor: MLP
    log_deviation: jax.Array
    critic: MLP


class Explorer(NamedTuple):
    """`peak` is the log-probability of the mean action."""

    policy: Policy
    deviation: Tensor
    peak: Tensor


class Samples(NamedTuple):
    """Observations are standardised, and values are in units of the returns' deviation.

    `own` is 0 where the action did not come from `explore`, so that it has no probability.
    """

    observation: jax.Array
    unclipped_action: jax.Array
    log_probability: jax.Array
    own: jax.Array
    advantage: jax.Array
    value_target: jax.Array


class PPOState(eqx.Module):
    """`order` holds the rows of `samples` for each update of the current round."""

    statistics: Statistics
    networks: Trained[Networks]
    returns: Moments
    samples: Samples
    order: jax.Array


def clipped_objective(ratio: jax.Array, advantage: jax.Array, clip: float) -> jax.Array:
    return jnp.minimum(ratio * advantage, ratio.clip(1 - clip, 1 + clip) * advantage)


def loss(networks: Networks, config: PPOConfig, batch: Samples) -> tuple[jax.Array, Metrics]:
    mean, log_deviation = networks.actor(batch.observation), networks.log_deviation
    noise = (batch.unclipped_action - mean) * jnp.exp(-log_deviation)
    log_ratio = batch.own * (gaussian_log_probability(noise, log_deviation) - batch.log_probability)
    ratio = jnp.exp(log_ratio)
    advantage = (batch.advantage - batch.advantage.mean()) / (batch.advantage.std() + 1e-8)
    actor_loss = -(batch.own * clipped_objective(ratio, advantage, config.clip)).mean()
    critic_loss = ((networks.critic(batch.observation)[:, 0] - batch.value_target) ** 2).mean()
    entropy = -gaussian_log_probability(jnp.ones_like(log_deviation), log_deviation)
    total = actor_loss + config.value_weight * critic_loss - config.entropy_weight * entropy
    return total, {
        "actor_loss": actor_loss,
        "critic_loss": critic_loss,
        "entropy": entropy,
        "divergence": (ratio - 1 - log_ratio).mean(),
    }


@dataclass(frozen=True)
class ProximalPolicyOptimization(Algorithm[PPOConfig, PPOState]):
    config_type = PPOConfig
    on_policy = True

    def init(self, key: jax.Array) -> PPOState:
        config, size, actions = self.config, self.layout.observation_size, self.layout.action_size
        actor_key, critic_key = jax.random.split(key)
        networks = Networks(
            orthogonal_mlp(actor_key, (size, *config.hidden, actions), config.activation, 0.01),
            jnp.log(jnp.full(actions, config.initial_deviation, jnp.float32)),
            orthogonal_mlp(critic_key, (size, *config.hidden, 1), config.activation, 1.0),
        )
        shapes = [(size,), (actions,), (), (), (), ()]
        return PPOState(
            no_statistics(config, size),
            start_training(self._optimiser(), networks),
            no_moments(),
            Samples(*(jnp.zeros((config.update_every, *shape)) for shape in shapes)),
            jnp.zeros((self._updates_a_round, config.batch_size), jnp.int32),
        )

    def store(self) -> Rows:
        """The extras are the unclipped action, its log-probability and a 1."""
        size, actions = self.layout.observation_size, self.layout.action_size
        return row_shapes(self.config.capacity, size, actions, actions + 2)

    def snapshot(self, state: PPOState) -> Explorer:
        log_deviation = state.networks.parameters.log_deviation
        peak = gaussian_log_probability(0, log_deviation)
        return Explorer(self.policy(state), jnp.exp(log_deviation), peak)

    def explore(
        self, snapshot: Explorer, observation: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        policy, deviation, peak = snapshot
        noise = rng.standard_normal(len(deviation), np.float32)
        extras = np.empty(len(noise) + 2, np.float32)
        extras[:-2] = action = policy.network(policy.normaliser(observation)) + deviation * noise
        extras[-2], extras[-1] = float(peak) - noise.dot(noise) / 2, 1
        return np.minimum(np.maximum(action, -1), 1), extras

    def phases(self) -> tuple[Phase, ...]:
        advantages = Phase(
            "advantages", self.score, lambda steps: steps // self.config.update_every
        )
        return advantages, Phase("update", self.update, self.updates_due)

    def updates_due(self, steps: int) -> int:
        return steps // self.config.update_every * self._updates_a_round

    def score(
        self, state: PPOState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[PPOState, Metrics]:
        """Generalised advantage estimation over the next rollout, along each stream's links."""
        config, length = self.config, self.config.update_every
        state, _ = self.refresh(state, replay, key, index)
        first = jnp.maximum(config.warmup + index * length, replay.oldest)
        numbers = first + jnp.arange(length)
        rollout, extras, _ = take(replay.rows, numbers % replay.capacity)
        later = replay.after(numbers) - first
        successor = jnp.where((later > 0) & (later < length), later, NO_ROW)

        reward_sums = discounted_sums(rollout.reward, successor, config.discount)
        state = replace(state, returns=state.returns.merged(reward_sums, jnp.ones(length, bool)))
        value = self.value(state, rollout.observation, rollout.action)
        next_value = self.value(state, rollout.next_observation, rollout.action)
        error = bootstrap(rollout.reward, rollout.terminated, next_value, config.discount) - value
        advantage = discounted_sums(error, successor, config.discount * config.gae_lambda)
        samples = Samples(
            state.statistics.normaliser(rollout.observation),
            extras[:, :-2],
            extras[:, -2],
            extras[:, -1],
            advantage / self._unit(state),
            (advantage + value) / self._unit(state),
        )
        epochs = jnp.tile(jnp.arange(length), (config.epochs, 1))
        order = jax.random.permutation(key, epochs, axis=1, independent=True)
        order = order[:, : length - length % config.batch_size].reshape(state.order.shape)
        return replace(state, samples=samples, order=order), {"critic_estimate": value.mean()}

    def update(
        self, state: PPOState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[PPOState, Metrics]:
        batch = take(state.samples, state.order[index % len(state.order)])
        gradient, metrics = jax.grad(loss, has_aux=True)(
            state.networks.parameters, self.config, batch
        )
        networks = descend(self._optimiser(), state.networks, gradient)
        return replace(state, networks=networks), metrics

    def policy(self, state: PPOState) -> Policy:
        actor = state.networks.parameters.actor
        return Policy(state.statistics.normaliser, actor, self.layout.action_size, squashed=False)

    def value(self, state: PPOState, observation: jax.Array, action: jax.Array) -> jax.Array:
        critic = state.networks.parameters.critic
        return self._unit(state) * critic(state.statistics.normaliser(observation))[..., 0]

    def _unit(self, state: PPOState) -> jax.Array | float:
        """The deviation of discounted returns, but no less than a typical reward."""
        floor = state.statistics.reward_scale
        return (
            or_one(jnp.maximum(state.returns.deviation, floor)) if self.config.scale_rewards else 1
        )

    @property
    def _updates_a_round(self) -> int:
        return self.config.epochs * (self.config.update_every // self.config.batch_size)

    def _optimiser(self) -> optax.GradientTransformation:
        config, rate = self.config, self.config.learning_rate
        updates = config.decay_steps * self._updates_a_round // config.update_every
        schedule = optax.linear_schedule(rate, FINAL_RATE_SHARE * rate, updates)
        return adam(schedule, config.gradient_clip, epsilon=1e-5)
