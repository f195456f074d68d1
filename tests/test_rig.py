"""A rig that owns its loop."""

import logging

import jax
import numpy as np
import pytest
from gymnasium import spaces
from pytest import approx

import mbsac
from environments import Nested, OddUnits, Reach
from mbsac.core.replay import NO_ROW
from mbsac.learning import learner
from support import drive, same_weights, small, small_rig, stored


def test_a_rig_gets_the_weights_of_learn(algo):
    class Scripted(Reach):
        def reset(self, *, seed=None, options=None):
            return super().reset(seed=self.resets)

    env, rig = Scripted(), small_rig(algo, Reach)
    observation, _ = env.reset()
    for _ in range(300):
        action = rig.act(observation, explore=True)
        following, reward, terminated, truncated, _ = env.step(action)
        rig.observe(observation, action, reward, following, terminated, truncated)
        rig.update()
        observation = env.reset()[0] if truncated else following
    assert same_weights(rig, small(algo, Scripted).learn(300))


def test_act_never_compiles_or_learns(algo, caplog):
    agent = small_rig(algo, Reach)
    with caplog.at_level(logging.WARNING), jax.log_compiles():
        drive(agent, Reach(), 200).act(np.zeros(4))
    assert "Compiling" not in caplog.text and agent.updates == 0


def test_update_keeps_to_its_time_and_the_rest_stays_due(monkeypatch):
    """On a clock that advances by a millisecond for each update."""
    whole, agent = (drive(small_rig("sac", Reach), Reach(), 400) for _ in range(2))
    monkeypatch.setattr(learner, "perf_counter", lambda: agent.updates / 1000)
    due, done = [300], [0]
    while due[-1]:
        due.append(agent.update(seconds=0.0255))
        done.append(agent.updates)
    assert set(np.diff(done)) == {25} and np.add(due, done).tolist() == [300] * 13
    whole.update()
    assert same_weights(agent, whole)


def test_phases_side_by_side_give_the_weights_of_phases_in_turn():
    side_by_side, in_turn = (drive(small_rig("msac", Reach), Reach(), 150) for _ in range(2))
    side_by_side.update()
    while in_turn.update(seconds=0):
        pass
    assert same_weights(side_by_side, in_turn)


def test_rollouts_use_the_first_fit_and_then_the_model_of_the_round_before():
    agent = small("msac", Reach).learn(100)
    first_fit = np.array(agent.learner.state.world.model.members.log_deviation)
    assert (first_fit < 0).any()
    assert np.array_equal(agent.learner.state.model.members.log_deviation, first_fit)
    state = agent.learn(10).learner.state
    assert np.array_equal(state.model.members.log_deviation, first_fit)
    assert not np.array_equal(state.world.model.members.log_deviation, first_fit)


def test_update_makes_progress_however_little_time_it_gets():
    agent = drive(small_rig("sac", Reach), Reach(), 110)
    assert [agent.update(seconds=0) for _ in range(12)][-3:] == [2, 1, 0]


def test_observe_takes_the_action_that_was_applied():
    agent, zeros = small_rig("sac", OddUnits), np.zeros(4)
    agent.act(zeros, explore=True)
    agent.observe(zeros, [12.5], 0, zeros, False, False)
    assert stored(agent).transitions.action == approx(-0.5)
    with pytest.raises(mbsac.UsageError, match="500, far outside its range of 0 to 50"):
        agent.observe(zeros, [500], 0, zeros, False, False)
    with pytest.raises(mbsac.UsageError, match=r"does not fit.*shape \(3,\)"):
        agent.observe(zeros[:3], [1], 0, zeros, False, False)
    assert agent.steps == 1


def test_a_link_breaks_at_a_reset_a_gap_or_another_stream():
    agent = small_rig("sac", Reach)
    steps = [(0, 1, 0, 0), (1, 2, 0, 0), (2, 3, 0, 1), (2, 3, 1, 0), (3, 4, 0, 0), (7, 8, 0, 0)]
    for before, after, truncated, stream in steps:
        agent.observe([before] * 4, [0], 0, [after] * 4, False, truncated, stream=stream)
    assert list(stored(agent).predecessor) == [NO_ROW, 0, NO_ROW, 1, NO_ROW, NO_ROW]


def test_a_controller_replaces_the_random_warm_up():
    agent = small("sac", OddUnits).learn(120, controller=lambda observation: 60.0)
    actions = stored(agent).transitions.action
    assert (actions[:100] == 1).all() and (actions[100:] < 1).all()


def test_an_agent_of_spaces_says_that_learn_needs_an_environment():
    with pytest.raises(mbsac.UsageError, match="no environment"):
        small_rig("sac", Reach).learn(1)
    with pytest.raises(mbsac.UsageError, match="observation_space and action_space"):
        mbsac.SAC(action_space=spaces.Box(0, 1))


def test_predict_takes_one_observation_or_a_batch(algo):
    agent, batch = small_rig(algo, OddUnits), np.random.default_rng(0).normal(size=(3, 4))
    actions, state = agent.predict(batch, deterministic=True)
    assert state is None and actions.shape == (3, 1)
    assert actions == approx(np.array([agent.act(row) for row in batch]))
    assert agent.predict(batch[0], deterministic=True)[0] == approx(actions[0])
    assert agent.predict(batch[:1])[0].shape == (1, 1)
    assert agent.predict(batch[0])[0] != agent.predict(batch[0])[0]


def test_predict_takes_a_batch_of_dicts():
    env = Nested()
    agent, each = small_rig("sac", env), [env.reset(seed=seed)[0] for seed in range(2)]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
    expected = np.array([agent.act(one) for one in each])
    assert agent.predict(batch, deterministic=True)[0] == approx(expected)


def test_asking_twice_about_an_observed_step_does_not_shift_the_history():
    agent, before, now = small_rig("td3", Reach, history=3), np.zeros(4), np.ones(4)
    agent.observe(before, [0.5], 0, now, False, False)
    assert agent.act(now) == agent.act(now)
