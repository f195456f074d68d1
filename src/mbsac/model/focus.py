"""Working with some channels of a wide observation, behind an interface that takes them all."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mbsac.core.arrays import Tensor, namespace, pick
from mbsac.core.layout import Layout
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay

NO_CHANNEL = 2**30
"""An empty place among the channels. It reads as 0."""


class Focus(eqx.Module):
    """`channels` are the kept ones of a frame of `whole`. Earlier actions are always kept."""

    channels: Tensor
    whole: Layout = eqx.field(static=True)

    @property
    def layout(self) -> Layout:
        return replace(self.whole, frame_size=len(self.channels))

    @property
    def narrows(self) -> bool:
        return len(self.channels) < self.whole.frame_size

    @property
    def columns(self) -> Tensor:
        """The kept numbers of an observation, with its history."""
        whole = self.whole
        frames = [self.channels + age * whole.frame_size for age in range(whole.frames)]
        actions = np.arange(whole.frames * whole.frame_size, whole.observation_size)
        return namespace(self.channels).concatenate([*frames, actions])

    def narrow(self, observation: Tensor) -> Tensor:
        return pick(observation, self.columns) if self.narrows else observation

    def view(self, replay: Replay) -> Replay:
        return replace(replay, columns=self.columns) if self.narrows else replay

    def widen_frame(self, frame: jax.Array) -> jax.Array:
        """The other channels are NaN."""
        return jnp.full(self.whole.frame_size, jnp.nan).at[self.channels].set(frame)

    def widen_policy(self, policy: Policy) -> Policy:
        """The same actions from whole observations: the other channels get weights of 0."""
        return _widened(policy, self) if self.narrows else policy


@jax.jit
def _widened(policy: Policy, focus: Focus) -> Policy:
    def spread(rows: jax.Array, others: float) -> jax.Array:
        shape = (focus.whole.observation_size, *rows.shape[1:])
        return jnp.full(shape, others, rows.dtype).at[focus.columns].set(rows)

    normaliser, network = policy.normaliser, policy.network
    (weights, *later_weights), (bias, *later_biases) = network.weights, network.biases
    # An empty place reads as 0, which is not its mean if it once held a channel.
    bias += (normaliser(jnp.zeros(len(weights))) * (focus.columns >= NO_CHANNEL)) @ weights
    mean, deviation = spread(normaliser.mean, 0), spread(normaliser.deviation, 1)
    return replace(
        policy,
        normaliser=replace(normaliser, mean=mean, deviation=deviation),
        network=replace(
            network, weights=(spread(weights, 0), *later_weights), biases=(bias, *later_biases)
        ),
    )


def first_channels(whole: Layout, most: int) -> Focus:
    """A focus of the right size, until there are steps to choose by. A `most` of 0 keeps all."""
    return Focus(jnp.arange(min(most or whole.frame_size, whole.frame_size)), whole)
