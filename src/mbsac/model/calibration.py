"""How far the model's errors on steps that it has not yet seen exceed the noise that it expects."""

import jax
import jax.numpy as jnp

from mbsac.core.arrays import take
from mbsac.core.replay import Replay
from mbsac.model.scales import REWARDS
from mbsac.model.world import WorldModel, predict

FIRST_EXCESS = 2.0
"""A model that is fitted to the warm-up alone is too sure of itself."""
MEMORY_STEPS = 1_000
LARGEST_ERROR = 6.0


def refresh_excess(
    old: jax.Array, model: WorldModel, replay: Replay, start: jax.Array
) -> jax.Array:
    """Each channel's running mean of squared errors, in units of the predicted variance.

    The rows from `start` on are new, so the model has not been fitted to them.
    """
    member, scales = take(model.members, 0), model.scales

    def take_in(excess: jax.Array, numbers: jax.Array, valid: jax.Array) -> jax.Array:
        rows = replay.read(numbers)
        mean, log_deviation = predict(member, scales, rows.observation, rows.action)
        error, _ = scales.errors(rows, mean)
        squares = jnp.minimum(jnp.abs(error) * jnp.exp(-log_deviation), LARGEST_ERROR) ** 2
        return excess + valid @ (squares[:, :-REWARDS] - excess) / MEMORY_STEPS

    # The first rows come before there is a model.
    return replay.fold(take_in, old, jnp.where(start == 0, replay.total, start))
