"""Running averages of networks, which are steadier than the networks that learn."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike

from mbsac.core.optimisation import settled
from mbsac.core.policy import Policy


def average_step(first: float, pace: int, index: jax.Array, delay: ArrayLike = 0) -> jax.Array:
    """It forgets the random start at once, and settles after `delay` updates. 1 stays 1."""
    step = settled(first, pace if first < 1 else 0, jnp.maximum(index - delay, 0))
    return jnp.maximum(step, 1 / (index + 1))


class AveragePolicy(eqx.Module):
    """Scales drift, and the weights follow them. So an average of weights needs that of scales.

    `centred` has the newest means, and `lag` leads from there to the average ones. Added to a
    large offset, the average's small steps would be lost to rounding.
    """

    centred: Policy
    lag: jax.Array

    @property
    def policy(self) -> Policy:
        scales = self.centred.normaliser
        return replace(self.centred, normaliser=replace(scales, mean=scales.mean + self.lag))

    def towards(self, live: Policy, step: jax.Array) -> AveragePolicy:
        old, new = self.centred.normaliser, live.normaliser
        centred = replace(
            live,
            normaliser=replace(old.towards(new, step), mean=new.mean),
            network=optax.incremental_update(live.network, self.centred.network, step),
        )
        return AveragePolicy(centred, (1 - step) * (self.lag + (old.mean - new.mean)))
