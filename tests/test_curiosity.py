"""Looking for a reward that random actions do not find."""

import jax
import jax.numpy as jnp
from pytest import approx

from environments import Counter, Reach
from mbsac.model.curiosity import curious
from mbsac.model.rollout import imagine
from support import small, stored


class FarPrize(Reach):
    """Only pushing one way for most of an episode earns anything."""

    def reset(self, **arguments):
        super().reset(**arguments)
        self.position = self.target = 0.0
        return self.observe(), {}

    def push(self, action):
        return 0.4 * action[0]

    def reward(self):
        return float(abs(self.position) > 1.1)


def test_it_finds_a_reward_that_random_actions_miss():
    rewards = stored(small("msac", FarPrize).learn(600)).transitions.reward
    assert not stored(small("td3", FarPrize, warmup=600).learn(599)).transitions.reward.any()
    assert rewards.sum() > 20


class Prizes(Counter):
    """Earns nothing, but at the given steps."""

    def __init__(self, times):
        super().__init__(1_000)
        self.times = times

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(self.time in self.times), *rest


def test_the_model_learns_a_single_find():
    agent = small("msac", Prizes([200])).learn(600)
    steps, model = stored(agent).transitions, agent.learner.state.world.model
    _, rewards = model.advance(steps.observation[199], steps.action[199], 0, 0)
    assert rewards[0] > 0.05


def test_finds_are_recalled_only_after_a_silence_and_while_they_are_rare():
    def recalled(times):
        learner = small("msac", Prizes(times)).learn(200).learner
        curiosity, numbers = learner.state.world.curiosity, jnp.zeros(128, int)
        return curiosity.recall(learner.store.replay, numbers, jax.random.key(0))[:3].tolist()

    assert recalled([150]) == [149, 149, 0]
    assert recalled([50, 150]) == recalled(range(150, 160)) == [0, 0, 0]


def test_a_silence_ends_with_another_reward_or_an_ending():
    def silence(env):
        return small("msac", env).learn(150).learner.state.silence

    assert silence(Counter(125)) == 150
    assert silence(Counter(125, terminates=True)) == 120
    assert silence(Reach) == 0


def test_the_bonus_fades_and_needs_a_silence():
    state = small("msac", Reach).learn(100).learner.state
    start = jnp.array([[1.5, -1, 0, 0]])
    rollout = imagine(state.soft.average.policy, state.model, start, 1, jax.random.key(0))

    def bonus(silence, fading):
        eager = curious(rollout, state.soft.statistics, jnp.int32(silence), fading)
        return (eager.steps.reward - rollout.steps.reward).item()

    whole = bonus(100, 40)
    assert whole > 0.1 and bonus(80, 40) == approx(whole / 2, abs=1e-5)
    assert bonus(50, 40) == bonus(0, 1_000) == 0
