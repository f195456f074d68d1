"""The world model's answer to "what if I apply these actions?", with its uncertainty."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mbsac.core.arrays import Tensor
from mbsac.model.scales import REWARDS
from mbsac.model.world import WorldModel, expected, predict

PARTICLES = 16


class Forecast(NamedTuple):
    """One row for each action: what follows it, if the episode lasts that long.

    A spread is a standard deviation that holds both the plant's noise and the ensemble's
    disagreement. `termination` is the probability that this step ends the episode.
    Channels that the setting `channels` leaves out are NaN.
    """

    observations: Tensor
    observation_spread: Tensor
    rewards: Tensor
    reward_spread: Tensor
    termination: Tensor


@jax.jit
def forecast(model: WorldModel, observation: jax.Array, actions: jax.Array) -> Forecast:
    """Follow `[steps, action]` from one observation, with noisy particles for each member."""
    scales, layout = model.scales, model.scales.layout
    members = jnp.arange(model.size)

    def advance(particles: jax.Array, inputs: tuple[jax.Array, jax.Array]) -> tuple[Tensor, ...]:
        action, index = inputs
        key = jax.random.fold_in(jax.random.key(0), index)
        noise = jax.random.normal(key, (model.size, PARTICLES, layout.frame_size))
        # Mirrored draws cancel in the mean, so it does not depend on their luck.
        noise = jnp.concatenate([noise, -noise], axis=1)
        action = jnp.broadcast_to(action, (*noise.shape[:2], len(action)))
        following, rewards = jax.vmap(model.advance)(particles, action, members, noise)
        frames, ending = layout.newest(following), model.ending(particles, action, following)
        gaussians = jax.vmap(predict, (0, None, 0, 0))(model.members, scales, particles, action)
        reward_noise = (jnp.exp(gaussians.log_deviation) * scales.output_unit)[..., -REWARDS:]
        reward = expected(rewards, ending).mean()
        return following, Forecast(
            model.focus.widen_frame(frames.mean((0, 1))),
            model.focus.widen_frame(frames.std((0, 1))),
            reward,
            jnp.sqrt(expected((rewards - reward) ** 2 + reward_noise**2, ending).mean()),
            ending.mean(),
        )

    observation = model.focus.narrow(observation)
    particles = jnp.broadcast_to(observation, (model.size, 2 * PARTICLES, len(observation)))
    return jax.lax.scan(advance, particles, (actions, jnp.arange(len(actions))))[1]
