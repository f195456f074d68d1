"""Targets and returns, as functions of arrays."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mbsac.config.base import Config, OffPolicyConfig
from mbsac.core.arrays import Tensor, concatenate, take
from mbsac.core.replay import NO_ROW, Transitions

SHORTEST_HORIZON = 100

Value = Callable[[jax.Array, jax.Array], jax.Array]
"""From observations and actions to values."""


def current_discount(config: Config, steps: Tensor) -> Tensor:
    """A short horizon is learned sooner, and a long one takes fewer risks."""
    if not (isinstance(config, OffPolicyConfig) and config.horizon_growth):
        return config.discount
    horizon = jnp.maximum(config.horizon_growth * steps, SHORTEST_HORIZON)
    return jnp.minimum(1 - 1 / horizon, config.discount)


def bootstrap(
    reward: jax.Array, terminated: jax.Array, next_value: jax.Array, discount: Tensor
) -> jax.Array:
    """A time limit is no termination, so it has no place here."""
    return reward + discount * (1 - terminated) * next_value


class Rollout(NamedTuple):
    """`horizon` imagined steps of a policy, and the action that it would take after them.

    `steps` is `[horizon, batch]`, and `log_probabilities` is `[horizon + 1, batch]`.
    A horizon of 0 needs no model. `doubt`, from 0 to 1, is how little each end can be believed.
    """

    steps: Transitions
    log_probabilities: jax.Array
    last_observation: jax.Array
    last_action: jax.Array
    doubt: jax.Array | None = None

    def first(self, count: int) -> Rollout:
        """The first `count` of the batch."""
        steps, log_probabilities = take(self[:2], jnp.s_[:, :count])
        return Rollout(steps, log_probabilities, *take(self[2:], slice(count)))

    def reached(self, alive: jax.Array) -> jax.Array:
        """The chance of getting to each step, given that of getting to the first."""
        return jnp.concatenate([alive[None], 1 - self.steps.terminated])[:-1].cumprod(0)


def soft_values(
    rollout: Rollout, value: Value, temperature: jax.Array, discount: Tensor
) -> tuple[jax.Array, jax.Array]:
    """The soft value of a rollout's first observations (Eq. 6), with `value` at its end, and
    what followed the action of each step.
    """

    def earlier(later: jax.Array, step: tuple[jax.Array, ...]) -> tuple[jax.Array, jax.Array]:
        reward, terminated, bonus = step
        followed = bootstrap(reward, terminated, later, discount)
        return followed + bonus, followed

    steps, bonuses = rollout.steps, -temperature * rollout.log_probabilities
    last = value(rollout.last_observation, rollout.last_action) + bonuses[-1]
    if rollout.doubt is not None:
        # A doubted end may be worse than the typical one, but no better.
        last -= rollout.doubt * jax.nn.relu(last - jnp.median(jax.lax.stop_gradient(last)))
    return jax.lax.scan(earlier, last, (steps.reward, steps.terminated, bonuses[:-1]), reverse=True)


class Lessons(NamedTuple):
    """Steps that the critics learn from, with their values, and the chance that they happen."""

    steps: Transitions
    targets: jax.Array
    weights: jax.Array


def lessons(
    batch: Transitions,
    rollout: Rollout,
    value: Value,
    temperature: jax.Array,
    discount: Tensor,
    imagined_steps: int = 0,
) -> Lessons:
    """The batch (Eq. 9), then some evenly spaced steps of the rollout that follows it."""
    rollout = rollout.first(len(batch.reward))
    following, followed = soft_values(rollout, value, temperature, discount)
    target = bootstrap(batch.reward, batch.terminated, following, discount)
    imagined = Lessons(rollout.steps, followed, rollout.reached(1 - batch.terminated))
    length, parts = len(followed) + 1, imagined_steps + 1
    chosen = {part * length // parts for part in range(parts)} - {0}
    later = (take(imagined, step - 1) for step in sorted(chosen))
    return concatenate(Lessons(batch, target, jnp.ones_like(target)), *later)


def discounted_sums(terms: jax.Array, successor: jax.Array, decay: float) -> jax.Array:
    """Each term plus `decay` times its successor's sum. A successor is a later index or NO_ROW."""

    def earlier(index: jax.Array, sums: jax.Array) -> jax.Array:
        index = len(terms) - 1 - index
        later = jnp.where(successor[index] == NO_ROW, 0, sums[successor[index]])
        return sums.at[index].add(decay * later)

    return jax.lax.fori_loop(0, len(terms), earlier, terms)
