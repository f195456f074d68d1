"""What the world model minimises."""

import jax
import jax.numpy as jnp
import optax

from mbsac.core.arrays import take
from mbsac.core.replay import Transitions
from mbsac.model.scales import REWARDS, Scales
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
    observation = sequences.observation[0]
    losses, squares = [], []
    for step in range(len(valid)):
        real = take(sequences, step)._replace(observation=observation)
        mean, log_deviation = predict(member, scales, observation, real.action, step)
        error, counts = scales.errors(real, mean)
        half_square = _half_square(error) * valid[step, :, None]
        surprise = half_square * jnp.exp(-2 * log_deviation) + log_deviation
        emphasis = jax.lax.stop_gradient(_emphasis(jnp.exp(log_deviation), half_square, varies))
        losses.append((emphasis * surprise * counts).sum(-1))
        squares.append((error**2).sum(-1))
        observation, _ = scales.decode(observation, real.action, mean)
    outputs = jnp.maximum(varies.sum(), 1)
    return (jnp.stack(losses) * valid).sum() / (valid.sum() * outputs), squares[0].mean() / outputs


def _half_square(error: jax.Array) -> jax.Array:
    """A channel's outliers count linearly. A rare reward counts in full, or the mean is wrong."""
    channels = optax.huber_loss(error[:, :-REWARDS], delta=OUTLIER_DEVIATIONS)
    return jnp.hstack([channels, error[:, -REWARDS:] ** 2 / 2])


def _emphasis(deviation: jax.Array, half_square: jax.Array, varies: jax.Array) -> jax.Array:
    """Beta-NLL (Seitzer et al., 2022): a member must not give up on rows by calling them noise.

    An output's gradient is then in inverse proportion to its unit. A channel that is exact but for
    rare jumps would drown all others, so its unit is at least half the batch's RMS error. A reward
    that is hard to predict would be drowned, so its unit is at most the channels' typical one.
    """
    mean, varies = deviation.mean(0), varies[:-REWARDS]
    channels = jnp.maximum(mean, jnp.sqrt(half_square.mean(0) / 2))[:-REWARDS]
    typical = jnp.exp(jnp.log(channels).sum(where=varies) / jnp.maximum(varies.sum(), 1))
    # A reward's unit ignores the errors, or the batches with a rare reward would count less.
    rewards = jnp.maximum(mean, jnp.sqrt((deviation**2).mean(0)) / 2)[-REWARDS:]
    return deviation / jnp.concatenate([channels, jnp.minimum(rewards, typical)])
