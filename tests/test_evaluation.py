"""What `learn` does beside learning."""

from pathlib import Path

import numpy as np
import pytest

import mbsac
from environments import Reach, Rig
from support import same_weights, small


def test_learn_evaluates_and_writes_only_when_asked(capsys):
    env = Rig()
    agent = small("sac", env).learn(130)
    assert (env.steps, agent.evaluations) == (130, [])
    assert not list(Path().iterdir()) and capsys.readouterr().out == ""


def test_the_frequency_of_evaluation_does_not_change_the_weights(algo):
    plain = small(algo, Rig).learn(300)
    assert same_weights(small(algo, Rig).learn(300, eval_every=37, eval_episodes=1), plain)


@pytest.mark.parametrize(("steps", "length", "episodes"), [(500, 20, 5), (300, 100, 1)])
def test_a_users_environment_spends_at_most_a_fifth_on_evaluation(steps, length, episodes):
    env = Rig(length)
    agent = small("sac", env).learn(steps, out="run")
    (row,) = agent.evaluations
    assert env.steps - steps == row.eval_steps == steps / 5
    assert (row.step, row.episodes, row.cut_episodes) == (steps, episodes, int(length > steps / 5))


def test_the_budget_holds_over_many_evaluations():
    agent = small("ppo", Rig(200)).learn(11_000, out="run")
    assert [row.step for row in agent.evaluations] == [5_000, 10_000, 11_000]
    assert all(row.eval_steps <= row.step / 5 and not row.cut_episodes for row in agent.evaluations)


def test_evaluation_can_be_turned_off_or_moved_to_another_environment():
    env, other = Rig(), Rig()
    agent = small("sac", env).learn(120, out="run", eval_episodes=0)
    agent.learn(20, eval_env=other, eval_episodes=3)
    assert (env.steps, other.steps) == (140, 60)


def test_evaluate_gives_a_return_for_each_episode_of_its_seed():
    agent = small("sac", Reach)
    returns = mbsac.evaluate(agent, Reach, episodes=4, seed=1)
    assert len(set(returns)) == 4 and returns == mbsac.evaluate(agent, Reach(), 4, 1)
    assert not set(returns) & set(mbsac.evaluate(agent, Reach, 4, 2))


def test_a_callback_gets_the_step_and_the_metrics_and_can_stop_the_run():
    calls = []

    def callback(step, metrics):
        calls.append((step, metrics))
        return np.bool_(step < 150)

    agent = small("sac", Reach).learn(1_000, callback=callback, out="run")
    assert [step for step, _ in calls] == list(range(1, 151))
    assert {"critic_loss", "temperature", "episode_return"} <= calls[-1][1].keys()
    assert mbsac.load("run").steps == agent.evaluations[-1].step == 150


def test_evaluating_only_at_the_end_keeps_the_budget():
    assert small("sac", Rig(-1)).learn(90, out="run", eval_every=0).eval_steps == 18


@pytest.mark.parametrize("how", ["eval_env", "evaluate", "by hand"])
def test_evaluating_on_the_training_instance_stores_no_false_step(how):
    env = Reach()
    agent = small("sac", env)

    def callback(step, metrics):
        agent.act(np.zeros(4))
        if step % 33 == 0 and how == "evaluate":
            mbsac.evaluate(agent, env, 1)
        if step % 33 == 0 and how == "by hand":
            env.reset()

    asked = {"eval_env": env, "eval_every": 33} if how == "eval_env" else {"callback": callback}
    assert same_weights(agent.learn(150, **asked), small("sac", Reach).learn(150))
