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

    `log_probabilities` has `horizon + 1` entries. A horizon of 0 needs no model.
    """

    steps: tuple[Transitions, ...]
    log_probabilities: tuple[jax.Array, ...]
    last_observation: jax.Array
    last_action: jax.Array


def soft_action_values(
    rollout: Rollout, value: Value, temperature: jax.Array, discount: Tensor
) -> list[jax.Array]:
    """What followed each action of a rollout, with `value` for the last one."""
    values = [value(rollout.last_observation, rollout.last_action)]
    for step, later in zip(rollout.steps[::-1], rollout.log_probabilities[:0:-1], strict=True):
        following = values[-1] - temperature * later
        values.append(bootstrap(step.reward, step.terminated, following, discount))
    return values[::-1]


def soft_return(
    rollout: Rollout, value: Value, temperature: jax.Array, discount: Tensor
) -> jax.Array:
    """The soft value of a rollout's first observations (Eq. 6), with `value` at its end."""
    first = soft_action_values(rollout, value, temperature, discount)[0]
    return first - temperature * rollout.log_probabilities[0]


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
    rollout = take(rollout, slice(len(batch.reward)))
    steps = (batch, *rollout.steps)
    # The batch's own action has no entropy bonus, so its log-probability is never read.
    whole = rollout._replace(
        steps=steps, log_probabilities=(batch.reward, *rollout.log_probabilities)
    )
    targets = soft_action_values(whole, value, temperature, discount)
    alive = [jnp.ones_like(batch.reward)]
    for step in steps:
        alive.append(alive[-1] * (1 - step.terminated))
    chosen = {part * len(steps) // (imagined_steps + 1) for part in range(imagined_steps + 1)}
    return concatenate(*(Lessons(steps[t], targets[t], alive[t]) for t in sorted(chosen)))


def discounted_sums(terms: jax.Array, successor: jax.Array, decay: float) -> jax.Array:
    """Each term plus `decay` times its successor's sum. A successor is a later index or NO_ROW."""

    def earlier(index: jax.Array, sums: jax.Array) -> jax.Array:
        index = len(terms) - 1 - index
        later = jnp.where(successor[index] == NO_ROW, 0, sums[successor[index]])
        return sums.at[index].add(decay * later)

    return jax.lax.fori_loop(0, len(terms), earlier, terms)
