"""Far from the data the members disagree, and an actor can find rewards that are not there."""

import jax
import jax.numpy as jnp

from mbsac.core.returns import Rollout
from mbsac.core.statistics import or_one
from mbsac.model.scales import REWARDS
from mbsac.model.world import WorldModel, predict


def doubted(rollout: Rollout, model: WorldModel, tolerance: float) -> Rollout:
    """Mark the rollouts at whose end the members disagree far more than at the others'.

    Doubt starts at `tolerance` times the median disagreement, and is whole at twice that.
    """
    if not tolerance or model.size == 1:
        return rollout
    end = jax.lax.stop_gradient((rollout.last_observation, rollout.last_action))
    means = jax.vmap(lambda member: predict(member, model.scales, *end).mean)(model.members)
    varies = model.scales.output.deviation > 0
    spread = jnp.sqrt((means.var(0) * varies)[:, :-REWARDS].sum(-1))
    return rollout._replace(doubt=(spread / or_one(tolerance * jnp.median(spread)) - 1).clip(0, 1))
