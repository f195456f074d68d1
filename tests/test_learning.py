"""What holds for every algorithm."""

import logging

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from pytest import approx

import mbsac
from environments import Counter, Delayed, OddUnits, Reach
from support import same_weights, small, small_rig

STEPS = {"msac": 1_000, "sac": 1_500, "td3": 1_500, "ddpg": 1_500, "ppo": 5_000}


def test_it_learns_a_small_task(algo):
    agent = small(algo, Reach)
    assert np.mean(mbsac.evaluate(agent, Reach)) < -8
    assert np.mean(mbsac.evaluate(agent.learn(STEPS[algo]), Reach)) > -3


@pytest.mark.parametrize(("unit", "silent_steps"), [(1e4, 0), (1e-4, 0), (1, 200)])
def test_units_do_not_matter(algo, unit, silent_steps):
    env = OddUnits(unit, silent_steps)
    agent = small(algo, env).learn(STEPS[algo] + 500)
    assert np.mean(mbsac.evaluate(agent, env)) / unit > -4


@pytest.mark.parametrize(
    ("terminates", "expected"), [(False, approx(10, abs=0.5)), (True, approx(3.1, abs=1))]
)
def test_a_time_limit_is_no_termination_for_the_critic(algo, terminates, expected):
    """The reward is 1, episodes last 5 steps, and the agent cannot see the time.

    With both flags set, termination wins: the value is 3.6 by bootstrapping, 2.6 by whole returns.
    """
    no_entropy = {"temperature": 0, "tune_temperature": False} if algo.endswith("sac") else {}
    env = Counter(5, terminates, truncates=True, visible=False)
    agent = small(algo, env, **no_entropy).learn(4_000 if algo == "ppo" else 2_500)
    value = agent.algorithm.value(agent.learner.state, jnp.zeros(4), jnp.zeros(1))
    assert value == expected


def test_the_same_seed_gives_the_same_weights(algo):
    one, again, other = (small(algo, Reach, seed=seed).learn(300) for seed in (1, 1, 2))
    assert one.updates > 0
    assert same_weights(one, again) and not same_weights(one, other)


def test_nothing_recompiles_as_the_replay_fills_or_for_another_seed(algo, caplog):
    small(algo, Reach).learn(300).act(np.zeros(4))
    jax.config.update("jax_log_compiles", True)  # Its context manager holds for one thread only.
    try:
        with caplog.at_level(logging.WARNING):
            small(algo, Reach, seed=5).learn(333).learn(444).act(np.zeros(4))
    finally:
        jax.config.update("jax_log_compiles", False)
    assert "Compiling" not in caplog.text


def test_updates_keep_to_their_schedule():
    assert small("sac", Reach).learn(155).updates == 50
    assert small("ppo", Reach).learn(300).updates == 2 * 5 * 4


def test_history_masters_dead_time():
    def learned(history):
        return np.mean(mbsac.evaluate(small("td3", Delayed, history=history).learn(4_000), Delayed))

    assert learned(3) > max(learned(0) + 0.5, -5)


def test_an_agent_with_history_acts_alike_through_every_door():
    agent = small_rig("td3", Delayed(), history=3)
    env, state, actions, predicted = Delayed(), None, [], []
    for _ in range(2):
        observation, _ = env.reset(seed=0)
        agent.reset()
        for step in range(6):
            actions.append(agent.act(observation))
            action, state = agent.predict(observation, state, np.array([step == 0]), True)
            predicted.append(action)
            observation, *_ = env.step(action)
    assert np.array(actions) == approx(np.array(predicted), abs=1e-6)
    assert np.array_equal(actions[:6], actions[6:])
    assert actions[0] != actions[1]  # The observation is the same; the history is not.
