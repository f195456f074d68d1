"""The units in which the world model works."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp

from mbsac.config.base import Config
from mbsac.core.layout import Layout
from mbsac.core.replay import Replay, Transitions
from mbsac.core.statistics import (
    Moments,
    Normaliser,
    absorb,
    adaptation,
    no_moments,
    no_normaliser,
    or_one,
    standardiser,
)

RANGE_MARGIN = 0.3


class Scales(eqx.Module):
    """How raw quantities map to a member's inputs and outputs.

    The outputs are `next_frame - persistence * frame` and the reward, standardised. So a slow
    channel is predicted by its change, and a channel with no memory by its value.
    """

    observation: Moments
    persistence: jax.Array
    output: Moments
    normaliser: Normaliser
    output_scale: Normaliser
    layout: Layout = eqx.field(static=True)

    @property
    def output_unit(self) -> jax.Array:
        """0 for a constant output."""
        return jnp.where(self.output.deviation > 0, self.output_scale.deviation, 0)

    def raw_output(
        self, observation: jax.Array, next_observation: jax.Array, reward: jax.Array
    ) -> jax.Array:
        newest = self.layout.newest
        innovation = newest(next_observation) - self.persistence * newest(observation)
        return jnp.concatenate([innovation, reward[..., None]], axis=-1)

    def encode(
        self, observation: jax.Array, next_observation: jax.Array, reward: jax.Array
    ) -> jax.Array:
        raw = self.raw_output(observation, next_observation, reward)
        return (raw - self.output_scale.mean) / self.output_scale.deviation

    def decode(
        self, observation: jax.Array, action: jax.Array, output: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The next observation, kept near the range seen so far, and the reward."""
        newest = self.layout.newest
        raw = self.output_scale.mean + self.output_unit * output
        low, high = newest(self.observation.low), newest(self.observation.high)
        margin = RANGE_MARGIN * (high - low)
        frame = raw[..., :-1] + self.persistence * newest(observation)
        frame = jnp.clip(frame, low - margin, high + margin)
        return self.layout.advance(observation, action, frame), raw[..., -1]


def no_scales(config: Config, layout: Layout) -> Scales:
    inputs, outputs = layout.observation_size, layout.frame_size + 1
    normalisers = no_normaliser(config, inputs), Normaliser(jnp.zeros(outputs), jnp.ones(outputs))
    return Scales(
        no_moments(inputs), jnp.ones(outputs - 1), no_moments(outputs), *normalisers, layout
    )


def _lag_correlation(replay: Replay, layout: Layout, start: jax.Array) -> jax.Array:
    """Each channel's correlation with its next value; 1 for a constant channel."""

    def pair_and_change(rows: Transitions) -> jax.Array:
        now, then = layout.newest(rows.observation), layout.newest(rows.next_observation)
        return jnp.stack([now, then, then - now], axis=1)

    moments = absorb(no_moments(3, layout.frame_size), replay, start, pair_and_change)
    now, then, change = moments.deviation
    correlation = (now**2 + then**2 - change**2) / or_one(2 * now * then)
    return jnp.where(now * then > 0, correlation.clip(-1, 1), 1)


def refresh_scales(
    config: Config, old: Scales, observation: Moments, replay: Replay, start: jax.Array
) -> Scales:
    """Take in the rows from `start` on. Persistence is measured once, on the first rows."""
    first = start == 0
    measured = _lag_correlation(replay, old.layout, jnp.where(first, 0, replay.total))
    scales = replace(old, persistence=jnp.where(first, measured, old.persistence))

    def raw_output(rows: Transitions) -> jax.Array:
        return scales.raw_output(rows.observation, rows.next_observation, rows.reward)

    output = absorb(old.output, replay, start, raw_output)
    normaliser = old.normaliser.towards(
        standardiser(observation), adaptation(config, old.observation, replay, start)
    )
    output_scale = old.output_scale.towards(
        Normaliser(output.mean, or_one(output.deviation)),
        adaptation(config, old.output, replay, start),
    )
    return Scales(observation, scales.persistence, output, normaliser, output_scale, old.layout)
