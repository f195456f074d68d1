"""Fitting the world model. `refocus` takes the whole replay, and the rest the focus's view."""

import functools
from dataclasses import replace
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import optax

from mbsac.config.algorithms import ModelConfig, MSACConfig
from mbsac.core.arrays import Metrics
from mbsac.core.averaging import average_step
from mbsac.core.optimisation import Trained, descend, network_optimiser, settled, start_training
from mbsac.core.replay import Replay
from mbsac.core.statistics import Statistics, no_moments
from mbsac.model.calibration import FIRST_EXCESS, refresh_excess
from mbsac.model.channels import are_spikes, choose_channels
from mbsac.model.curiosity import Curiosity, no_curiosity, refresh_curiosity
from mbsac.model.endings import Endings, classifier_step, no_endings, refresh_endings
from mbsac.model.focus import NO_CHANNEL, Focus
from mbsac.model.losses import overshooting_loss
from mbsac.model.scales import REWARDS, Scales, no_scales, refresh_scales
from mbsac.model.world import Member, WorldModel, new_members

MAX_SCARCITY = 25


class ModelState(eqx.Module):
    members: Trained[Member]
    average_members: Member
    scales: Scales
    endings: Endings
    focus: Focus
    excess: jax.Array
    curiosity: Curiosity
    noise_gradient: bool = eqx.field(static=True)

    @property
    def model(self) -> WorldModel:
        widening = jnp.sqrt(jnp.maximum(self.excess, 1))
        parts = self.average_members, self.scales, self.endings.termination, self.focus
        return WorldModel(*parts, widening, self.noise_gradient)


def _member_optimiser(config: ModelConfig, rows: Any = 1) -> optax.GradientTransformation:
    """The fewer the rows, the sooner a member could learn them by heart."""
    decay = config.weight_decay * jnp.clip(config.ample_steps / rows, 1, MAX_SCARCITY)
    rate = functools.partial(settled, config.learning_rate, config.settling_updates)
    return network_optimiser(config.optimiser, rate, decay, stacked=True)


def new_model(config: MSACConfig, focus: Focus, key: jax.Array) -> ModelState:
    layout, (members_key, classifier_key) = focus.layout, jax.random.split(key)
    members = new_members(config.model, layout, config.overshoot, members_key)
    return ModelState(
        start_training(_member_optimiser(config.model), members),
        members,
        no_scales(config, layout),
        no_endings(config.model, layout, classifier_key),
        focus,
        jnp.full(layout.frame_size, FIRST_EXCESS if config.model.calibrate else 1.0),
        no_curiosity(),
        config.model.noise_gradient,
    )


def refocus(state: ModelState, replay: Replay, start: jax.Array) -> ModelState:
    """Choose the channels from the first rows. One that never changed in those may be a setpoint,
    so it is kept until it turns out to be spikes. Then it reads as a constant again.
    """
    if not state.focus.narrows:
        return state
    focus = jax.lax.cond(start == 0, choose_channels, lambda same, _: same, state.focus, replay)
    scales, endings = state.scales, state.endings
    dropped = (scales.persistence == 1) & are_spikes(endings.alive, endings.change)
    forget = functools.partial(jnp.where, jnp.pad(dropped, (0, REWARDS)))
    return replace(
        state,
        focus=replace(focus, channels=jnp.where(dropped, NO_CHANNEL, focus.channels)),
        scales=replace(scales, output=jax.tree.map(forget, no_moments(), scales.output)),
    )


def refresh_model(
    config: MSACConfig, state: ModelState, statistics: Statistics, replay: Replay, start: jax.Array
) -> ModelState:
    """Take in the rows from `start` on."""
    if config.model.calibrate:
        state = replace(state, excess=refresh_excess(state.excess, state.model, replay, start))
    scales = refresh_scales(config, state.scales, statistics.observation, replay, start)
    endings = refresh_endings(state.endings, scales.layout, replay, start)
    if config.curiosity:
        curiosity = refresh_curiosity(state.curiosity, statistics, endings, replay, start)
        state = replace(state, curiosity=curiosity)
    return replace(state, scales=scales, endings=endings)


def model_step(
    config: MSACConfig, state: ModelState, replay: Replay, key: jax.Array, index: jax.Array
) -> tuple[ModelState, Metrics]:
    """One update of each member, on its own batch, and of the classifier."""
    settings, scales = config.model, state.scales
    rows_key, endings_key, finds_key = jax.random.split(key, 3)
    count = (settings.members + 1) * settings.batch_size
    numbers = replay.draw(rows_key, count, config.recent_share, config.recent_steps)
    numbers = numbers.reshape(-1, settings.batch_size)

    def member_gradient(member: Member, starts: jax.Array) -> Any:
        starts = state.curiosity.recall(replay, starts, finds_key)
        sequences = replay.sequences(starts, config.overshoot)
        return jax.value_and_grad(overshooting_loss, has_aux=True)(member, scales, *sequences)

    (loss, error), gradient = jax.vmap(member_gradient)(state.members.parameters, numbers[1:])
    optimiser = _member_optimiser(settings, replay.total - replay.oldest)
    members = descend(optimiser, state.members, gradient)
    step = average_step(settings.averaging, settings.settling_updates, index)
    average = optax.incremental_update(members.parameters, state.average_members, step)
    endings, metrics = classifier_step(state.endings, scales, replay, numbers[0], endings_key)
    metrics |= {"model_loss": loss.mean(), "model_error": error.mean()}
    return replace(state, members=members, average_members=average, endings=endings), metrics
