"""Learning from some channels of a wide observation."""

from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np
import onnxruntime
import pytest
from pytest import approx

import mbsac
from environments import Reach
from mbsac.config.algorithms import MSACConfig
from mbsac.core.layout import Layout
from mbsac.model.channels import choose_channels
from mbsac.model.focus import NO_CHANNEL, Focus, first_channels
from support import PLAIN, SMALL, same_weights, small

NO_ROLLOUTS = {"rollout": 0, "actor_rollout": 0}
CLUTTER = 12
POSITION, TARGET = CLUTTER, CLUTTER + 1


def cluttered(env):
    """Noise comes first, then the observation, then its position again in other units."""
    rng = np.random.default_rng(0)
    return gym.wrappers.TransformObservation(
        env,
        lambda seen: np.concatenate([rng.normal(size=CLUTTER), seen, 1e3 + 2 * seen[:1]]),
        gym.spaces.Box(-np.inf, np.inf, (CLUTTER + 5,), np.float64),
    )


def originals(focus):
    return {POSITION if each == CLUTTER + 4 else each for each in focus.channels.tolist()}


def focus_of(env, seed, controller=None, places=2):
    """The channels that 400 steps suggest."""
    agent = small("td3", env, seed=seed, warmup=500).learn(400, controller=controller)
    focus = first_channels(agent.layout, places)
    return jax.jit(choose_channels)(focus, agent.learner.store.replay)


def chosen(*arguments, **options):
    return originals(focus_of(*arguments, **options))


@pytest.fixture(scope="module")
def agent():
    """It has the whole default recipe, at a small size."""
    sizes = {name: value for name, value in SMALL["msac"].items() if name not in PLAIN}
    return mbsac.MSAC(lambda: cluttered(Reach()), channels=2, **sizes).learn(1_000)


@pytest.mark.parametrize("seed", range(8))
def test_the_state_and_its_setpoint_are_chosen(seed):
    assert chosen(cluttered(Reach()), seed) == {POSITION, TARGET}


def test_places_stay_empty_rather_than_take_noise():
    constant = {CLUTTER + 2, CLUTTER + 3}
    assert chosen(cluttered(Reach()), 0, places=9) == {POSITION, TARGET, *constant, NO_CHANNEL}

    focus = Focus(np.array([1, NO_CHANNEL]), Layout(3, 1, 2))
    assert focus.narrow(np.arange(1.0, 9)).tolist() == [2, 0, 5, 0, 7, 8]


class Drifting(gym.Wrapper):
    """The first channel adds up the one at `rate`, which is noise with little memory."""

    def __init__(self, env, rate):
        super().__init__(env)
        self.places = [0, rate]

    def step(self, action):
        observation, *rest = self.env.step(action)
        rate = 0.3 * self.pair[1] + self.np_random.normal()
        observation[self.places] = self.pair = self.pair[0] + (self.pair[1] + rate) / 2, rate
        return observation, *rest

    def reset(self, **arguments):
        observation, info = self.env.reset(**arguments)
        self.pair = observation[self.places]
        return observation, info


def test_an_integrator_and_its_rate_come_before_channels_that_are_easier_to_predict():
    assert chosen(Drifting(cluttered(Reach()), rate=1), 0, places=3) >= {0, 1}


def test_a_channel_among_integrators_is_taken_though_nothing_shows_its_use():
    assert chosen(Drifting(cluttered(Reach()), rate=2), 0, places=9) >= {0, 1, 2}


def test_of_two_rates_that_fit_alike_the_first_is_taken():
    def echo(seen):
        """The rate is measured with noise, and again exactly, after everything else."""
        return np.concatenate([seen[:1], seen[1:2] + 0.1 * seen[2], seen[2:-1], seen[1:2]])

    env = Drifting(cluttered(Reach()), rate=1)
    env = gym.wrappers.TransformObservation(env, echo, env.observation_space)
    assert chosen(env, 0, places=9) & {1, 2, 3, 4} == {1}


def test_a_state_with_noisy_sensors_is_kept_though_no_line_fits_its_effects():
    class Noisy(Reach):
        def push(self, action):
            return 0.2 * action[0]

        def observe(self):
            return super().observe() + 0.05 * self.np_random.normal(size=4)

        def reward(self):
            return -((self.position - self.target) ** 2)

    assert chosen(cluttered(Noisy()), 0, places=9) >= {POSITION, TARGET}


@pytest.mark.parametrize("rate", [1, 5])
def test_a_derived_channel_is_left_out_only_beside_a_large_state(rate):
    def deriving(seen):
        return np.concatenate([seen[:-1], [seen[POSITION] + 0.3 * seen[CLUTTER - 1]]])

    env = Drifting(cluttered(Reach()), rate)
    env = gym.wrappers.TransformObservation(env, deriving, env.observation_space)
    assert (CLUTTER + 4 in focus_of(env, 0, places=9).channels) == (rate == 1)


def test_only_short_gaps_are_filled_and_no_repeat_is_taken():
    channels = focus_of(Drifting(cluttered(Reach()), rate=9), 0, places=9).channels.tolist()
    assert not set(channels) & set(range(1, 9))
    assert channels.count(POSITION) + channels.count(CLUTTER + 4) == 1


def test_the_channels_that_a_controller_reads_are_chosen():
    def controller(seen):
        return [0.3 * (seen[TARGET] - seen[POSITION])]

    assert chosen(cluttered(Reach()), 0, controller) == {POSITION, TARGET}


def test_it_keeps_the_state_and_learns_from_it(agent):
    assert originals(agent.learner.state.model.focus) == {POSITION, TARGET}
    assert np.mean(mbsac.evaluate(agent, cluttered(Reach()))) > -3
    assert np.mean(mbsac.evaluate(agent, cluttered(Reach()), episodes=3, plan=True)) > -4


def test_a_channel_that_ends_episodes_is_kept_though_it_is_noise():
    class Tripped(gym.Wrapper):
        def step(self, action):
            observation, reward, _, truncated, info = self.env.step(action)
            return observation, reward, bool(observation[3] > 1.8), truncated, info

    assert 3 in chosen(Tripped(cluttered(Reach())), 0)


def test_a_constant_channel_is_kept_until_it_turns_out_to_be_spikes():
    class Late(Reach):
        """A setpoint with one glitch, and a contact force."""

        def observe(self):
            setpoint, force = (self.steps == 150) + (self.steps > 250), self.steps % 5 == 0
            return super().observe() + np.array([0, 0, setpoint, 3 + force * (self.steps > 120)])

    agent = small("msac", cluttered(Late()), channels=9).learn(110)
    assert {CLUTTER + 2, CLUTTER + 3} <= originals(agent.learner.state.model.focus)
    state = agent.learn(200).learner.state
    assert originals(state.model.focus) == {POSITION, TARGET, CLUTTER + 2, NO_CHANNEL}
    assert (state.model.scales.output_unit[:9] > 0).sum() == 2
    seen = jnp.ones(CLUTTER + 5)
    trained = state.soft.average.policy(state.model.focus.narrow(seen))
    assert agent.act(seen) == approx(np.array(trained), abs=1e-5)


def test_every_door_takes_whole_observations(agent):
    seen, _ = cluttered(Reach()).reset(seed=0)
    other = np.concatenate([seen[:CLUTTER] + 5, seen[CLUTTER:]])
    assert agent.act(seen) == agent.act(other)
    forecast = agent.imagine(seen, [[0.4]]).observations[0]
    assert np.isfinite(forecast).sum() == 2 and np.isnan(forecast[:CLUTTER]).all()
    mbsac.export(agent, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    action = session.run(None, {"observation": np.float32([seen])})[0][0]
    assert action == approx(agent.act(seen), abs=1e-3)
    agent.save("saved")
    assert same_weights(agent, mbsac.load("saved"))


def test_history_and_the_report_follow_the_kept_channels(cli):
    agent = small("msac", lambda: cluttered(Reach()), channels=2, history=2, **NO_ROLLOUTS)
    agent.learn(150, out="run", eval_episodes=2)
    focus = agent.learner.state.model.focus
    first, second = focus.channels.tolist()
    assert focus.columns.tolist() == [first, second, first + 17, second + 17, 34, 35]
    assert cli("report", "run")[0] == 0
    text = Path("run/report.html").read_text()
    assert "2 of 17 channels are shown" in text and "error is nan" not in text


def test_the_default_chooses_only_among_many_channels():
    assert [MSACConfig.resolve("default", {}, size).channels for size in (100, 101)] == [0, 56]
    with pytest.raises(mbsac.UsageError, match="56 channels takes a warmup"):
        MSACConfig.resolve("default", {"warmup": 0}, 101)
