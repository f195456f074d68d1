"""Imagined rollouts of a policy."""

from typing import Any

import jax
import jax.numpy as jnp

from mbsac.core.arrays import take
from mbsac.core.policy import Policy, sample
from mbsac.core.returns import Rollout
from mbsac.model.world import Dynamics

GRADIENT_LIMIT = 2.0


@jax.custom_vjp
def limit_gradient(action: jax.Array) -> jax.Array:
    """The identity, but no sample's gradient may be longer than twice the batch's mean length.

    Gradients through a model are heavy-tailed, and one sample would otherwise steer the batch.
    """
    return action


def _limited(_: None, gradient: jax.Array) -> tuple[jax.Array]:
    length = jnp.linalg.norm(gradient, axis=-1, keepdims=True)
    limit = GRADIENT_LIMIT * length.mean()
    return (gradient * jnp.where(length > limit, limit / length, 1),)


limit_gradient.defvjp(lambda action: (action, None), _limited)


def imagine(
    policy: Policy,
    model: Dynamics | None,
    observation: jax.Array,
    horizon: int,
    key: jax.Array,
    noise_size: int = 0,
) -> Rollout:
    """Run the policy for `horizon` steps, with a random member at each. It is differentiable.

    `noise_size` is the frame's size if states are sampled, and 0 if they are the members' means.
    """
    noise_key, member_key = jax.random.split(key)
    count, size = len(observation), policy.action_size
    width = size + noise_size if horizon else size
    noise = jax.random.normal(noise_key, (horizon + 1, count, width))

    def advance(observation: jax.Array, draws: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
        assert model is not None
        noise, member = draws
        action, log_probability = sample(policy, observation, noise[:, :size])
        state_noise = noise[:, size:] if noise_size else 0.0
        step = model.step(observation, limit_gradient(action), member, state_noise)
        return step.next_observation, (step, log_probability)

    steps, log_probabilities = (), ()
    if horizon:
        assert model is not None
        members = jax.random.randint(member_key, (horizon,), 0, model.size)
        # The backward pass is quicker if it keeps only the products, and works out the rest again.
        frugal = jax.checkpoint(
            advance, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable
        )
        observation, stacked = jax.lax.scan(frugal, observation, (noise[:-1], members))
        steps, log_probabilities = zip(
            *(take(stacked, each) for each in range(horizon)), strict=True
        )
    action, log_probability = sample(policy, observation, noise[-1, :, :size])
    action = limit_gradient(action) if horizon else action
    return Rollout(steps, (*log_probabilities, log_probability), observation, action)
