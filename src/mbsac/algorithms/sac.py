"""Soft Actor-Critic. MSAC is the same update with longer rollouts."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.typing import ArrayLike

from mbsac.algorithms.base import NO_EXTRAS, Algorithm
from mbsac.config.algorithms import SACConfig
from mbsac.core.actor import actor_step
from mbsac.core.arrays import Metrics
from mbsac.core.averaging import AveragePolicy, average_step
from mbsac.core.critic import Critics, action_value, critic_step, new_critics
from mbsac.core.distributions import squashed_sample
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.optimisation import Trained, adam, agent_optimiser, descend, settled, start_training
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Transitions
from mbsac.core.returns import Rollout, current_discount, lessons, soft_values
from mbsac.core.statistics import Statistics, no_statistics
from mbsac.model.rollout import imagine


class SoftState(eqx.Module):
    """`temperature` holds the log of the factor by which tuning has moved the initial one."""

    statistics: Statistics
    actor: Trained[MLP]
    average: AveragePolicy
    critics: Trained[Critics]
    target_critics: Critics
    temperature: Trained[jax.Array]


class Rollouts(NamedTuple):
    """What the actor is judged on, each row with its weight, and what the critic bootstraps from.

    The critic's rollout starts with the batch's next observations; further rows are ignored.
    """

    actor: Rollout
    weights: jax.Array
    critic: Rollout


def new_soft_state(config: SACConfig, layout: Layout, key: jax.Array) -> SoftState:
    actor_key, critic_key = jax.random.split(key)
    sizes = (layout.observation_size, *config.hidden, 2 * layout.action_size)
    actor = uniform_mlp(actor_key, sizes, config.activation, config.actor_norm)
    critics = new_critics(config, layout, critic_key)
    statistics = no_statistics(config, layout.observation_size)
    policy = Policy(statistics.normaliser, actor, layout.action_size)
    return SoftState(
        statistics,
        start_training(agent_optimiser(config), actor),
        AveragePolicy(policy, jnp.zeros(layout.observation_size)),
        start_training(agent_optimiser(config), critics),
        critics,
        start_training(adam(config.temperature_learning_rate), jnp.float32(0)),
    )


def soft_policy(state: SoftState, actor: MLP) -> Policy:
    return Policy(state.statistics.normaliser, actor, len(actor.biases[-1]) // 2)


def sample_on_host(policy: Policy, observation: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    noise = rng.standard_normal(policy.action_size, np.float32)
    return squashed_sample(policy.output(observation), noise)


def separate_rollouts(
    roll: Callable[[jax.Array, int, jax.Array], Rollout],
    batch: Transitions,
    horizons: tuple[int, int],
    key: jax.Array,
) -> Rollouts:
    """The actor's rollout starts at the observations, the critic's at the next ones."""
    actor_key, critic_key = jax.random.split(key)
    return Rollouts(
        roll(batch.observation, horizons[0], actor_key),
        jnp.ones_like(batch.reward),
        roll(batch.next_observation, horizons[1], critic_key),
    )


def tuned(config: SACConfig, old: Trained[jax.Array], surplus: jax.Array) -> Trained[jax.Array]:
    """Lower the temperature while there is a surplus of entropy, and raise it otherwise.

    Noise finds a good way to act, but the policy must then keep a margin against it. A falling
    ceiling takes that margin away, and unlike a falling target it never reaches 0.
    """
    new = descend(adam(config.temperature_learning_rate), old, surplus)
    if not config.temperature_fall:
        return new
    rate = settled(1.0, config.settling_updates, optax.tree.get(new.optimiser_state, "count"))
    ceiling = config.temperature_fall * jnp.log(rate)
    return replace(new, parameters=jnp.minimum(new.parameters, ceiling))


def soft_update(
    config: SACConfig,
    state: SoftState,
    batch: Transitions,
    roll: Callable[[Policy], Rollouts],
    index: jax.Array,
    logged_steps: ArrayLike = 0,
    rollout_targets: int = 0,
) -> tuple[SoftState, Rollouts, Metrics]:
    """Update actor, critics, temperature and targets, given how to roll out a policy."""
    statistics, discount = state.statistics, current_discount(config, state.statistics.rows)
    alpha = config.temperature * statistics.reward_scale * jnp.exp(state.temperature.parameters)
    target_value = action_value(config, statistics, state.target_critics)

    def objective(actor: MLP) -> tuple[jax.Array, Rollouts]:
        """Eq. 10."""
        rollouts = roll(soft_policy(state, actor))
        online = action_value(config, statistics, state.critics.parameters)
        value = target_value if config.actor_follows_targets else online
        returns, _ = soft_values(rollouts.actor, value, alpha, discount)
        return jnp.average(returns, weights=rollouts.weights), rollouts

    optimiser = agent_optimiser(config)
    actor, rollouts, metrics = actor_step(optimiser, statistics, state.actor, objective)

    # Eq. 9: the batch's own transition, then the rollout, then the target critics.
    taught = lessons(batch, rollouts.critic, target_value, alpha, discount, rollout_targets)
    critics, critic_metrics = critic_step(config, statistics, state.critics, *taught)

    entropy = -jnp.average(rollouts.actor.log_probabilities[0], weights=rollouts.weights)
    temperature = state.temperature
    if config.tune_temperature:
        surplus = entropy - config.target_entropy * batch.action.shape[-1]
        temperature = tuned(config, temperature, surplus)

    # A policy from a log changes fast once it acts, and a long average would hide that.
    delay = logged_steps * config.updates_per_step
    step = average_step(config.policy_averaging, config.settling_updates, index, delay)
    state = SoftState(
        statistics,
        actor,
        state.average.towards(soft_policy(state, actor.parameters), step),
        critics,
        optax.incremental_update(critics.parameters, state.target_critics, config.tau),
        temperature,
    )
    return state, rollouts, metrics | critic_metrics | {"temperature": alpha, "entropy": entropy}


@dataclass(frozen=True)
class SoftActorCritic(Algorithm[SACConfig, SoftState]):
    config_type = SACConfig

    def init(self, key: jax.Array) -> SoftState:
        return new_soft_state(self.config, self.layout, key)

    def update(
        self, state: SoftState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[SoftState, Metrics]:
        config = self.config
        batch_key, rollout_key = jax.random.split(key)
        batch = replay.batch(config, batch_key)

        def roll(policy: Policy) -> Rollouts:
            without_model = functools.partial(imagine, policy, None)
            return separate_rollouts(without_model, batch, (0, 0), rollout_key)

        state, _, metrics = soft_update(config, state, batch, roll, index, replay.logged)
        return state, metrics

    def policy(self, state: SoftState) -> Policy:
        return state.average.policy

    def snapshot(self, state: SoftState) -> Policy:
        return soft_policy(state, state.actor.parameters)

    def explore(
        self, snapshot: Policy, observation: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        return sample_on_host(snapshot, observation, rng), NO_EXTRAS

    def value(self, state: SoftState, observation: jax.Array, action: jax.Array) -> jax.Array:
        critics = state.critics.parameters
        return action_value(self.config, state.statistics, critics)(observation, action)
