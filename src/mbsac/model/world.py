"""The world model: an ensemble of Gaussians over the next frame and reward, and a classifier."""

from typing import Protocol

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.algorithms import ModelConfig
from mbsac.core.arrays import Tensor, take
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.replay import Transitions
from mbsac.core.statistics import Moments, Normaliser, or_one, standardiser

MIN_LOG_DEVIATION = -5.0
RANGE_MARGIN = 0.3


class Dynamics(Protocol):
    """All that rollouts and the planner ask of a model."""

    @property
    def size(self) -> int:
        """The number of members."""

    def step(
        self, observation: jax.Array, action: jax.Array, member: Tensor, noise: Tensor
    ) -> Transitions:
        """One member's transition. `noise` is standard normal over a frame, or 0 for the mean."""


class Member(eqx.Module):
    """`log_deviation` is `[overshoot, outputs]`: errors grow along an unroll, noise must not."""

    network: MLP
    log_deviation: jax.Array


class Scales(eqx.Module):
    """How raw quantities map to a member's inputs and outputs.

    The outputs are `next_frame - persistence * frame` and the reward, standardised. So a slow
    channel is predicted by its change, and a channel with no memory by its value.
    """

    observation: Moments
    persistence: jax.Array
    output: Moments
    layout: Layout = eqx.field(static=True)

    @property
    def normaliser(self) -> Normaliser:
        return standardiser(self.observation)

    def raw_output(
        self, observation: jax.Array, next_observation: jax.Array, reward: jax.Array
    ) -> jax.Array:
        newest = self.layout.newest
        innovation = newest(next_observation) - self.persistence * newest(observation)
        return jnp.concatenate([innovation, reward[..., None]], axis=-1)

    def encode(
        self, observation: jax.Array, next_observation: jax.Array, reward: jax.Array
    ) -> jax.Array:
        raw = self.raw_output(observation, next_observation, reward)
        return (raw - self.output.mean) / or_one(self.output.deviation)

    def decode(
        self, observation: jax.Array, action: jax.Array, output: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The next observation, kept near the range seen so far, and the reward."""
        newest = self.layout.newest
        raw = self.output.mean + self.output.deviation * output
        low, high = newest(self.observation.low), newest(self.observation.high)
        margin = RANGE_MARGIN * (high - low)
        frame = raw[..., :-1] + self.persistence * newest(observation)
        frame = jnp.clip(frame, low - margin, high + margin)
        return self.layout.advance(observation, action, frame), raw[..., -1]


def predict(member: Member, scales: Scales, observation: jax.Array, action: jax.Array) -> jax.Array:
    """The mean of a member's standardised outputs."""
    return member.network(jnp.concatenate([scales.normaliser(observation), action], axis=-1))


def log_deviation(member: Member) -> jax.Array:
    """The floor keeps channels that can be predicted exactly from drowning the others' loss."""
    return MIN_LOG_DEVIATION + jax.nn.softplus(member.log_deviation - MIN_LOG_DEVIATION)


def termination_logit(
    classifier: MLP,
    scales: Scales,
    observation: jax.Array,
    action: jax.Array,
    next_observation: jax.Array,
) -> jax.Array:
    normalise = scales.normaliser
    inputs = [normalise(observation), action, scales.layout.newest(normalise(next_observation))]
    return classifier(jnp.concatenate(inputs, axis=-1))[..., 0]


class WorldModel(eqx.Module):
    """`members` is stacked on axis 0. Until an episode has terminated, no imagined one does."""

    members: Member
    classifier: MLP
    scales: Scales
    has_seen_termination: jax.Array

    @property
    def size(self) -> int:
        return len(self.members.log_deviation)

    def step(
        self, observation: jax.Array, action: jax.Array, member: Tensor, noise: Tensor
    ) -> Transitions:
        chosen, scales = take(self.members, member), self.scales
        output = predict(chosen, scales, observation, action)
        # The reward keeps its mean: noise on it would only add variance to the return.
        spread = jnp.exp(log_deviation(chosen)[0, :-1]) * noise
        output += jnp.concatenate([spread, jnp.zeros_like(spread[..., :1])], axis=-1)
        next_observation, reward = scales.decode(observation, action, output)
        logit = termination_logit(self.classifier, scales, observation, action, next_observation)
        terminated = self.has_seen_termination * jax.nn.sigmoid(logit)
        return Transitions(observation, action, reward, next_observation, terminated)


def new_members(config: ModelConfig, layout: Layout, overshoot: int, key: jax.Array) -> Member:
    sizes = (layout.observation_size + layout.action_size, *config.hidden, layout.frame_size + 1)

    def new_member(key: jax.Array) -> Member:
        network = uniform_mlp(key, sizes, config.activation, config.norm)
        return Member(network, jnp.zeros((overshoot, sizes[-1])))

    return jax.vmap(new_member)(jax.random.split(key, config.members))


def new_classifier(config: ModelConfig, layout: Layout, key: jax.Array) -> MLP:
    inputs = layout.observation_size + layout.action_size + layout.frame_size
    return uniform_mlp(key, (inputs, *config.termination_hidden, 1), config.activation)
