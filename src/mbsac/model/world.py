"""The world model: an ensemble of Gaussians over the next frame and reward, and termination."""

from abc import abstractmethod
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.algorithms import ModelConfig
from mbsac.core.arrays import Tensor, take
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.replay import Transitions
from mbsac.model.focus import Focus
from mbsac.model.scales import REWARDS, Scales
from mbsac.model.termination import Termination

MIN_LOG_DEVIATION = -5.0
LOCAL_RANGE = 3.0


class Dynamics(eqx.Module):
    """All that rollouts and the planner ask of a model."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of members."""

    @property
    @abstractmethod
    def frame_size(self) -> int:
        """The number of channels that it predicts."""

    @abstractmethod
    def advance(
        self, observation: jax.Array, action: jax.Array, member: Tensor, noise: Tensor
    ) -> tuple[jax.Array, jax.Array]:
        """One member's next observation, and its rewards if the episode goes on and if it ends.

        `noise` is standard normal over a frame, or 0 for the mean.
        """

    @abstractmethod
    def ending(self, observation: jax.Array, action: jax.Array, following: jax.Array) -> jax.Array:
        """The probability that a step ends its episode."""

    def transitions(
        self, observation: jax.Array, action: jax.Array, following: jax.Array, rewards: jax.Array
    ) -> Transitions:
        """Complete what `advance` gave. A bonus for ending is then paid once, whatever the odds."""
        ending = self.ending(observation, action, following)
        return Transitions(observation, action, expected(rewards, ending), following, ending)


def expected(rewards: jax.Array, ending: jax.Array) -> jax.Array:
    return (1 - ending) * rewards[..., 0] + ending * rewards[..., 1]


class Member(eqx.Module):
    """`log_deviation` is `[overshoot, outputs]`: errors grow along an unroll, noise must not."""

    network: MLP
    log_deviation: jax.Array


class Prediction(NamedTuple):
    """A Gaussian over the standardised outputs."""

    mean: jax.Array
    log_deviation: jax.Array


def predict(
    member: Member, scales: Scales, observation: jax.Array, action: jax.Array, step: int = 0
) -> Prediction:
    """`step` counts along an unroll. Any further outputs of the network adjust the deviations."""
    output = member.network(jnp.concatenate([scales.normaliser(observation), action], axis=-1))
    mean, local = jnp.split(output, [member.log_deviation.shape[-1]], axis=-1)
    # The floor keeps a channel that can be predicted exactly from sharpening without end.
    overall = MIN_LOG_DEVIATION + jax.nn.softplus(member.log_deviation[step] - MIN_LOG_DEVIATION)
    local = LOCAL_RANGE * jnp.tanh(local / LOCAL_RANGE) if local.size else jnp.zeros_like(mean)
    return Prediction(mean, overall + local)


class WorldModel(Dynamics):
    """`members` is stacked on axis 0. `widening` multiplies each channel's noise.

    Its observations are those that `focus` has narrowed.
    """

    members: Member
    scales: Scales
    termination: Termination
    focus: Focus
    widening: jax.Array
    noise_gradient: bool = eqx.field(static=True)

    @property
    def size(self) -> int:
        return len(self.members.log_deviation)

    @property
    def frame_size(self) -> int:
        return self.focus.layout.frame_size

    def advance(
        self, observation: jax.Array, action: jax.Array, member: Tensor, noise: Tensor
    ) -> tuple[jax.Array, jax.Array]:
        scales = self.scales
        mean, log_deviation = predict(take(self.members, member), scales, observation, action)
        if not self.noise_gradient:
            log_deviation = jax.lax.stop_gradient(log_deviation)
        spread = jnp.exp(log_deviation[..., :-REWARDS]) * (self.widening * noise)
        # The reward keeps its mean: noise on it would only add variance to the return.
        output = mean + jnp.concatenate([spread, jnp.zeros_like(mean[..., -REWARDS:])], axis=-1)
        return scales.decode(observation, action, output)

    def ending(self, observation: jax.Array, action: jax.Array, following: jax.Array) -> jax.Array:
        return self.termination(self.scales, observation, action, following)


def new_members(config: ModelConfig, layout: Layout, overshoot: int, key: jax.Array) -> Member:
    inputs, outputs = layout.observation_size + layout.action_size, layout.frame_size + REWARDS
    sizes = (inputs, *config.hidden, 2 * outputs if config.local_noise else outputs)

    def new_member(key: jax.Array) -> Member:
        network = uniform_mlp(key, sizes, config.activation, config.norm, config.shortcuts)
        return Member(network, jnp.zeros((overshoot, outputs)))

    return jax.vmap(new_member)(jax.random.split(key, config.members))
