"""What the world model minimises."""

import jax
import jax.numpy as jnp
import optax

from mbsac.core.arrays import take
from mbsac.core.replay import Transitions
from mbsac.model.scales import Scales
from mbsac.model.world import Member, predict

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
    for step in range(len(valid)):
        real = take(sequences, step)
        mean, log_deviation = predict(member, scales, observation, real.action, step)
        errors.append(mean - scales.encode(observation, real.next_observation, real.reward))
        half_square = optax.huber_loss(errors[-1], delta=OUTLIER_DEVIATIONS)
        surprise = half_square * jnp.exp(-2 * log_deviation) + log_deviation
        # Beta-NLL (Seitzer et al., 2022): a member must not give up on rows by calling them noise.
        emphasis = jax.lax.stop_gradient(jnp.exp(log_deviation - log_deviation.mean(0)))
        losses.append((emphasis * surprise * weights).sum(-1))
        observation, _ = scales.decode(observation, real.action, mean)
    loss = (jnp.stack(losses) * valid).sum() / valid.sum()
    return loss, (errors[0] ** 2 * weights).sum(-1).mean()
