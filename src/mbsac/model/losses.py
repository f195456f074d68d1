"""What the world model minimises."""

import jax
import jax.numpy as jnp
import optax

from mbsac.core.arrays import take
from mbsac.core.networks import MLP
from mbsac.core.replay import Transitions
from mbsac.model.world import Member, Scales, log_deviation, predict, termination_logit

OUTLIER_DEVIATIONS = 10.0


def overshooting_loss(
    member: Member, scales: Scales, sequences: Transitions, valid: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The negative log-likelihood of real sequences under a member that is fed its own
    predictions (Fig. 3), and its first step's mean squared error in standard units.

    `sequences` and `valid` are `[overshoot, batch]`. Constant outputs are left out.
    """
    varies = scales.output.deviation > 0
    weights = varies / jnp.maximum(varies.sum(), 1)
    observation = sequences.observation[0]
    losses, errors = [], []
    for index, log_spread in enumerate(log_deviation(member)):
        real = take(sequences, index)
        output = predict(member, scales, observation, real.action)
        errors.append(output - scales.encode(observation, real.next_observation, real.reward))
        half_square = optax.huber_loss(errors[-1], delta=OUTLIER_DEVIATIONS)
        losses.append(((half_square * jnp.exp(-2 * log_spread) + log_spread) * weights).sum(-1))
        observation, _ = scales.decode(observation, real.action, output)
    loss = (jnp.stack(losses) * valid).sum() / valid.sum()
    return loss, (errors[0] ** 2 * weights).sum(-1).mean()


def termination_loss(classifier: MLP, scales: Scales, batch: Transitions) -> jax.Array:
    logit = termination_logit(
        classifier, scales, batch.observation, batch.action, batch.next_observation
    )
    return optax.sigmoid_binary_cross_entropy(logit, batch.terminated).mean()
