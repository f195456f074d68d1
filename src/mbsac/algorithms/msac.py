"""Model-Based Soft Actor-Critic: Algorithm 1 of Chien and Yang (2021).

select an action by planning (Eq. 11)                    explore
update the world model with overshooting                 update_model
sample transitions, roll out, collect on-policy data     update
update actor (Eq. 10), critics (Eq. 9) and targets       update, through SAC's soft_update
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from mbsac.algorithms.base import NO_EXTRAS, Algorithm, Phase
from mbsac.algorithms.sac import (
    Rollouts,
    SoftState,
    new_soft_state,
    sample_on_host,
    separate_rollouts,
    soft_policy,
    soft_update,
)
from mbsac.config.algorithms import MSACConfig
from mbsac.core.arrays import Metrics
from mbsac.core.critic import ActionValue, action_value
from mbsac.core.marks import Marks, mark_starts, no_marks
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Transitions
from mbsac.core.returns import Rollout, current_discount
from mbsac.core.statistics import refreshed
from mbsac.model.curiosity import curious
from mbsac.model.doubt import doubted
from mbsac.model.experience import Imagined, mixed, no_imagined, real_batch, remember
from mbsac.model.focus import first_channels
from mbsac.model.planner import Knowledge, plan
from mbsac.model.rollout import imagine
from mbsac.model.training import ModelState, model_step, new_model, refocus, refresh_model
from mbsac.model.world import WorldModel

PAPER_HORIZON = 3
OWN_STARTS_SHARE = 1 / 16


class MSACState(eqx.Module):
    """`model` and `silence` are `world`'s as the round began, so that both can learn at once."""

    soft: SoftState
    world: ModelState
    model: WorldModel
    imagined: Imagined
    starts: Marks
    silence: jax.Array


@dataclass(frozen=True)
class ModelBasedSoftActorCritic(Algorithm[MSACConfig, MSACState]):
    config_type = MSACConfig

    def init(self, key: jax.Array) -> MSACState:
        config, focus = self.config, first_channels(self.layout, self.config.channels)
        world, layout = new_model(config, focus, jax.random.fold_in(key, 2)), focus.layout
        soft = new_soft_state(config, layout, key)
        imagined = no_imagined(config, layout)
        return MSACState(soft, world, world.model, imagined, no_marks(), jnp.int32(0))

    def explore(
        self,
        snapshot: Knowledge[WorldModel] | Policy,
        observation: np.ndarray,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        if isinstance(snapshot, Policy):
            return sample_on_host(snapshot, observation, rng), NO_EXTRAS
        action = plan(self.config.planner, snapshot, observation, int(rng.integers(2**31)), True)
        return np.array(action), NO_EXTRAS

    def update_model(
        self, state: MSACState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[MSACState, Metrics]:
        replay = state.world.focus.view(replay)
        world, metrics = model_step(self.config, state.world, replay, key, index)
        return replace(state, world=world), metrics

    def update(
        self, state: MSACState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[MSACState, Metrics]:
        config = self.config
        batch_key, rollout_key, mixing_key, keeping_key = jax.random.split(key, 4)
        share = config.imagined_share if any(config.horizons) else 0

        real = real_batch(config, state.starts, state.model.focus.view(replay), batch_key)
        batch, depth = mixed(real, state.imagined, share, mixing_key)
        roll = functools.partial(self.roll_out, state, batch, rollout_key)
        soft, rollouts, metrics = soft_update(
            config, state.soft, batch, roll, index, replay.logged, config.rollout_targets
        )

        if rollouts.critic.doubt is not None:
            metrics["doubt"] = rollouts.critic.doubt.mean()

        imagined = state.imagined
        if share:
            # Only the critic's rollout starts after the batch's step, which may have ended.
            rollout = rollouts.critic if config.rollout else rollouts.actor
            alive = 1 - batch.terminated if config.rollout else rollouts.weights
            imagined = remember(config, imagined, rollout, depth, alive, keeping_key)
        return replace(state, soft=soft, imagined=imagined), metrics

    def roll_out(
        self, state: MSACState, batch: Transitions, key: jax.Array, policy: Policy
    ) -> Rollouts:
        """With equal horizons, one rollout serves the actor and the critic."""
        config = self.config

        def roll(observation: jax.Array, horizon: int, key: jax.Array) -> Rollout:
            rollout = imagine(policy, state.model, observation, horizon, key)
            rollout = doubted(rollout, state.model, config.doubt if horizon else 0)
            return curious(rollout, state.soft.statistics, state.silence, config.curiosity)

        actor_horizon, horizon = config.horizons
        if not horizon or actor_horizon != horizon:
            return separate_rollouts(roll, batch, config.horizons, key)
        # An episode's first observation is no step's next one, yet the actor must learn there.
        own_starts = batch.observation[: math.ceil(len(batch.reward) * OWN_STARTS_SHARE)]
        rollout = roll(jnp.concatenate([batch.next_observation, own_starts]), horizon, key)
        weights = jnp.concatenate([1 - batch.terminated, jnp.ones(len(own_starts))])
        return Rollouts(rollout, weights, rollout)

    def phases(self) -> tuple[Phase, ...]:
        model, (statistics, update) = self.config.model, super().phases()

        def model_updates_due(steps: int) -> int:
            return model.initial_updates + int(steps * model.updates_per_step)

        def adopt_model(state: MSACState, *_: object) -> tuple[MSACState, Metrics]:
            return replace(state, model=state.world.model), {}

        fitting = (
            Phase("model", self.update_model, model_updates_due, ("world",), aside=True),
            Phase("first_model", adopt_model, lambda steps: 1, ("world", "model")),
        )
        update = update._replace(fields=("soft", "model", "imagined", "starts", "silence"))
        return (statistics, *fitting, update) if model.enabled else (statistics, update)

    def refresh(
        self, state: MSACState, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[MSACState, Metrics]:
        config, old = self.config, state.soft.statistics
        world = refocus(state.world, replay, old.rows)
        replay = world.focus.view(replay)
        new = refreshed(config, old, replay)
        world = refresh_model(config, world, new, replay, old.rows)
        soft = replace(state.soft, statistics=new)
        starts = mark_starts(state.starts, replay, old.rows)
        silence = world.curiosity.silence
        return MSACState(soft, world, world.model, state.imagined, starts, silence), {}

    def policy(self, state: MSACState) -> Policy:
        return state.model.focus.widen_policy(state.soft.average.policy)

    def snapshot(self, state: MSACState) -> Knowledge | Policy:
        config, policy = self.config, soft_policy(state.soft, state.soft.actor.parameters)
        if config.planner.horizon and config.model.enabled:
            return self._knowledge(state, policy)
        return state.model.focus.widen_policy(policy)

    def value(self, state: MSACState, observation: jax.Array, action: jax.Array) -> jax.Array:
        return self._critic(state)(state.model.focus.narrow(observation), action)

    def world_model(self, state: MSACState) -> WorldModel:
        return state.world.model if self.config.model.enabled else super().world_model(state)

    def planner(self, state: MSACState) -> Callable[[np.ndarray], np.ndarray]:
        search = replace(self.config.planner, horizon=self.config.planner.horizon or PAPER_HORIZON)
        knowledge = self._knowledge(state, state.soft.average.policy)
        return lambda observation: np.array(plan(search, knowledge, observation, 0, False))

    def _knowledge(self, state: MSACState, policy: Policy) -> Knowledge[WorldModel]:
        discount = jnp.float32(current_discount(self.config, state.soft.statistics.rows))
        return Knowledge(policy, self.world_model(state), self._critic(state), discount)

    def _critic(self, state: MSACState) -> ActionValue:
        return action_value(self.config, state.soft.statistics, state.soft.critics.parameters)
