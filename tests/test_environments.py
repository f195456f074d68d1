"""Any continuous-control environment works, and any other is refused with the cause."""

import json

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from hypothesis import given
from hypothesis import strategies as st

import mbsac
from environments import Counter, Faulty, InPlace, Nested, OnlyOne, Reach, Spaces
from mbsac.core.replay import NO_ROW
from mbsac.envs.codec import Codec
from mbsac.envs.spaces import from_json, to_json
from support import ENVIRONMENTS, same_weights, small, stored

BOX = Reach.observation_space


@pytest.mark.parametrize(
    "env", ["Reach-v0", "environments:Reach-v0", f"{ENVIRONMENTS}:Reach", Reach(), lambda: Reach()]
)
def test_every_way_to_name_an_environment_gives_the_same_run(env):
    assert same_weights(small("sac", env).learn(130), small("sac", Reach).learn(130))


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vector_environments_store_only_true_transitions(algo, mode):
    env = SyncVectorEnv([lambda: Counter(3), lambda: Counter(5, True)], autoreset_mode=mode)
    agent = small(algo, env).learn(150)
    (observation, _, _, following, terminated), _, predecessor = stored(agent)
    assert 150 <= agent.steps == len(terminated) and agent.updates > 0
    assert np.array_equal(following - observation, np.tile([1, 0, 0, 0], (agent.steps, 1)))
    assert np.array_equal(terminated, following[:, 0] == 5)
    linked = predecessor != NO_ROW
    assert np.array_equal(linked, observation[:, 0] > 0)
    assert np.array_equal(following[predecessor[linked]], observation[linked])
    assert mbsac.evaluate(agent, env, episodes=3) == [3, 5, 3]


def test_copies_in_parallel_processes_resume_exactly():
    def agent():
        return small("sac", f"{ENVIRONMENTS}:Reach", num_envs=2, env_kwargs={"length": 7})

    whole = agent().learn(160)
    rows = stored(whole)
    assert list(rows.predecessor[:4]) == [NO_ROW, NO_ROW, 0, 1]
    assert len(np.unique(rows.transitions.observation[:, 1])) == 2 * 12  # A seed for each episode.
    agent().learn(120).save("half")
    resumed = mbsac.load("half", Reach, num_envs=2, env_kwargs={"length": 7}).learn(40)
    assert same_weights(resumed, whole)


def test_a_failure_in_a_parallel_process_shows_its_traceback():
    agent = small("sac", lambda: Faulty("raise", at=5), num_envs=2)
    with pytest.raises(RuntimeError, match=r"(?s)environments.py.*licence server"):
        agent.learn(100)
    assert agent.steps == 8


def test_arrays_that_change_in_place_are_stored_right():
    changing, clean = (small("sac", env).learn(130) for env in (InPlace, Reach))
    assert same_weights(changing, clean)


@pytest.mark.parametrize("reward", [np.float32(2), 2, np.array(2.0), np.array([2.0])])
def test_any_single_number_is_a_reward(reward):
    assert list(stored(small("sac", Spaces(reward=reward)).learn(2)).transitions.reward) == [2, 2]


def test_nested_observations_learn_and_keep_their_layout():
    agent = small("sac", Nested).learn(1_500)
    assert np.mean(mbsac.evaluate(agent, Nested)) > -5
    agent.save("saved")
    reordered = Nested()
    reordered.observation_space = spaces.Dict([*Nested.observation_space.items()][::-1])
    assert mbsac.evaluate(mbsac.load("saved"), reordered) == mbsac.evaluate(agent, Nested)


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Box(np.array([0.0, 5]), np.array([300.0, 5]), dtype=np.float64),
        spaces.Box(0.1, 0.3, ()),
        spaces.Dict(valve=spaces.Box(0, 1, (1,))),
    ],
)
def test_odd_spaces_train_with_every_action_inside(algo, actions):
    observations = spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2, 1))])
    assert small(algo, Spaces(observations, actions)).learn(140).updates > 0


bounds = st.tuples(st.floats(-1e6, 1e6, width=32), st.sampled_from([0, 0.5, 3, 1e5]))


@given(st.lists(bounds, max_size=3), st.sampled_from([np.float32, np.float64]), st.floats(-1, 1))
def test_actions_stay_inside_the_space_and_convert_back(ranges, dtype, unit):
    low, width = np.array([(0, 1), (-100, 400), (5, 0), *ranges]).T
    space = spaces.Box(low.astype(dtype), (low + width).astype(dtype), dtype=dtype)
    codec = Codec(BOX, space)
    for value in (-1, unit, 1):
        action = codec.from_unit(np.full(codec.action_size, value, np.float32))
        assert space.contains(action) and action.dtype == dtype and action[2] == 5
        assert codec.to_unit(codec.flat_action(action))[:2] == pytest.approx(value, abs=1e-6)


leaf_spaces = st.sampled_from(
    [
        spaces.Box(-np.inf, 0.1, ()),
        spaces.Box(0, 9, (2, 3), np.int16),
        spaces.Box(0, 1, (2,), bool),
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([2, 3], start=[1, 0]),
        spaces.MultiBinary([2]),
    ]
)
any_space = st.recursive(
    leaf_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text(max_size=2), inner, min_size=1, max_size=3).map(
            lambda parts: spaces.Dict(list(parts.items()))
        )
    ),
    max_leaves=5,
)


@given(any_space)
def test_a_space_survives_json_with_its_order(space):
    again = from_json(json.loads(json.dumps(to_json(space), allow_nan=False)))
    space.seed(0)
    element = space.sample()
    frames = [Codec(each, Reach.action_space).frame(element) for each in (space, again)]
    assert again == space and np.array_equal(*frames)


class OldGym:
    def step(self, action): ...


class OldReset(Reach):
    def reset(self): ...


class OldStep(Reach):
    def step(self, action):
        return self.observe(), 0, False, {}


LARGEST = np.finfo(np.float32).max


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (Spaces(actions=spaces.Box(-np.inf, np.inf, (1,))), "unbounded.*finite"),
        (Spaces(actions=spaces.Box(-LARGEST, LARGEST, (1,))), "unbounded.*finite"),
        (Spaces(actions=spaces.Discrete(2)), "discrete.*continuous"),
        (Spaces(actions=spaces.Box(0, 5, (1,), int)), "discrete.*continuous"),
        (Spaces(actions=spaces.Box(0, 1, (2_000,))), "2,000 numbers.*1,024"),
        (Spaces(spaces.Box(0, 255, (8, 8, 3), np.uint8)), "image.*state"),
        (Spaces(spaces.Dict(camera=spaces.Box(0, 1, (3, 64, 64)))), "camera looks like an image"),
        (Spaces(spaces.Box(0, 1, (20_000,))), "20,000 numbers.*16,384"),
        (Spaces(spaces.Text(5)), "Text space.*Wrap"),
        (Spaces(reward=np.ones(2)), "one number.*add them up"),
        (OldGym(), "old Gym.*Port it"),
        (OldReset(), "old Gym.*Port it"),
        (OldStep(), "5 values.*old Gym"),
        ("Pendulm-v1", "Did you mean 'Pendulum-v1'"),
        ("no_such_module:Reach-v0", "No module named"),
        (f"{ENVIRONMENTS}:Raech", "Did you mean 'Reach'"),
        (f"{ENVIRONMENTS}:Faulty", "missing a required argument"),
        ("missing.py:Reach", "no file missing.py"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cause_and_the_fix(env, cause):
    with pytest.raises(mbsac.UsageError, match=cause):
        small("sac", env).learn(1)


def test_an_environment_of_other_spaces_is_refused():
    with pytest.raises(mbsac.UsageError, match="takes observations of"):
        mbsac.evaluate(small("sac", Reach), "Pendulum-v1")
    with pytest.raises(mbsac.UsageError, match="gives actions of"):
        mbsac.evaluate(small("sac", Reach), Spaces(actions=spaces.Box(0, 1, (1,))))


def test_without_a_time_limit_it_trains_and_evaluation_has_a_cap(caplog):
    agent = small("sac", Reach(length=None)).learn(150)
    assert mbsac.evaluate(agent, Counter(length=-1), episodes=1) == [10_000]
    assert "cut after 10000 steps" in caplog.text
    assert mbsac.evaluate(agent, Counter(length=-1), episodes=1, max_steps=7) == [7]


def test_an_environment_that_exists_once_is_evaluated_between_episodes():
    agent = small("sac", OnlyOne).learn(200, eval_every=50, eval_episodes=2)
    env = agent.collection.plant.env
    agent.close()
    assert [row.step for row in agent.evaluations] == [50, 100, 150, 200]
    assert env.steps - 200 == agent.eval_steps == agent.evaluations[-1].eval_steps == 4 * 2 * 30
    assert list(np.flatnonzero(stored(agent).predecessor == NO_ROW)) == list(range(0, 200, 30))
    # Each row scores the policy of its own step, though it was played later.
    earlier = small("sac", Reach(30)).learn(160, eval_episodes=0)
    assert np.mean(mbsac.evaluate(earlier, Reach(30), 2)) != agent.evaluations[2].return_mean
    earlier = small("sac", Reach(30)).learn(100, eval_episodes=0)
    assert np.mean(mbsac.evaluate(earlier, Reach(30), 2)) == agent.evaluations[1].return_mean


def test_an_instance_that_its_owner_used_meanwhile_is_not_continued_blindly():
    env = gym.make("Reach-v0")
    agent = small("sac", env).learn(130)
    env.reset(seed=7)
    assert same_weights(agent.learn(30), small("sac", Reach).learn(160))


def test_a_refused_agent_gives_its_licence_back():
    with pytest.raises(mbsac.UsageError, match="capacity"):
        small("sac", OnlyOne, capacity=10**10)
    assert OnlyOne.alive == 0
