"""Tree search with an exact model."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from pytest import approx

from mbsac.config.algorithms import PlannerConfig
from mbsac.core.networks import MLP
from mbsac.core.policy import Policy
from mbsac.core.statistics import Normaliser
from mbsac.model.planner import LEAF, Knowledge, grow
from mbsac.model.world import Dynamics


class Climb(Dynamics):
    """The state is (height, time). Climbing costs at once, and pays only at the third step."""

    trap: float = np.inf
    size = 1
    frame_size = 2

    def advance(self, observation, action, member, noise):
        height, time = observation[:, 0] + action[:, 0], observation[:, 1]
        reward = -0.3 * action[:, 0] + (time == 2) * 3 * jnp.maximum(height - 0.8, 0)
        return jnp.stack([height, time + 1], axis=1), jnp.stack([reward, reward], axis=1)

    def ending(self, observation, action, following):
        return (following[:, 0] > self.trap) * 1.0


@functools.cache
def search(horizon, rounds, objective="rewards", trap=np.inf):
    """200 trees under a policy that is centred on doing nothing."""
    network = MLP((jnp.zeros((2, 2)),), (jnp.zeros(2),), "relu")
    policy = Policy(Normaliser(0.0, 1.0), network, 1)
    knowledge = Knowledge(policy, Climb(trap), lambda observation, _: 10 * observation[:, 0], 0.5)
    config = PlannerConfig(horizon, objective, branches=4, rounds=rounds, width=2, exploration=3)
    one = functools.partial(grow, config, knowledge, jnp.zeros(2), explore=True)
    return jax.tree.map(np.array, jax.jit(jax.vmap(one))(jax.random.split(jax.random.key(0), 200)))


def first_actions(trees):
    return np.take_along_axis(
        trees.edges.action[:, 0, :, 0], trees.value[:, 0].argmax(1)[:, None], 1
    )


def test_it_finds_a_delayed_reward_that_a_one_step_choice_misses():
    assert first_actions(search(horizon=0, rounds=1)).mean() < -0.4
    assert first_actions(search(horizon=2, rounds=11)).mean() > 0.4


def test_more_budget_finds_better_plans():
    """With an exact model, a root's value is the return of a plan that can really be followed."""
    returns = [search(2, rounds).value[:, 0].max(1).mean() for rounds in (1, 3, 11)]
    assert returns[0] + 0.5 < returns[1] < returns[2] - 0.3


def test_values_are_backed_up_along_a_real_tree():
    tree = jax.tree.map(lambda leaf: leaf[0], search(2, 11))
    nodes, branches = np.nonzero(tree.child != LEAF)
    children = tree.child[nodes, branches]
    assert len(set(children)) == 20 and set(tree.depth[children]) == {1, 2}
    assert tree.edges.observation[children, 0] == approx(
        tree.edges.next_observation[nodes, branches]
    )
    best = tree.edges.reward[nodes, branches] + tree.value[children].max(1)
    assert tree.value[nodes, branches] == approx(best)


def test_the_budget_goes_to_promising_branches():
    before, after = search(2, 1, "value"), search(2, 2, "value")
    expanded, ranks = after.child[:, 0] != LEAF, before.value[:, 0].argsort(1).argsort(1)
    assert np.array_equal(before.edges.action[:, 0], after.edges.action[:, 0])
    assert np.array_equal(expanded, ranks >= 2)


def test_the_value_objective_adds_the_discounted_critic_unless_the_episode_ends():
    trees = search(0, 1, "value", trap=0.5)
    action = trees.edges.action[:, 0, :, 0]
    assert trees.value[:, 0] == approx(
        -0.3 * action + 0.5 * 10 * action * (action <= 0.5), abs=1e-5
    )
