"""When an imagined step ends its episode: at a channel's limit, or where a classifier says so."""

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.core.networks import MLP
from mbsac.core.statistics import Moments, or_one
from mbsac.model.scales import Scales

NO_LIMIT = 1e30
WITNESSES = 2
SOFTNESS = 0.5


class Limits(eqx.Module):
    """The box that a frame must stay in. `width` is how far from a wall its gradient reaches."""

    low: jax.Array
    high: jax.Array
    width: jax.Array

    def crossed(self, frame: jax.Array) -> jax.Array:
        return ((frame < self.low) | (frame > self.high)).any(-1)

    def __call__(self, frame: jax.Array) -> jax.Array:
        """0 or 1, with the gradient of a smooth step, so that the actor feels a wall coming."""
        beyond = jnp.maximum(self.low - frame, frame - self.high) / self.width
        smooth = jax.nn.sigmoid(beyond.max(-1))
        return self.crossed(frame) + (smooth - jax.lax.stop_gradient(smooth))


def no_limits(size: int) -> Limits:
    return Limits(jnp.full(size, -NO_LIMIT), jnp.full(size, NO_LIMIT), jnp.ones(size))


def find_limits(
    old: Limits, alive: Moments, change: Moments, terminal: jax.Array, valid: jax.Array
) -> Limits:
    """Put a wall where terminal frames lie beyond all frames that did not end an episode.

    A falling robot leaves its usual range in many channels. So each terminal frame is a witness
    only for the wall that explains the most endings, among those that it is beyond.
    """
    outward, edge = jnp.hstack([-terminal, terminal]), jnp.hstack([-alive.low, alive.high])
    beyond = (outward > edge) & valid[:, None]
    chosen = (beyond * beyond.sum(0)).argmax(1)
    witnesses = beyond & (chosen[:, None] == jnp.arange(len(edge)))
    nearest = jnp.where(witnesses, outward, NO_LIMIT).min(0)
    # The midpoint of two neighbouring floats must not round up to the terminal one.
    wall = jnp.minimum((edge + nearest) / 2, jnp.nextafter(nearest, edge))
    # A wall outlasts the memory of its witnesses, until a frame passes it alive.
    known = jnp.hstack([-old.low, old.high])
    known = jnp.where((beyond.sum(0) < WITNESSES) & (known >= edge), known, NO_LIMIT)
    low, high = jnp.split(jnp.where(witnesses.sum(0) >= WITNESSES, wall, known), 2)
    return Limits(-low, high, SOFTNESS * or_one(change.root_mean_square))


class Termination(eqx.Module):
    """`rate` is the share of steps that ended an episode inside the limits.

    The classifier counts once there is one. It adjusts that rate, so it starts from a fair guess.
    """

    limits: Limits
    classifier: MLP
    rate: jax.Array

    def logit(
        self, scales: Scales, observation: jax.Array, action: jax.Array, following: jax.Array
    ) -> jax.Array:
        normalise = scales.normaliser
        inputs = [normalise(observation), action, scales.layout.newest(normalise(following))]
        return self.classifier(jnp.concatenate(inputs, axis=-1))[..., 0] + jnp.log(self.rate)

    def __call__(
        self, scales: Scales, observation: jax.Array, action: jax.Array, following: jax.Array
    ) -> jax.Array:
        """The probability that this step ends the episode."""
        crossed = self.limits(scales.layout.newest(following))

        def classified() -> jax.Array:
            logit = self.logit(scales, observation, action, following)
            return crossed + (1 - crossed) * jax.nn.sigmoid(logit)

        return jax.lax.cond(self.rate > 0, classified, lambda: crossed)
