"""The critics and their one update step. Algorithms differ only in the target that they give it."""

import functools

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.base import OffPolicyConfig
from mbsac.core.arrays import Metrics, Tensor
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.optimisation import Trained, agent_optimiser, descend
from mbsac.core.replay import Transitions
from mbsac.core.returns import current_discount
from mbsac.core.statistics import Normaliser, Statistics

Critics = tuple[MLP, ...]
"""Separate networks: XLA multiplies them faster than a stack."""


class ActionValue(eqx.Module):
    """Critics that take raw observations and answer in the reward's unit."""

    critics: Critics
    normaliser: Normaliser
    unit: jax.Array

    def each(self, observation: jax.Array, action: jax.Array) -> list[jax.Array]:
        inputs = jnp.concatenate([self.normaliser(observation), action], axis=-1)
        return [self.unit * critic(inputs)[..., 0] for critic in self.critics]

    def __call__(self, observation: jax.Array, action: jax.Array) -> jax.Array:
        """The smallest estimate."""
        return functools.reduce(jnp.minimum, self.each(observation, action))


def new_critics(config: OffPolicyConfig, layout: Layout, key: jax.Array) -> Critics:
    sizes = (
        layout.observation_size + layout.action_size,
        *(config.critic_hidden or config.hidden),
        1,
    )
    return tuple(
        uniform_mlp(member, sizes, config.activation, config.critic_norm, config.critic_shortcuts)
        for member in jax.random.split(key, config.critics)
    )


def action_value(config: OffPolicyConfig, statistics: Statistics, critics: Critics) -> ActionValue:
    rewards = jnp.maximum(config.value_scale / (1 - current_discount(config, statistics.rows)), 1)
    return ActionValue(critics, statistics.normaliser, rewards * statistics.reward_scale)


def critic_loss(
    value: ActionValue, batch: Transitions, target: jax.Array, weights: Tensor = 1
) -> tuple[jax.Array, jax.Array]:
    """The critics' mean squared errors in their own unit, added up, and their mean estimate."""
    estimates = jnp.stack(value.each(batch.observation, batch.action))
    return (weights * ((estimates - target) / value.unit) ** 2).mean(1).sum(), estimates.mean()


def critic_step(
    config: OffPolicyConfig,
    statistics: Statistics,
    critics: Trained[Critics],
    batch: Transitions,
    target: jax.Array,
    weights: Tensor = 1,
) -> tuple[Trained[Critics], Metrics]:
    (loss, estimate), gradient = jax.value_and_grad(
        lambda each: critic_loss(action_value(config, statistics, each), batch, target, weights),
        has_aux=True,
    )(critics.parameters)
    metrics = {"critic_loss": loss, "critic_estimate": estimate}
    return descend(agent_optimiser(config), critics, gradient), metrics
