"""Nothing is lost, and a resumed run is the run that never stopped."""

import errno
import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mbsac
from environments import Faulty, OddUnits, Reach, Rig
from mbsac.storage import checkpoint
from mbsac.storage.files import locked
from support import (
    ENVIRONMENTS,
    ROOT,
    finish,
    same_weights,
    small,
    small_options,
    start,
    stored,
    weights,
)


def size_of(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())


def test_saving_in_mid_episode_and_going_on_changes_nothing(algo):
    small(algo, Reach).learn(153).save("half")
    resumed = mbsac.load("half", Reach).learn(153)
    assert type(resumed).__name__ == algo.upper()
    assert same_weights(resumed, small(algo, Reach).learn(306))


def test_it_holds_with_a_history_and_after_wrap_around():
    def agent():
        return small("td3", Reach, history=2, capacity=64)

    agent().learn(153).save("half")
    assert same_weights(mbsac.load("half", Reach).learn(50), agent().learn(203))


def test_an_environment_that_has_not_opted_in_starts_a_new_episode(caplog):
    small("sac", Rig).learn(130).save("half")
    env = Rig()
    agent = mbsac.load("half", env).learn(5)
    assert env.steps == 5 and stored(agent).predecessor[130] == -1
    assert "not marked replayable, so a new episode starts at step 130" in caplog.text
    opted_in = mbsac.load("half", Rig, replayable=True).learn(25)
    assert same_weights(opted_in, small("sac", Rig).learn(130).learn(0).learn(25))


def test_replaying_stops_at_the_first_observation_that_differs(caplog):
    class Worn(Reach):
        def push(self, action):
            return action[0] * (0.9 if self.time >= 2 else 1)

    small("sac", Reach).learn(130).save("half")
    env = Worn()
    mbsac.load("half", env).learn(1)
    assert env.steps == 3 + 1 and "could not be replayed" in caplog.text


def test_a_saved_agent_acts_without_its_environment_or_its_replay(algo):
    agent, seen = small(algo, OddUnits).learn(300), np.array([5.3e6, 1e-7, 7, 0])
    agent.save("whole")
    agent.save("small", replay=False)
    shutil.rmtree("whole/replay")
    for path in ("whole", "small"):
        loaded = mbsac.load(path)
        assert loaded.act(seen) == agent.act(seen) and loaded.config == agent.config
        with pytest.raises(mbsac.UsageError, match="without its replay"):
            loaded.observe(seen, [0], 0, seen, False, False)


@pytest.mark.parametrize(
    ("fault", "error", "message", "steps"),
    [
        ("observation", mbsac.NonFiniteError, r"observation\[1\] at step 137 is nan", 136),
        ("reward", mbsac.NonFiniteError, "reward at step 137 is inf", 136),
        ("raise", RuntimeError, "licence server", 136),
        ("SIGINT", KeyboardInterrupt, None, 137),
    ],
)
def test_a_fault_saves_every_good_step_first(algo, fault, error, message, steps):
    with pytest.raises(error, match=message):
        small(algo, Faulty(fault)).learn(300, out="run")
    saved = mbsac.load("run", Reach)
    assert saved.steps == steps
    assert same_weights(saved.learn(300 - steps), small(algo, Reach).learn(300))


def test_an_agent_goes_on_in_the_same_process_after_a_fault():
    agent = small("sac", Faulty("raise"))
    with pytest.raises(RuntimeError):
        agent.learn(200)
    assert same_weights(agent.learn(64), small("sac", Reach).learn(200))


def test_resume_can_leave_an_episode_that_keeps_failing(cli):
    words = [f"{ENVIRONMENTS}:Brittle", "--algo", "sac", "--steps", 30, *small_options("sac")]
    for attempt in (["train", *words, "--out", "run", "--eval-episodes", 0], ["resume", "run"]):
        with pytest.raises(RuntimeError, match="solver"):
            cli(*attempt)
    assert cli("resume", "run", "--new-episode")[0] == 0 and mbsac.load("run").steps == 30


def test_a_simulator_that_changes_the_working_folder_does_not_move_the_run(tmp_path):
    class Roaming(Reach):
        def step(self, action):
            os.chdir(tmp_path / "elsewhere")
            return super().step(action)

    Path("elsewhere").mkdir()
    small("sac", Roaming).learn(5, out="run")
    assert mbsac.load(tmp_path / "run").steps == 5


def test_a_diverging_loss_stops_with_the_last_finite_state():
    with pytest.raises(
        mbsac.NonFiniteError, match=r"diverged at step 1\d0: \w+_loss is not finite"
    ):
        small("ddpg", Reach, learning_rate=1e12).learn(300, out="run")
    saved = mbsac.load("run")
    assert np.isfinite(weights(saved)).all() and saved.updates == 0
    assert len(stored(saved).predecessor) == saved.steps >= 110


def test_sigterm_saves_and_resume_ends_as_an_unbroken_run(cli):
    words = [f"{ENVIRONMENTS}:Faulty", "--algo", "sac", "--steps", 200, *small_options("sac")]
    words += ["--env-kwargs", "fault=SIGTERM", "once=happened", "--eval-every", 130]
    status, output = finish(start("train", *words, "--out", "broken"))
    assert status == 128 + signal.SIGTERM and "137 steps are saved" in output
    assert cli("resume", "broken")[0] == cli("train", *words, "--out", "whole")[0] == 0
    broken, whole = mbsac.load("broken"), mbsac.load("whole")
    assert same_weights(broken, whole)
    assert [row[:3] for row in broken.evaluations] == [row[:3] for row in whole.evaluations]
    assert [row.step for row in broken.evaluations] == [130, 200]


def test_kills_at_random_moments_resume_to_the_unbroken_run():
    import kills

    outcome = kills.survive(Path(), kills=4, algo="td3", seed=0)
    assert outcome.same_weights and outcome.same_returns
    assert outcome.kills == 4 and outcome.during_a_save >= 1


def test_a_full_disk_leaves_the_last_checkpoint(monkeypatch):
    agent = small("sac", Reach).learn(110)
    agent.save("saved")
    before, replace = set(Path("saved").rglob("*")), Path.replace

    def no_room(self, target):
        if target.name == checkpoint.MANIFEST:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(self, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(Path, "replace", no_room)
        agent.learn(20).save("saved")
    assert mbsac.load("saved").steps == 110 and set(Path("saved").rglob("*")) == before
    agent.save("saved")
    assert mbsac.load("saved").steps == 130


def test_checkpoints_are_bounded_in_steps_and_in_minutes():
    def saved_steps(**schedule):
        seen = set()

        def look(step, metrics):
            seen.add(checkpoint.Checkpoint(Path(out, "checkpoint")).document["steps"])

        out = next(iter(schedule))
        small("sac", Reach).learn(9, out=out, callback=look, eval_episodes=0, **schedule)
        return seen

    assert saved_steps(checkpoint_every=4) == {0, 4, 8}
    assert saved_steps(checkpoint_minutes=1e-9) == set(range(1, 10))


def test_a_save_writes_only_what_is_stored_and_new():
    def log(count):
        return {
            "observations": np.ones((count + 1, 4)),
            "actions": np.zeros(count),
            "rewards": np.zeros(count),
        }

    agent = small("sac", Reach, capacity=1_000_000).add_data(log(500))
    agent.save("saved")
    assert size_of("saved/replay") < 500 * 50
    agent.add_data(log(5_000)).save("saved")
    before = {path: path.stat().st_ino for path in Path("saved/replay").iterdir()}
    mbsac.load("saved").add_data(log(10)).save("saved")
    (new,) = set(Path("saved/replay").iterdir()) - before.keys()
    assert new.stat().st_size < 2_000
    assert all(path.stat().st_ino == inode for path, inode in before.items())


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.integers(0, 3_000), min_size=1, max_size=6), st.integers(1, 5_000))
def test_any_series_of_saves_holds_the_newest_rows_and_little_more(
    tmp_path_factory, counts, capacity
):
    folder, ids, total = tmp_path_factory.mktemp("saves"), [], 0
    arrays = {"scalar": np.float32(3), "transposed": np.arange(6).reshape(2, 3).T}
    for count in counts:
        total += count
        oldest = max(total - capacity, 0)
        rows = checkpoint.RowSource(oldest, total, 2**14, lambda *span: {"n": np.arange(*span)})
        ids.append(checkpoint.write_checkpoint(folder, {}, arrays, rows, ids))
        saved = checkpoint.Checkpoint(folder)
        numbers = [number for _, columns in saved.rows() for number in columns["n"]]
        assert numbers == list(range(total - len(numbers), total))
        assert total - oldest <= len(numbers) < total - oldest + 2**11
        assert len(list(folder.rglob("*.safetensors"))) == len(saved.segments) + 1
    assert all(np.array_equal(array, arrays[name]) for name, array in saved.arrays().items())


def cut(path):
    path.write_bytes(path.read_bytes()[:-9])


@pytest.mark.parametrize(
    ("pattern", "harm", "message"),
    [
        ("state-*", cut, "damaged.*cut short"),
        ("replay/*", cut, "damaged.*cut short"),
        ("state-*", Path.unlink, "damaged.*missing"),
        ("manifest.json", cut, "damaged.*manifest"),
        ("manifest.json", Path.unlink, "no checkpoint"),
        ("manifest.json", lambda path: path.write_text('{"format": 2}'), "format 2.*Upgrade"),
    ],
)
def test_a_damaged_checkpoint_gets_a_clear_error(pattern, harm, message):
    small("sac", Reach).learn(5).save("saved")
    harm(next(Path("saved").glob(pattern)))
    with pytest.raises(mbsac.CheckpointError, match=message):
        mbsac.load("saved")


def test_loading_runs_nothing_that_the_files_name():
    Path("trap.py").write_text("open('sprung', 'w')")
    small("sac", Reach).learn(5, out="run")
    config = json.loads(Path("run/config.json").read_text()) | {"env": "trap.py:Env"}
    Path("run/config.json").write_text(json.dumps(config))
    assert mbsac.load("run").steps == 5
    manifest = Path("run/checkpoint/manifest.json")
    manifest.write_text(manifest.read_text().replace('"sac"', '"trap.py:Algorithm"'))
    with pytest.raises(mbsac.UsageError, match="runs no code"):
        mbsac.load("run")
    assert not Path("sprung").exists()


def test_a_run_is_never_overwritten_but_its_own_agent_continues_it():
    agent = small("sac", Reach).learn(5, out="run")
    other = small("sac", Reach)
    for attempt in (
        lambda: other.learn(5, out="run"),
        lambda: other.save("run"),
        lambda: other.save("run/checkpoint"),
    ):
        with pytest.raises(mbsac.UsageError, match="already holds a run"):
            attempt()
    agent.learn(5, out="run")
    assert mbsac.load("run", Reach).learn(5, out="run").steps == 15
    with pytest.raises(mbsac.UsageError, match="already holds a run"):
        agent.learn(5, out="run")  # The folder has moved on without it.
    agent.save("saved")
    with pytest.raises(mbsac.UsageError, match="is a checkpoint"):
        agent.learn(5, out="saved")


def test_two_writers_cannot_share_a_run_folder():
    with locked(Path("run")), pytest.raises(mbsac.UsageError, match="Another process"):
        small("sac", Reach).learn(5, out="run")


def test_checkpoints_of_format_1_open_whole(algo):
    """They were written by `tests/format_1/make.py`."""
    folder = ROOT / "tests" / "format_1"
    agent = mbsac.load(folder / algo, Reach)
    expected = json.loads((folder / "actions.json").read_text())[algo]
    assert agent.act([0.3, -0.2, 0, 0]) == pytest.approx(expected, abs=1e-6)
    assert len(stored(agent).predecessor) == agent.steps == 25
