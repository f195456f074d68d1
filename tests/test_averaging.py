"""The networks in use are running averages of those that learn."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from pytest import approx

from environments import Reach
from mbsac.core.averaging import AveragePolicy, average_step
from mbsac.core.networks import MLP
from mbsac.core.policy import Policy
from mbsac.core.statistics import Normaliser
from support import small, stored


def quickly_averaging():
    changes = {"model.averaging": 0.5, "model.settling_updates": 200}
    changes |= {"policy_averaging": 0.5, "settling_updates": 20}
    return small("msac", Reach, update_every=1, **changes)


def line(weight, mean, deviation):
    network = MLP((jnp.full((1, 1), float(weight)),), (jnp.zeros(1),), "relu")
    return Policy(Normaliser(jnp.float32([mean]), jnp.float32([deviation])), network, 1)


def average_of(old, new, step, updates=1):
    start = AveragePolicy(old, jnp.zeros(1))
    return jax.lax.fori_loop(0, updates, lambda _, so_far: so_far.towards(new, step), start).policy


@pytest.mark.parametrize(
    "pair",
    [
        lambda state: (state.world.members.parameters, state.world.model.members),
        lambda state: (state.soft.actor.parameters, state.soft.average.policy.network),
    ],
    ids=["members", "actor"],
)
def test_the_networks_in_use_are_a_running_average_whose_step_settles(pair):
    agent = quickly_averaging().learn(100)
    before = ravel_pytree(pair(agent.learner.state)[1])[0]
    live, average = (ravel_pytree(each)[0] for each in pair(agent.learn(1).learner.state))
    assert np.array(average) == approx(np.array(0.75 * before + 0.25 * live), abs=1e-6)
    assert not np.allclose(average, live)


def test_updates_on_logged_steps_do_not_lengthen_the_policys_average():
    agent = quickly_averaging()
    steps = stored(small("msac", Reach).learn(99)).transitions
    for _ in range(2):
        agent.add_data(
            observations=steps.observation,
            actions=steps.action,
            rewards=steps.reward,
            next_observations=steps.next_observation,
        )
    before = ravel_pytree(agent.learn(0).learner.policy.network)[0]
    average = ravel_pytree(agent.learn(1).learner.policy.network)[0]
    live = ravel_pytree(agent.learner.state.soft.actor.parameters)[0]
    # Only the 20 initial updates count, as they would without a log.
    assert np.array(average) == approx(np.array(0.75 * before + 0.25 * live), abs=1e-6)


def test_an_average_starts_as_the_mean_of_its_updates_and_a_step_of_1_stays_off():
    assert average_step(0.01, 10, jnp.int32(3)) == 0.25
    assert average_step(1, 10, jnp.int32(30)) == 1


def test_old_weights_are_not_used_with_new_scales():
    """The actor has followed its scale, so it acts as before, and so must the average."""
    old, new, seen = line(1, 0, 1), line(1.2, 0, 1.2), jnp.array([0.5])
    assert average_of(old, new, 0.25)(seen) == approx(np.array(old(seen)), rel=0.005)
    assert average_of(old, line(1, 2, 1), 0.25).normaliser.mean == approx([0.5])


def test_small_steps_add_up_beside_a_large_offset():
    average = average_of(line(1, 1e5, 1), line(1, 1e5 + 1, 1), 1e-4, updates=10_000)
    assert average.normaliser.mean - 1e5 == approx([1 - np.exp(-1)], abs=0.01)


def test_a_channel_that_was_constant_soon_gets_its_scale():
    average = average_of(line(1, 0, 1), line(1, 0, 1e-6), 0.002)
    assert average.normaliser.deviation == approx([4e-6], rel=1e-3)
