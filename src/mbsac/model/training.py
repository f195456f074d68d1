"""Fitting the world model to the replay."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from mbsac.config.algorithms import ModelConfig, MSACConfig
from mbsac.core.arrays import Metrics, put
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP
from mbsac.core.optimisation import Trained, adam, descend, start_training
from mbsac.core.replay import NO_ROW, Replay, Transitions
from mbsac.core.statistics import Moments, absorb, no_moments, or_one
from mbsac.model.losses import overshooting_loss, termination_loss
from mbsac.model.world import Member, Scales, WorldModel, new_classifier, new_members

ENDINGS_KEPT = 4_096
ENDINGS_SHARE = 0.25


class Endings(eqx.Module):
    """A ring of the newest terminal rows' numbers. They are too rare to leave to uniform draws."""

    numbers: jax.Array
    total: jax.Array


class ModelState(eqx.Module):
    members: Trained[Member]
    classifier: Trained[MLP]
    scales: Scales
    endings: Endings

    @property
    def model(self) -> WorldModel:
        members, classifier = self.members.parameters, self.classifier.parameters
        return WorldModel(members, classifier, self.scales, self.endings.total > 0)


def _member_optimiser(config: ModelConfig) -> optax.GradientTransformation:
    def for_weights(value: Any, otherwise: Any) -> Any:
        """Stacked weight matrices are the only leaves of the network with three axes."""
        return lambda members: Member(
            jax.tree.map(lambda leaf: value if leaf.ndim == 3 else otherwise, members.network),
            otherwise,
        )

    rate, decay = config.learning_rate, config.weight_decay
    if config.optimiser == "adam":
        return optax.adamw(rate, weight_decay=decay, mask=for_weights(True, False))
    matrices = for_weights(optax.contrib.MuonDimensionNumbers(1, 2), None)
    return optax.contrib.muon(
        rate,
        # After this preconditioning, two iterations fit the model as well as the usual five.
        ns_steps=2,
        preconditioning="aol",
        weight_decay=decay,
        consistent_rms=0.2,
        muon_weight_dimension_numbers=matrices,
    )


def new_model(config: MSACConfig, layout: Layout, key: jax.Array) -> ModelState:
    members_key, classifier_key = jax.random.split(key)
    members = new_members(config.model, layout, config.overshoot, members_key)
    classifier = new_classifier(config.model, layout, classifier_key)
    frame = layout.frame_size
    return ModelState(
        start_training(_member_optimiser(config.model), members),
        start_training(adam(config.model.learning_rate), classifier),
        Scales(no_moments(layout.observation_size), jnp.ones(frame), no_moments(frame + 1), layout),
        Endings(jnp.zeros(ENDINGS_KEPT, jnp.int32), jnp.int32(0)),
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


def refresh_model(
    state: ModelState, observation: Moments, replay: Replay, start: jax.Array
) -> ModelState:
    """Take in the rows from `start` on. Persistence is measured once, on the first rows."""
    scales, first = state.scales, start == 0
    measured = _lag_correlation(replay, scales.layout, jnp.where(first, 0, replay.total))
    persistence = jnp.where(first, measured, scales.persistence)
    scales = replace(scales, observation=observation, persistence=persistence)

    def raw_output(rows: Transitions) -> jax.Array:
        return scales.raw_output(rows.observation, rows.next_observation, rows.reward)

    def note_endings(endings: Endings, numbers: jax.Array, valid: jax.Array) -> Endings:
        ended = valid & (replay.read(numbers).terminated > 0)
        slots = jnp.where(ended, (endings.total + ended.cumsum() - 1) % ENDINGS_KEPT, ENDINGS_KEPT)
        return Endings(put(endings.numbers, slots, numbers), endings.total + ended.sum())

    return replace(
        state,
        scales=replace(scales, output=absorb(scales.output, replay, start, raw_output)),
        endings=replay.fold(note_endings, state.endings, start),
    )


def _with_endings(
    numbers: jax.Array, endings: Endings, replay: Replay, key: jax.Array
) -> jax.Array:
    """Replace a share of the rows by terminal ones and those just before them."""
    count = int(len(numbers) * ENDINGS_SHARE)
    kept = jnp.minimum(endings.total, ENDINGS_KEPT)
    terminal = endings.numbers[jax.random.randint(key, (count,), 0, kept)]
    earlier = replay.before(terminal)
    chosen = jnp.where((jnp.arange(count) % 2 == 1) & (earlier != NO_ROW), earlier, terminal)
    return numbers.at[:count].set(jnp.where(kept > 0, chosen, numbers[:count]))


def model_step(
    config: MSACConfig, state: ModelState, replay: Replay, key: jax.Array
) -> tuple[ModelState, Metrics]:
    """One update of each member, on its own batch, and of the classifier."""
    settings, scales = config.model, state.scales
    rows_key, endings_key = jax.random.split(key)
    count = (settings.members + 1) * settings.batch_size
    numbers = replay.draw(rows_key, count, config.recent_share, config.recent_steps)
    numbers = numbers.reshape(-1, settings.batch_size)

    def member_gradient(member: Member, starts: jax.Array) -> Any:
        sequences = replay.sequences(starts, config.overshoot)
        return jax.value_and_grad(overshooting_loss, has_aux=True)(member, scales, *sequences)

    (loss, error), gradient = jax.vmap(member_gradient)(state.members.parameters, numbers[1:])
    members = descend(_member_optimiser(settings), state.members, gradient)

    batch = replay.read(_with_endings(numbers[0], state.endings, replay, endings_key))
    ending_loss, ending_gradient = jax.value_and_grad(termination_loss)(
        state.classifier.parameters, scales, batch
    )
    classifier = descend(adam(settings.learning_rate), state.classifier, ending_gradient)
    metrics = {
        "model_loss": loss.mean(),
        "model_error": error.mean(),
        "termination_loss": ending_loss,
    }
    return replace(state, members=members, classifier=classifier), metrics
