"""Imagined rollouts of a policy."""

from typing import Any

import jax
import jax.numpy as jnp

from mbsac.core.distributions import squashed_log_probability, squashed_sample
from mbsac.core.policy import Policy, sample
from mbsac.core.replay import Transitions
from mbsac.core.returns import Rollout
from mbsac.model.world import Dynamics


def imagine(
    policy: Policy, model: Dynamics | None, observation: jax.Array, horizon: int, key: jax.Array
) -> Rollout:
    """Run the policy for `horizon` steps, each sampled from a random member. Differentiable."""
    noise_key, member_key = jax.random.split(key)
    count, size = len(observation), policy.action_size
    if not horizon:
        noise = jax.random.normal(noise_key, (count, size))
        action, log_probability = sample(policy, observation, noise)
        shapes = Transitions(observation, action, log_probability, observation, log_probability)
        no_steps = jax.tree.map(lambda leaf: leaf[None][:0], shapes)
        return Rollout(no_steps, log_probability[None], observation, action)

    assert model is not None
    noise = jax.random.normal(noise_key, (horizon + 1, count, size + model.frame_size))

    def advance(observation: jax.Array, draws: tuple[jax.Array, jax.Array]) -> tuple[Any, Any]:
        noise, member = draws
        output = policy.output(observation)
        action = squashed_sample(output, noise[:, :size])
        following, rewards = model.advance(observation, action, member, noise[:, size:])
        return following, (output, observation, action, following, rewards)

    members = jax.random.randint(member_key, (horizon,), 0, model.size)
    # The backward pass is quicker if it keeps only the products, and works out the rest again.
    frugal = jax.checkpoint(
        advance, prevent_cse=False, policy=jax.checkpoint_policies.dots_saveable
    )
    last, (outputs, *path) = jax.lax.scan(frugal, observation, (noise[:-1], members))
    # What the next step does not need is cheaper for all steps at once.
    steps = model.transitions(*path)
    outputs, noise = jnp.concatenate([outputs, policy.output(last)[None]]), noise[..., :size]
    action = squashed_sample(outputs[-1], noise[-1])
    return Rollout(steps, squashed_log_probability(outputs, noise), last, action)
