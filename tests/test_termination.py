"""How the world model learns where episodes end."""

import jax
import jax.numpy as jnp
import numpy as np
from pytest import approx

import mbsac
from environments import Cliff, Counter, Reach
from mbsac.core.statistics import no_moments
from mbsac.model.termination import NO_LIMIT, Limits, find_limits, no_limits
from support import small


def limits_of(terminal, valid=None, old=None):
    """Frames that did not end an episode span [-1, 1] in both channels."""
    alive = no_moments(2).merged(jnp.array([[-1.0, -1], [1, 1]]), jnp.ones(2, bool))
    valid = np.ones(len(terminal), bool) if valid is None else np.array(valid)
    return find_limits(old or no_limits(2), alive, alive, jnp.array(terminal, float), valid)


def test_a_limit_lies_between_the_last_living_frame_and_the_first_terminal_one():
    limits = limits_of([[-1.2, 0], [-1.5, 0], [0, 3], [0, 2]])
    assert limits.low == approx([-1.1, -NO_LIMIT]) and limits.high == approx([NO_LIMIT, 1.5])
    assert limits(jnp.array([[-1.05, 1.4], [-1.15, 0], [9, 1.6]])).tolist() == [0, 1, 1]


def test_a_channel_that_only_goes_along_with_a_fall_gets_no_limit():
    limits = limits_of([[2, 5], [2, 6], [2, 0]])
    assert limits.high == approx([1.5, NO_LIMIT])


def test_one_ending_or_one_that_has_left_the_replay_makes_no_limit():
    for limits in (limits_of([[2, 0]]), limits_of([[2, 0], [2, 0]], valid=[True, False])):
        assert not limits.crossed(jnp.array([2.0, 0]))


def test_a_limit_outlasts_its_witnesses_until_it_is_passed_or_explained_away():
    def later(old_wall, terminal):
        old = Limits(jnp.full(2, -NO_LIMIT), jnp.array([NO_LIMIT, old_wall]), jnp.ones(2))
        return limits_of(terminal, old=old).high[1]

    assert later(1.5, [[2, 0], [2, 0]]) == 1.5
    assert later(0.5, [[2, 0], [2, 0]]) == approx(NO_LIMIT)
    assert later(1.5, [[2, 5], [2, 6], [2, 0]]) == approx(NO_LIMIT)


def test_a_limit_tells_neighbouring_floats_apart():
    above = np.nextafter(np.float32(1), np.float32(2))
    limits = limits_of([[above, 0], [above, 0]])
    assert limits.crossed(jnp.array([[1, 0], [above, 0]])).tolist() == [False, True]


def test_the_actor_feels_a_limit_before_it_crosses_it():
    slope = jax.grad(limits_of([[2, 0], [2, 0]]))
    near, far = slope(jnp.array([1.3, 0.0])), slope(jnp.array([-3.0, 0.0]))
    assert near[0] > 100 * far[0] > 0 and near[1] == 0


def test_the_model_learns_the_cliff_and_keeps_no_experience_beyond_it():
    agent = small("msac", Cliff).learn(1_000)
    forward, back = (agent.imagine([0.85, 0, 0, 0], [[push]]).termination[0] for push in (1, -1))
    assert forward > 0.9 and back < 0.1
    termination = agent.learner.state.model.termination
    assert termination.limits.high[0] == approx(1, abs=0.05) and termination.rate == 0
    imagined = agent.learner.state.imagined
    assert imagined.size == agent.config.imagined_capacity
    assert np.mean(imagined.ring.transitions.observation[:, 0] > 1.1) < 0.02
    assert np.mean(mbsac.evaluate(agent, Cliff)) > 17


def test_a_time_limit_is_no_termination_for_the_model():
    def ending(**flags):
        agent = small("msac", lambda: Counter(**flags)).learn(200)
        return agent.imagine([4, 5, 0, 0], [[0]]).termination[0]

    assert ending() == 0
    assert ending(terminates=True) > 0.9


def test_the_classifier_learns_an_ending_that_no_limit_explains():
    class Tripping(Reach):
        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            return observation, reward, bool(action[0] > 0.5), truncated, info

    agent = small("msac", Tripping, warmup=2_000, **{"model.initial_updates": 1_500}).learn(2_000)
    hard, gentle = (agent.imagine([0] * 4, [[push]]).termination[0] for push in (0.9, 0))
    assert hard > 0.8 and gentle < 0.1


def test_random_endings_are_imagined_as_often_as_they_happen():
    """One step in ten is risky, and a fifth of those end the episode."""

    class Fragile(Counter):
        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            ended = action[0] > 0.8 and self.np_random.random() < 0.2
            return observation, reward, ended, truncated, info

    env = Fragile(100, visible=False)
    agent = small("msac", env, warmup=2_000, **{"model.initial_updates": 1_500}).learn(2_000)
    risky, safe = (agent.imagine([0] * 4, [[push]]).termination[0] for push in (0.9, 0))
    assert risky == approx(0.2, abs=0.08) and safe < 0.01


def test_a_bonus_for_ending_is_imagined_only_together_with_the_ending():
    """Else a model that expects the bonus more than the ending would earn it for ever."""

    class Jackpot(Counter):
        def step(self, action):
            observation, reward, _, truncated, info = super().step(action)
            ended = action[0] > 0 and self.np_random.random() < 0.1
            return observation, 100.0 if ended else reward, ended, truncated, info

    agent = small("msac", Jackpot(100, visible=False)).learn(300)
    forecast = agent.imagine([0] * 4, [[-0.9], [0], [0.9]])
    assert forecast.rewards == approx(1 + 99 * forecast.termination, rel=1e-4)
    assert forecast.reward_spread[2] > 10
