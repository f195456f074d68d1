"""Logged steps, from every source, arrive as the live ones would have."""

from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from minari.data_collector import EpisodeBuffer
from pytest import approx

import mbsac
from environments import Counter, Nested, OddUnits, Reach
from mbsac.storage import datasets
from support import drive, small, small_options, small_rig, stored

# Two episodes with actions from 0 to 50. The first terminates, and the second is unfinished.
OBSERVATIONS = np.array([[0, 0.5, 0, 0], [1, 0.5, 0, 0], [7, 1.5, 0, 0], [8, 1234.5, 0, 0]])
ARRAYS = {
    "observations": OBSERVATIONS,
    "actions": [[0], [12.5], [25], [50]],
    "rewards": [1, -2.5, 3, 4],
    "next_observations": [OBSERVATIONS[1], [2, 0.5, 0, 0], OBSERVATIONS[3], [9, 1.5, 0, 0]],
    "terminated": [False, True, False, False],
}
CSV = """\
episode,obs_0,obs_1,obs_2,obs_3,action,reward,terminated
a,0,0.5,0,0,0,1,0
a,1,0.5,0,0,12.5,-2.5,1
a,2,0.5,0,0,,,
b,7,1.5,0,0,25,3,0
b,8,1234.5,0,0,50,4,0
b,9,1.5,0,0,,,
"""


def imported(source=None, env=OddUnits, **fields):
    return stored(small_rig("sac", env).add_data(source, **fields))


def from_csv(text, env=OddUnits, **columns):
    Path("log.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return imported("log.csv", env, **columns)


def assert_is_the_log(rows):
    observation, action, reward, following, terminated = rows.transitions
    assert np.array_equal(observation, OBSERVATIONS)
    assert np.array_equal(following, ARRAYS["next_observations"])
    assert list(action[:, 0]) == [-1, -0.5, 0, 1] and list(reward) == ARRAYS["rewards"]
    assert list(terminated) == [0, 1, 0, 0] and list(rows.predecessor) == [-1, 0, -1, 2]


def test_arrays_npz_files_and_run_folders():
    np.savez("log.npz", **ARRAYS, notes=np.array([{"needs": "pickle"}]))
    small("sac", OddUnits).add_data(ARRAYS).learn(0, out="run")
    for rows in (imported(**ARRAYS), imported(ARRAYS), imported("log.npz"), imported("run")):
        assert_is_the_log(rows)


def test_an_npz_files_arrays_can_be_named_and_a_misspelt_field_is_refused():
    np.savez("log.npz", **{name.replace("terminated", "dones"): v for name, v in ARRAYS.items()})
    assert_is_the_log(imported("log.npz", terminated="dones"))
    with pytest.raises(mbsac.UsageError, match="'dones' does not say why"):
        imported("log.npz")
    with pytest.raises(mbsac.UsageError, match="Did you mean 'truncated'"):
        imported(**ARRAYS, truncateds=[0, 0, 0, 1])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    arrays = {name: np.array(values) for name, values in ARRAYS.items()}
    episodes = [
        EpisodeBuffer(
            observations=np.vstack([OBSERVATIONS[rows], arrays["next_observations"][rows][-1]]),
            actions=arrays["actions"][rows],
            rewards=list(arrays["rewards"][rows]),
            terminations=list(arrays["terminated"][rows]),
            truncations=[False, False],
        )
        for rows in (slice(2), slice(2, 4))
    ]
    spaces = {
        "observation_space": OddUnits.observation_space,
        "action_space": OddUnits.action_space,
    }
    dataset = minari.create_dataset_from_buffers("plant/log-v0", episodes, **spaces)
    for source in (dataset, "minari:plant/log-v0", "plant/log-v0"):
        assert_is_the_log(imported(source))
    with pytest.raises(mbsac.UsageError, match="Cannot open minari:plant/other-v0"):
        imported("minari:plant/other-v0")


def test_a_run_of_several_streams_comes_back_episode_by_episode_with_a_new_history():
    small("sac", SyncVectorEnv([lambda: Counter(3), lambda: Counter(5)])).learn(9).save("saved")
    rows = stored(small_rig("td3", Reach, history=2).add_data("saved"))
    observation, action = rows.transitions[:2]
    assert list(observation[:, 0]) == [0, 1, 2, 0, 1, 2, 3, 4, 0]
    assert list(observation[:, 4]) == [0, 0, 1, 0, 0, 1, 2, 3, 0]  # The frame before.
    assert observation[2, 8:] == approx(action[[1, 0], 0])
    assert list(rows.predecessor) == [-1, 0, 1, -1, 3, 4, 5, 6, -1]


def semicolons(text):
    return text.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", "\t"),
        CSV.replace(",", ", "),
        "sep=;\n" + semicolons(CSV),
        semicolons(CSV).replace("1234", "1.234"),
        CSV.replace("1234.5", '"1,234.5"'),
        "Tank 3, reward log\n\n" + CSV.replace("\nb,7", "\n,,,,,,,\n# refill\nb,7") + "\n\n",
        CSV.replace("\n", ",,\n"),
        CSV.replace(",,,\n", "\n"),
        CSV.upper().replace("_", " ").replace(",1\n", ",TRUE\n").replace(",0\n", ",FALSE\n"),
        CSV.replace("-", "\N{MINUS SIGN}").replace("12.5", "1.25E+01"),
        CSV.replace("b,7", CSV.splitlines()[0] + "\nb,7"),
        "\n".join(",".join(line.split(",")[::-1]) for line in CSV.splitlines()),
    ],
)
def test_a_csv_as_spreadsheets_save_it_gives_the_same_data(text):
    assert_is_the_log(from_csv(text))


def test_columns_can_be_named():
    text = "Batch,T (K),h,x,y,Power [W],r,trip\n" + CSV.split("\n", 1)[1]
    names = {"actions": "power w", "reward": "r", "episode": "Batch", "terminated": "trip"}
    assert_is_the_log(from_csv(text, observations=["T (K)", "h", "x", "y"], **names))


def test_a_dicts_columns_go_by_their_keys_in_any_order():
    grid = [f"tank.grid[{index}]" for index in range(6)]
    header = ["reward", "mode", *grid, "tank.level", *(f"action_{index}" for index in range(4))]
    rows = [f"1,{mode},1,2,3,4,5,6,0.5,0,0,0,1" for mode in (3, 1)]
    env, text = Nested(), "\n".join([",".join(header), *rows])
    frame = from_csv(text, env, episode="").transitions.observation[0]
    seen = gym.spaces.unflatten(env.observation_space, frame)
    assert (seen["mode"], seen["tank"]["level"], seen["tank"]["grid"][1, 0]) == (3, 0.5, 4)


def test_without_closing_rows_a_termination_moves_a_step_earlier(caplog):
    rows = from_csv("".join(line for line in CSV.splitlines(True) if ",,," not in line))
    assert list(rows.transitions.reward) == [1 - 2.5, 3]
    assert list(rows.transitions.terminated) == [1, 0] and "one step earlier" in caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            CSV.replace("12.5", "n/a"),
            "Line 3 .* 'n/a' in the column 'action', which is not a number",
        ),
        (CSV.replace("b,8", "b,NaN"), "Line 6 .* 'NaN' in the column 'obs_0'"),
        (CSV.replace("b,8", "b,"), "Line 6 .* has no 'obs_0'"),
        (CSV.replace("b,8", ",8"), "Line 6 .* has no 'episode'"),
        (CSV.replace(",50,", ",5000,"), "Line 6 .* 5000 .* range of 0 to 50"),
        (CSV.replace("12.5", "12,5"), "Line 3 .* 9 cells, but the header has 8"),
        (semicolons(CSV).replace("12,5", "12.5"), "Line 3 .* '12.5' .* decimal mark ','"),
        (CSV.replace(".5", "").replace("1234", '"1,234"'), "Line 6 .* thousands separator"),
        (CSV + "Total,,,,,,5.5,\n", "Line 8 .* has no 'obs_0'"),
        (CSV.replace("reward", "gain"), "no header with a column 'reward'"),
        (CSV.replace("obs_3", "other"), "needs 4 columns for observations, and has 3"),
        (CSV.replace("obs_3", "obs_2"), "2 columns named 'obs_2'"),
        (CSV.replace("terminated", "done,timeout"), "'done' does not say why"),
        (CSV.replace("terminated", "obs_4"), "needs 4 columns for observations, and has 5"),
        (CSV.replace("terminated", "done"), "'done' does not say why"),
        (CSV.replace("terminated", "x").replace("episode", "y"), "where episodes end"),
        (CSV.splitlines()[0], "no whole step"),
        (CSV.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_faulty_csv_gets_a_message_with_the_line_and_the_cause(text, message):
    with pytest.raises(mbsac.UsageError, match=message):
        from_csv(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [1, 2]}, "2 rewards, but 4"),
        ({"rewards": [1, 2, np.nan, 4]}, "reward in row 2 is nan"),
        ({"actions": [0, 1, -90, 2]}, "-90 in row 2, far outside"),
        ({"observations": np.zeros((4, 3))}, r"shape \(4, 3\), not 4 numbers a row"),
    ],
)
def test_faulty_arrays_are_refused_and_nothing_is_stored(change, message):
    agent = small_rig("sac", OddUnits)
    with pytest.raises(mbsac.UsageError, match=message):
        agent.add_data(ARRAYS | change)
    assert agent.logged_steps == agent.learner.store.total == 0


def test_data_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(mbsac.UsageError, match="4 steps, but the replay holds 3"):
        small_rig("sac", OddUnits, capacity=3).add_data(ARRAYS)
    np.savez_compressed("log.npz", observations=np.zeros(10**6))
    monkeypatch.setattr(datasets, "MAX_FILE_BYTES", 10**6)
    with pytest.raises(mbsac.UsageError, match="past the limit"):
        imported("log.npz")


def test_ppo_refuses_logged_data():
    with pytest.raises(mbsac.UsageError, match="only from its own policy"):
        small_rig("ppo", OddUnits).add_data(ARRAYS)


@pytest.fixture(scope="module")
def random_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("log")
    drive(small_rig("sac", Reach, warmup=10**6), Reach(), 1_000).save(folder)
    return folder


def test_the_agent_learns_from_the_log_before_its_first_live_step(off_policy, random_log):
    agent, returns = small(off_policy, Reach).add_data(random_log), []
    assert not agent.warming_up
    assert np.mean(mbsac.evaluate(agent.learn(0), Reach)) > -3
    agent.learn(100, callback=lambda step, metrics: returns.append(metrics.get("episode_return")))
    assert returns[19] > -7 and (agent.steps, agent.logged_steps) == (100, 1_000)


def test_a_log_alone_gives_a_world_model_from_the_command_line(cli, random_log):
    words = ["environments:Reach-v0", "--steps", 0, "--data", random_log, "--eval-episodes", 3]
    assert cli("train", *words, *small_options("msac"), "--out", "run")[0] == 0
    agent = mbsac.load("run")
    assert agent.evaluations[0].step == 0 and agent.evaluations[0].return_mean > -4
    assert agent.imagine([0, 0, 0, 0], [[1]]).observations[0, 0] == approx(0.25, abs=0.03)
