"""Running moments of the data, which make the user's units irrelevant."""

from collections.abc import Callable
from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.base import Config
from mbsac.core.arrays import HostModule, Tensor, namespace
from mbsac.core.replay import Replay, Transitions

STANDARD_CLIP = 10.0
RANGE_FLOOR = 0.05
KNEE = 3.0
LARGEST_LAG = 4.0
MEMORY_OF_A_ROW = 10.0


class Moments(eqx.Module):
    count: jax.Array
    mean: jax.Array
    variance: jax.Array
    low: jax.Array
    high: jax.Array

    @property
    def deviation(self) -> jax.Array:
        """Exactly 0 for a constant channel, whatever rounding did to its variance."""
        return jnp.where(self.high > self.low, jnp.sqrt(self.variance), 0.0)

    @property
    def root_mean_square(self) -> jax.Array:
        return jnp.sqrt(self.variance + self.mean**2)

    def merged(self, values: jax.Array, valid: jax.Array) -> Moments:
        """Add the valid ones of `values`. `valid` has a flag for each row, or for each value."""
        valid = jnp.expand_dims(valid, range(valid.ndim, values.ndim))
        added = valid.sum(0)
        weights = valid / jnp.maximum(added, 1)
        # Measuring from the first row keeps the precision of a channel with a large offset.
        mean = values[0] + (weights * (values - values[0])).sum(0)
        variance = (weights * (values - mean) ** 2).sum(0)
        share, shift = added / jnp.maximum(self.count + added, 1), mean - self.mean
        return Moments(
            self.count + added,
            self.mean + share * shift,
            (1 - share) * (self.variance + share * shift**2) + share * variance,
            jnp.minimum(self.low, values.min(0, where=valid, initial=jnp.inf)),
            jnp.maximum(self.high, values.max(0, where=valid, initial=-jnp.inf)),
        )


def no_moments(*shape: int) -> Moments:
    zeros, infinity = jnp.zeros(shape), jnp.full(shape, jnp.finfo(jnp.float32).max, jnp.float32)
    return Moments(zeros, zeros, zeros, infinity, -infinity)


def absorb(
    moments: Moments, replay: Replay, start: jax.Array, of: Callable[[Transitions], jax.Array]
) -> Moments:
    """Add a quantity of the replay's rows from `start` on."""
    return replay.fold(
        lambda carry, numbers, valid: carry.merged(of(replay.read(numbers)), valid), moments, start
    )


def or_one(scale: jax.Array) -> jax.Array:
    return jnp.where(scale > 0, scale, 1.0)


class Normaliser(HostModule):
    """If it `compresses`, standard scores beyond `KNEE` grow only as their square root."""

    mean: Tensor
    deviation: Tensor
    clip: float = eqx.field(static=True, default=STANDARD_CLIP)
    compresses: bool = eqx.field(static=True, default=False)

    def __call__(self, x: Tensor) -> Tensor:
        xp, score = namespace(x), (x - self.mean) / self.deviation
        if self.compresses:
            # Beyond this the clip holds anyway, and a square could overflow.
            score = xp.minimum(xp.maximum(score, -(self.clip**2)), self.clip**2)
            score = score / xp.sqrt(xp.sqrt(1 + (score / KNEE) ** 2))
        return xp.minimum(xp.maximum(score, -self.clip), self.clip)

    def towards(self, target: Normaliser, share: jax.Array | None) -> Normaliser:
        """Go a share of the way, or all of it. A deviation never lags far behind."""
        if share is None:
            return replace(self, mean=target.mean, deviation=target.deviation)
        lag = (self.deviation / target.deviation) ** (1 - share)
        return replace(
            self,
            mean=target.mean + (1 - share) * (self.mean - target.mean),
            deviation=target.deviation * lag.clip(1 / LARGEST_LAG, LARGEST_LAG),
        )


def no_normaliser(config: Config, size: int) -> Normaliser:
    return Normaliser(jnp.zeros(size), jnp.ones(size), compresses=config.scale_memory > 0)


def adaptation(config: Config, old: Moments, replay: Replay, start: jax.Array) -> jax.Array | None:
    """How far each channel's scale follows its moments, for the rows from `start` on.

    One unusual episode can triple a deviation. Were that taken over at once, every network would
    misread the usual states. A scale is not kept if its channel was constant, nor for long if it
    rests on few rows.
    """
    if not config.scale_memory:
        return None
    memory = jnp.clip(MEMORY_OF_A_ROW * start, 1, config.scale_memory)
    return jnp.where(old.deviation > 0, jnp.minimum((replay.total - start) / memory, 1), 1)


def standardiser(moments: Moments) -> Normaliser:
    """The floor keeps a channel that is mostly still from exploding when it moves."""
    floor = RANGE_FLOOR * jnp.maximum(moments.high - moments.low, 0)
    return Normaliser(moments.mean, or_one(jnp.maximum(moments.deviation, floor)))


class Statistics(eqx.Module):
    """Moments of the first `rows` rows, and the scales that the networks take from them."""

    rows: jax.Array
    observation: Moments
    reward: Moments
    normaliser: Normaliser
    reward_scale: jax.Array


def no_statistics(config: Config, size: int) -> Statistics:
    identity = no_normaliser(config, size)
    if not config.standardise_observations:
        identity = replace(identity, clip=float(jnp.finfo(jnp.float32).max), compresses=False)
    return Statistics(jnp.int32(0), no_moments(size), no_moments(), identity, jnp.float32(1))


def refreshed(config: Config, old: Statistics, replay: Replay) -> Statistics:
    """Take in the rows that have arrived since the last call."""
    observation = absorb(old.observation, replay, old.rows, lambda rows: rows.observation)
    # Terminal observations occur only as next observations, and the range must hold them.
    observation = absorb(observation, replay, old.rows, lambda rows: rows.next_observation)
    reward = absorb(old.reward, replay, old.rows, lambda rows: rows.reward)
    normaliser = old.normaliser.towards(
        standardiser(observation), adaptation(config, old.observation, replay, old.rows)
    )
    return Statistics(
        replay.total,
        observation,
        reward,
        normaliser if config.standardise_observations else old.normaliser,
        or_one(reward.root_mean_square) if config.scale_rewards else old.reward_scale,
    )
