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
REWARDS = 2
"""A step has one reward if its episode goes on, and another if it ends."""


class Scales(eqx.Module):
    """How raw quantities map to a member's inputs and outputs.

    The outputs are `next_frame - persistence * frame` and the two rewards, standardised. So a
    slow channel is predicted by its change, and a channel with no memory by its value.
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

    def raw_output(self, steps: Transitions) -> tuple[jax.Array, jax.Array]:
        """The outputs of real steps, and which of them are known: each step shows one reward."""
        newest, ended = self.layout.newest, steps.terminated[..., None] > 0
        innovation = newest(steps.next_observation) - self.persistence * newest(steps.observation)
        rewards = jnp.repeat(steps.reward[..., None], REWARDS, axis=-1)
        known = jnp.concatenate([jnp.ones_like(innovation, bool), ~ended, ended], axis=-1)
        return jnp.concatenate([innovation, rewards], axis=-1), known

    def errors(self, steps: Transitions, output: jax.Array) -> tuple[jax.Array, jax.Array]:
        """How far `output` is from real steps, and where that counts. Elsewhere it is 0."""
        raw, known = self.raw_output(steps)
        error = output - (raw - self.output_scale.mean) / self.output_scale.deviation
        counts = known & (self.output.deviation > 0)
        return jnp.where(counts, error, 0), counts

    def decode(
        self, observation: jax.Array, action: jax.Array, output: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The next observation, kept near the range seen so far, and the two rewards."""
        newest = self.layout.newest
        raw = self.output_scale.mean + self.output_unit * output
        low, high = newest(self.observation.low), newest(self.observation.high)
        margin = RANGE_MARGIN * (high - low)
        frame = raw[..., :-REWARDS] + self.persistence * newest(observation)
        frame = jnp.clip(frame, low - margin, high + margin)
        return self.layout.advance(observation, action, frame), raw[..., -REWARDS:]


def no_scales(config: Config, layout: Layout) -> Scales:
    inputs, outputs = layout.observation_size, layout.frame_size + REWARDS
    normalisers = no_normaliser(config, inputs), Normaliser(jnp.zeros(outputs), jnp.ones(outputs))
    persistence = jnp.ones(layout.frame_size)
    return Scales(no_moments(inputs), persistence, no_moments(outputs), *normalisers, layout)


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

    def take_in(seen: Moments, numbers: jax.Array, valid: jax.Array) -> Moments:
        raw, known = scales.raw_output(replay.read(numbers))
        return seen.merged(raw, known & valid[:, None])

    output = replay.fold(take_in, old.output, start)
    normaliser = old.normaliser.towards(
        standardiser(observation), adaptation(config, old.observation, replay, start)
    )
    output_scale = old.output_scale.towards(
        Normaliser(output.mean, or_one(output.deviation)),
        adaptation(config, old.output, replay, start),
    )
    return Scales(observation, scales.persistence, output, normaliser, output_scale, old.layout)
