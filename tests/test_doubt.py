"""Distrust of the imagined states on which the members disagree."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from pytest import approx

from environments import Reach
from mbsac.core.arrays import take
from mbsac.core.returns import soft_values
from mbsac.model.doubt import doubted
from mbsac.model.rollout import imagine
from support import small, stored


def ending_at(observation):
    """Rollouts of no steps."""
    agent = small("msac", Reach)
    policy = agent.learner.algorithm.policy(agent.learner.state)
    return imagine(policy, None, jnp.asarray(observation), 0, jax.random.key(0))


def test_states_far_from_the_data_are_doubted():
    agent = small("msac", Reach, warmup=500, **{"model.initial_updates": 1_000}).learn(500)
    model, seen = agent.learner.state.model, stored(agent).transitions.observation[:100]
    rollout = ending_at(jnp.concatenate([seen, seen[:10] + 20]))
    doubt = doubted(rollout, model, 3).doubt
    assert doubt[:100].mean() < 0.1 and doubt[100:].min() == 1
    alike = replace(model, members=take(model.members, jnp.array([0, 0])))
    assert not doubted(rollout, alike, 3).doubt.any()


def test_a_doubted_end_is_worth_no_more_than_the_median():
    values = jnp.array([1.0, 2, 3, 7, 7])
    rollout = ending_at(jnp.zeros((5, 4)))._replace(doubt=jnp.array([1, 0, 0, 0.25, 1]))
    returns, _ = soft_values(rollout, lambda observation, action: values, 0.0, 0.9)
    assert returns == approx([1, 2, 3, 6, 3])
