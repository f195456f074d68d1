"""What keeps the actor from exploiting the model, or from following a few wild gradients."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

from environments import Reach
from mbsac.core.gradients import limit_gradient
from mbsac.core.layout import Layout
from mbsac.core.networks import MLP
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Rows, Transitions
from mbsac.core.statistics import Normaliser
from mbsac.model.focus import first_channels
from mbsac.model.optimism import MEMORY_STEPS, Optimism, no_optimism, refresh_optimism
from mbsac.model.rollout import imagine
from mbsac.model.world import Dynamics
from support import small

KEY = jax.random.key(0)
IDLE = Policy(Normaliser(0.0, 1.0), MLP((jnp.zeros((1, 2)),), (jnp.array([0, -10.0]),), "relu"), 1)


class Squaring(Dynamics):
    """x' = gain * x^2 + noise / 2, and no reward."""

    gain: float = 0
    size = 1

    @property
    def focus(self):
        return first_channels(Layout(1, 1), 0)

    def advance(self, observation, action, member, noise):
        return self.gain * observation**2 + noise / 2, jnp.zeros((len(observation), 2))

    def ending(self, observation, action, following):
        return 0 * following[..., 0]


def test_only_a_row_far_above_the_typical_gradient_is_shortened():
    slopes = jnp.array([[1.0, 0], [0, 0.1], [0, 0], [60, 8]])
    limited = jax.grad(lambda rows: (slopes * limit_gradient(rows, jnp.array([1.0, 10]), 2)).sum())
    # The lengths are 1, 1, 0 and 100, so the typical one is 9.
    assert limited(jnp.ones((4, 2))) == approx(slopes * np.array([[1], [1], [1], [0.18]]))


def test_a_rollout_limits_the_gradient_of_a_path_that_explodes():
    def slopes(limit):
        def total(start):
            return imagine(IDLE, Squaring(1), start, 4, KEY, 0, None, limit).last_observation.sum()

        return jax.grad(total)(jnp.ones((50, 1)).at[0].set(1.5))

    free, limited = slopes(0), slopes(2)
    assert free[0] == approx(16 * 1.5**15) and limited[0] < 3 * 16
    assert limited[1:] == approx(free[1:])


@pytest.mark.parametrize("memory", [0, 0.6])
def test_noise_with_memory_keeps_its_size(memory):
    rollout = imagine(IDLE, Squaring(), jnp.zeros((20_000, 1)), 3, KEY, 1, jnp.float32(memory))
    lags = np.abs(np.arange(3)[:, None] - np.arange(3))
    assert np.cov(2 * rollout.steps.next_observation[..., 0]) == approx(memory**lags, abs=0.04)


def test_optimism_is_the_models_gain_in_value_beside_the_cost_of_its_noise():
    count = 1_000
    zeros = jnp.zeros((count, 1))
    steps = Transitions(zeros, zeros, jnp.full(count, -0.5), zeros + 1, zeros[:, 0])
    replay = Replay(Rows(steps, None, None), jnp.zeros(count, int), jnp.int32(count))

    def measured(start):
        def value(observation, action):
            return 7 * observation[:, 0] * (1 - observation[:, 0]) ** 2 - observation[:, 0] ** 2

        return refresh_optimism(no_optimism(), Squaring(), IDLE, value, replay, start, KEY)

    # The model expects 0 where the plant gives -0.5 - 1. At 0, the value's square term is -15.
    share = 1 - np.exp(-(count - 1) / MEMORY_STEPS)
    assert measured(1) == approx((1.5 * share, 15 / 4 * share), rel=0.15)
    assert measured(0) == (0, 0)


@pytest.mark.parametrize(
    ("gain", "cost", "memory"),
    [(3, 2, 0.5), (1, 2, 0), (-1, 1, 0), (99, 1, 5 / 7), (1, -1, 0), (0, 0, 0)],
)
def test_the_noise_lasts_until_it_costs_what_caution_asks(gain, cost, memory):
    assert Optimism(jnp.float32(gain), jnp.float32(cost)).noise_memory(2) == approx(memory)


def test_an_agent_grows_cautious_when_the_plant_gets_worse_and_explores_less_with_time():
    class Fined(Reach):
        fine = 0

        def reward(self):
            return super().reward() - self.fine

    env = Fined()
    settings = {"caution": 0.5, "gradient_limit": 2, "exploration_fall": 0.5, "update_every": 200}
    agent = small("msac", env, **settings, settling_updates=100).learn(1_700)
    before = agent.learner.metrics["noise_memory"]
    env.fine = 5
    state = agent.learn(200).learner.state
    assert agent.learner.metrics["noise_memory"] > before + 0.2

    def changed(**changes):
        return replace(agent.algorithm, config=replace(agent.config, **changes))

    batch, policy = agent.learner.store.replay.read(jnp.arange(8)), agent.algorithm.policy(state)
    cautious, plain = (
        changed(caution=caution).roll_out(state, batch, KEY, policy).critic.steps.next_observation
        for caution in (0.5, 0)
    )
    assert np.allclose(cautious[0], plain[0]) and not np.allclose(cautious[1], plain[1])

    quiet, loud = (changed(exploration_fall=fall).snapshot(state) for fall in (0.5, 0))
    change = np.array(quiet.output(jnp.zeros(4)) - loud.output(jnp.zeros(4)))
    assert change == approx([0, -np.log(19) / 2], abs=1e-5)
