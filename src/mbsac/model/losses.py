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
    varying = jnp.maximum((scales.output.deviation > 0).sum(), 1)
    observation = sequences.observation[0]
    losses, squares = [], []
    for step in range(len(valid)):
        real = take(sequences, step)._replace(observation=observation)
        mean, log_deviation = predict(member, scales, observation, real.action, step)
        error, counts = scales.errors(real, mean)
        half_square = optax.huber_loss(error, delta=OUTLIER_DEVIATIONS) * valid[step, :, None]
        surprise = half_square * jnp.exp(-2 * log_deviation) + log_deviation
        losses.append((_emphasis(log_deviation, half_square) * surprise * counts).sum(-1))
        squares.append((error**2).sum(-1))
        observation, _ = scales.decode(observation, real.action, mean)
    return (jnp.stack(losses) * valid).sum() / (valid.sum() * varying), squares[0].mean() / varying


def _emphasis(log_deviation: jax.Array, half_square: jax.Array) -> jax.Array:
    """Beta-NLL (Seitzer et al., 2022): a member must not give up on rows by calling them noise.

    An output that is exact but for rare jumps has a tiny typical deviation. In units of that, its
    gradient would drown all others. So the unit is at least half the batch's RMS error.
    """
    deviation = jnp.exp(log_deviation)
    unit = jnp.maximum(deviation.mean(0), jnp.sqrt(half_square.mean(0) / 2))
    return jax.lax.stop_gradient(deviation / unit)
