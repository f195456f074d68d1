"""The command line and the run folder."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import jax
import numpy as np
import pytest

import mbsac
from mbsac.config.settings import parse_count
from mbsac.training.progress import Display
from support import ENVIRONMENTS, same_weights, small, small_options

TRAIN = ["train", "environments:Reach-v0", "--algo", "sac", *small_options("sac")]


@pytest.mark.parametrize("text", ["100000", "100_000", "1e5", "100k", "0.1M", 1e5])
def test_counts_can_be_written_in_any_usual_way(text):
    assert parse_count(text) == 100_000


@pytest.mark.filterwarnings("ignore:.*latest versioned")
def test_train_writes_a_run_folder_that_eval_reproduces(cli):
    words = ["environments:Reach", "--steps", "0.52k", "--eval-every", 200, "--out", "run"]
    status, output = cli("train", *words, *small_options("msac"))
    assert status == 0 and "step 400: evaluation return" in output and "\x1b" not in output
    assert output.count("running the first updates") == 1
    config = json.loads(Path("run/config.json").read_text())
    assert (config["env"], config["settings"]["model.norm"]) == ("environments:Reach-v0", 2)
    assert config["versions"]["jax"] == jax.__version__
    rows = list(csv.DictReader(Path("run/eval.csv").read_text().splitlines()))
    assert list(rows[0])[:4] == ["step", "return_mean", "return_std", "train_seconds"]
    assert [row["step"] for row in rows] == ["200", "400", "520"]
    assert "500,critic_loss," in Path("run/metrics.csv").read_text()
    assert b"train/model_loss" in next(Path("run").glob("events.out.tfevents.*")).read_bytes()

    printed = json.loads(cli("eval", "run", "--json")[1])
    assert len(printed["returns"]) == 10
    assert printed["return_mean"] == pytest.approx(float(rows[-1]["return_mean"]))
    planned = json.loads(cli("eval", "run", "--json", "--plan", "--episodes", 2)[1])
    assert planned["returns"] != printed["returns"][:2]


def test_resume_extends_a_finished_run(cli):
    assert cli(*TRAIN, "--steps", 130, "--out", "run")[0] == 0
    assert cli("resume", "run")[0] == cli("resume", "run", "--steps", 160)[0] == 0
    assert same_weights(mbsac.load("run"), small("sac", "Reach-v0").learn(160))
    assert [row.step for row in mbsac.load("run").evaluations] == [130, 160]
    status, output = cli("resume", "run", "--steps", 10)
    assert status == 2 and "already taken 160 steps" in output


def test_a_run_folder_is_never_overwritten(cli):
    for _ in range(2):
        assert cli(*TRAIN, "--steps", 5)[0] == 0
    assert {path.name for path in Path("runs").iterdir()} == {"Reach-v0-sac-0", "Reach-v0-sac-0.2"}
    status, output = cli(*TRAIN, "--steps", 9, "--out", "runs/Reach-v0-sac-0")
    assert status == 2 and "mbsac resume" in output and mbsac.load("runs/Reach-v0-sac-0").steps == 5


def test_arguments_reach_the_environment_and_the_agent(cli):
    words = [f"{ENVIRONMENTS}:Counter", "--env-kwargs", "length=7", "terminates=true"]
    assert cli("train", *words, *TRAIN[2:], "--history", 2, "--steps", 5, "--out", "run")[0] == 0
    assert json.loads(cli("eval", "run", "--json")[1])["return_mean"] == 7
    assert mbsac.load("run").config.history == 2


def test_a_stock_instance_is_recorded_by_its_id_and_a_changed_one_is_not(cli):
    small("sac", gym.make("Pendulum-v1")).learn(1, out="stock", eval_episodes=0)
    small("sac", gym.make("Pendulum-v1", g=3)).learn(1, out="changed", eval_episodes=0)
    assert cli("eval", "stock", "--episodes", 1)[0] == 0
    small("sac", "Pendulum-v1", env_kwargs={"g": np.float32(3)}).learn(
        1, out="unrecorded", eval_episodes=0
    )
    assert all("Give one with --env" in cli("eval", run)[1] for run in ("changed", "unrecorded"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train HalfCheeta-v5", "Did you mean 'HalfCheetah-v5'?"),
        ("train Hopper-v2", "Cannot make Hopper-v2"),
        ("train CartPole-v1", "discrete"),
        ("train Pendulum-v1 --algo scac", "Did you mean 'sac'?"),
        ("train Pendulum-v1 --set overshot=3", "Did you mean 'overshoot'?"),
        ("train Pendulum-v1 --set discount=2", "discount must be a number from 0 to 0.99999"),
        ("train Pendulum-v1 --set hidden", "name=value"),
        ("train Pendulum-v1 --preset best", "Choose default or paper"),
        ("train Pendulum-v1 --steps lots", "is not a count"),
        ("train Pendulum-v1 --seed -1", "The seed must be from 0"),
        ("train Pendulum-v1 --env-kwargs gravity=3", "unexpected keyword argument 'gravity'"),
        ("train Pendulum-v1 --algo sac --data missing.csv", "There is no file"),
        ("train Pendulum-v1 --env-kwargs g={1:2}", "cannot record the argument g"),
        ("compare --envs Pendulum-v1 --algos sac --algos sac --out study", "have one name"),
        ("eval nowhere", "no checkpoint in nowhere"),
        ("resume nowhere", "no run folder"),
        ("report nowhere", "holds no run"),
        ("export nowhere policy.txt", "must end in .onnx"),
        ("compare --envs Pendulm-v1 --algos sac --out study", "Did you mean 'Pendulum-v1'?"),
        ("compare --envs Pendulum-v1 --out study", "needs environments"),
    ],
)
def test_a_mistake_exits_with_2_and_one_message(cli, words, message):
    status, output = cli(*words.split())
    assert status == 2 and message in output and len(output.splitlines()) == 1
    assert not list(Path().iterdir())


def test_without_a_gpu_it_says_so(cli):
    status, output = cli("train", "Pendulum-v1", "--device", "gpu", "--steps", 0)
    assert (status, "no GPU" in output) == (
        (2, True) if jax.default_backend() == "cpu" else (0, False)
    )


@pytest.mark.parametrize("words", ["--help", "train --help", "train X-v0 --set nothing=1"])
def test_help_and_mistakes_do_not_import_jax(words):
    command = [sys.executable, "-X", "importtime", "-m", "mbsac", *words.split()]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "mbsac.cli" in imports and " jax" not in imports and " numpy" not in imports


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_the_return_the_pace_and_the_time_left(terminal, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", str(int(terminal)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "120")
    times = iter([0, 20])
    monkeypatch.setattr("mbsac.training.progress.monotonic", lambda: next(times))
    display = Display(0, 5_000)
    display.tick(1_000, -12.5)
    display.close(1_000)
    output = capsys.readouterr().out
    assert "step 1,000 of 5,000, training return -12.5, 50 steps/s, 0:01:20 left" in output
    assert ("\x1b" in output) == ("━" in output) == terminal
