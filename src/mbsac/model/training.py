"""Fitting the world model to the replay."""

from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from mbsac.config.algorithms import ModelConfig, MSACConfig
from mbsac.core.arrays import Metrics
from mbsac.core.layout import Layout
from mbsac.core.optimisation import Trained, descend, start_training
from mbsac.core.replay import Replay
from mbsac.core.statistics import Moments
from mbsac.model.endings import Endings, classifier_step, no_endings, refresh_endings
from mbsac.model.losses import overshooting_loss
from mbsac.model.scales import Scales, no_scales, refresh_scales
from mbsac.model.world import Member, WorldModel, new_members


class ModelState(eqx.Module):
    members: Trained[Member]
    average_members: Member
    scales: Scales
    endings: Endings

    @property
    def model(self) -> WorldModel:
        return WorldModel(self.average_members, self.scales, self.endings.termination)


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
    return ModelState(
        start_training(_member_optimiser(config.model), members),
        members,
        no_scales(layout),
        no_endings(config.model, layout, classifier_key),
    )


def refresh_model(
    state: ModelState, observation: Moments, replay: Replay, start: jax.Array
) -> ModelState:
    """Take in the rows from `start` on."""
    return replace(
        state,
        scales=refresh_scales(state.scales, observation, replay, start),
        endings=refresh_endings(state.endings, state.scales.layout, replay, start),
    )


def model_step(
    config: MSACConfig, state: ModelState, replay: Replay, key: jax.Array, index: jax.Array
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
    step = jnp.maximum(settings.averaging, 1 / (index + 1))  # It forgets the random start at once.
    average = optax.incremental_update(members.parameters, state.average_members, step)
    endings, metrics = classifier_step(state.endings, scales, replay, numbers[0], endings_key)
    metrics |= {"model_loss": loss.mean(), "model_error": error.mean()}
    return ModelState(members, average, scales, endings), metrics
