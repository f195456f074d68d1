"""Learning termination from the few steps that ended an episode."""

from dataclasses import replace

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from mbsac.config.algorithms import ModelConfig
from mbsac.core.arrays import Metrics
from mbsac.core.layout import Layout
from mbsac.core.marks import Marks, no_marks
from mbsac.core.networks import MLP, uniform_mlp
from mbsac.core.optimisation import Trained, adam, descend, start_training
from mbsac.core.replay import Replay
from mbsac.core.statistics import Moments, no_moments
from mbsac.model.scales import Scales
from mbsac.model.termination import Limits, Termination, find_limits, no_limits

ENDINGS_SHARE = 1 / 8
CLASSIFIER_RATE = 1e-3


class Endings(eqx.Module):
    """`unexplained` are the `terminal` rows inside the limits; `rate` is their share of steps."""

    alive: Moments
    change: Moments
    terminal: Marks
    limits: Limits
    unexplained: Marks
    rate: jax.Array
    classifier: Trained[MLP]

    @property
    def termination(self) -> Termination:
        return Termination(self.limits, self.classifier.parameters, self.rate)


def no_endings(config: ModelConfig, layout: Layout, key: jax.Array) -> Endings:
    frame = layout.frame_size
    sizes = (layout.observation_size + layout.action_size + frame, *config.termination_hidden, 1)
    classifier = start_training(adam(CLASSIFIER_RATE), uniform_mlp(key, sizes, config.activation))
    nothing, limits = no_moments(frame), no_limits(frame)
    return Endings(nothing, nothing, no_marks(), limits, no_marks(), jnp.float32(0), classifier)


def refresh_endings(old: Endings, layout: Layout, replay: Replay, start: jax.Array) -> Endings:
    """Take in the rows from `start` on, and find the limits anew."""

    def take_in(seen: Endings, numbers: jax.Array, valid: jax.Array) -> Endings:
        rows = replay.read(numbers)
        now, then = layout.newest(rows.observation), layout.newest(rows.next_observation)
        ended = rows.terminated > 0
        return replace(
            seen,
            alive=seen.alive.merged(jnp.where(ended[:, None], now, then), valid),
            change=seen.change.merged(then - now, valid),
            terminal=seen.terminal.with_rows(numbers, valid & ended),
        )

    seen = replay.fold(take_in, old, start)
    terminal = seen.terminal
    stored = terminal.numbers >= replay.oldest
    numbers = jnp.maximum(terminal.numbers, replay.oldest)
    frames = layout.newest(replay.read(numbers).next_observation)
    limits = find_limits(old.limits, seen.alive, seen.change, frames, stored)
    unexplained = no_marks().with_rows(numbers, stored & ~limits.crossed(frames))
    rate = unexplained.total / jnp.maximum(stored.sum(), 1) * terminal.total / replay.total
    return replace(seen, limits=limits, unexplained=unexplained, rate=rate)


def classifier_step(
    endings: Endings, scales: Scales, replay: Replay, numbers: jax.Array, key: jax.Array
) -> tuple[Endings, Metrics]:
    """Fit the unexplained endings. Too rare for uniform draws, they replace a share of the rows."""
    count = int(len(numbers) * ENDINGS_SHARE)

    def loss(classifier: MLP) -> jax.Array:
        batch = replay.read(endings.unexplained.lead(replay, numbers, count, key))
        crossed = endings.limits.crossed(scales.layout.newest(batch.next_observation))
        logit = replace(endings.termination, classifier=classifier).logit(
            scales, batch.observation, batch.action, batch.next_observation
        )
        # The logit is trained with the odds that this adds, so that without them it is calibrated.
        added_odds = jnp.log1p(count / ((len(numbers) - count) * endings.rate))
        errors = optax.sigmoid_binary_cross_entropy(logit + added_odds, batch.terminated)
        return (errors * ~crossed).mean()

    def fit(old: Trained[MLP]) -> tuple[Trained[MLP], jax.Array]:
        value, gradient = jax.value_and_grad(loss)(old.parameters)
        return descend(adam(CLASSIFIER_RATE), old, gradient), value

    new, value = jax.lax.cond(endings.rate > 0, fit, lambda old: (old, 0.0), endings.classifier)
    return replace(endings, classifier=new), {"termination_loss": value}
