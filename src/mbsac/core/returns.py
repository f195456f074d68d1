"""Targets and returns, as functions of arrays."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mbsac.core.replay import NO_ROW, Transitions

Value = Callable[[jax.Array, jax.Array], jax.Array]
"""From observations and actions to values."""


def bootstrap(
    reward: jax.Array, terminated: jax.Array, next_value: jax.Array, discount: float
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


def soft_return(
    rollout: Rollout, value: Value, temperature: jax.Array, discount: float
) -> jax.Array:
    """The soft value of a rollout's first observations (Eq. 6), with `value` at its end."""
    entropy_bonus = [
        -temperature * log_probability for log_probability in rollout.log_probabilities
    ]
    total = value(rollout.last_observation, rollout.last_action) + entropy_bonus.pop()
    for step in reversed(rollout.steps):
        total = bootstrap(step.reward, step.terminated, total, discount) + entropy_bonus.pop()
    return total


def discounted_sums(terms: jax.Array, successor: jax.Array, decay: float) -> jax.Array:
    """Each term plus `decay` times its successor's sum. A successor is a later index or NO_ROW."""

    def earlier(index: jax.Array, sums: jax.Array) -> jax.Array:
        index = len(terms) - 1 - index
        later = jnp.where(successor[index] == NO_ROW, 0, sums[successor[index]])
        return sums.at[index].add(decay * later)

    return jax.lax.fori_loop(0, len(terms), earlier, terms)
