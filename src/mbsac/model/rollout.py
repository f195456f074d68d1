"""Imagined rollouts of a policy."""

import jax
import jax.numpy as jnp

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
    shapes = [(horizon + 1, count, size), (horizon, count, noise_size)]
    split = (horizon + 1) * count * size
    draws = jax.random.normal(noise_key, (split + horizon * count * noise_size,))
    action_noise, state_noise = draws[:split].reshape(shapes[0]), draws[split:].reshape(shapes[1])

    action, log_probability = sample(policy, observation, action_noise[0])
    steps, log_probabilities = [], [log_probability]
    if horizon:
        assert model is not None
        members = jax.random.randint(member_key, (horizon,), 0, model.size)
        for index in range(horizon):
            noise = state_noise[index] if noise_size else 0.0
            steps.append(model.step(observation, limit_gradient(action), members[index], noise))
            observation = steps[-1].next_observation
            action, log_probability = sample(policy, observation, action_noise[index + 1])
            log_probabilities.append(log_probability)
        action = limit_gradient(action)
    return Rollout(tuple(steps), tuple(log_probabilities), observation, action)
