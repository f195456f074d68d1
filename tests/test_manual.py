"""The manual's code blocks run, with small networks and few steps.

Installs, benchmarks and the Ray command are left out; test_compare runs a study on Ray.
"""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import pytest
from heated_tank import HeatedTank

import mbsac
from mbsac.config.algorithms import CONFIGS
from mbsac.experiments import worker
from mbsac.experiments.local import LocalBackend
from support import PAGES, ROOT, SMALL

WARMUP = 300
PLANT = """
import gymnasium as gym
from environments import Reach

class Plant(Reach):
    def __init__(self, volume=1.0):
        super().__init__()

gym.register("Plant-v0", Plant)
"""
# Each new size of observation would compile anew.
STAND_INS = {
    "Hopper-v5": "Pendulum-v1",
    "observations=T,level": "observations=T,level,a,b",
    "observation_space=..., action_space=...": "**spaces",
    "--num-envs 4": "--num-envs 1",
}


@pytest.fixture
def names(monkeypatch):
    """What the reader is taken to have: files, runs, and the names that the blocks use."""
    for algo, kind in CONFIGS.items():
        small = kind.presets["default"] | SMALL[algo] | {"warmup": WARMUP}
        monkeypatch.setitem(kind.presets, "default", small)
    monkeypatch.setattr(LocalBackend, "execute", lambda _, run, path: worker.complete(run, path))
    monkeypatch.syspath_prepend(Path.cwd())
    for folder in ("examples", "studies"):
        shutil.copytree(ROOT / folder, folder)
    for name in ("plant.py", "my_package.py"):
        Path(name).write_text(PLANT)
    Path("log.csv").write_text("episode,T,level,a,b,power,reward\n" + "1,0,0,0,0,0.5,-1\n" * 3)

    tank = mbsac.MSAC("examples/heated_tank.py:HeatedTank").learn(WARMUP, out="runs/tank")
    mbsac.SAC("Pendulum-v1", env_kwargs={"max_episode_steps": 3}).learn(1, out="runs/cheetah")
    learn = mbsac.Agent.learn
    monkeypatch.setattr(
        mbsac.Agent, "learn", lambda self, steps, **rest: learn(self, min(steps, 3), **rest)
    )
    seen = HeatedTank().reset(seed=0)[0]
    return {
        "mbsac": mbsac,
        "agent": tank,
        "HeatedTank": HeatedTank,
        "spaces": {"observation_space": tank.observation_space, "action_space": tank.action_space},
        **dict.fromkeys(("observation", "next_observation"), seen),
        "applied": [0.0],
        "actions": [[0.0]],
        "reward": 0.0,
        **dict.fromkeys(("terminated", "truncated"), False),
    }


def has_code(page):
    return re.search(r"^(mbsac |```python)", page.read_text(), re.MULTILINE)


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        words = shlex.split(re.sub(r"--envs( [^-\s]\S*)+", "", line), comments=True)
        if words[:1] == ["mbsac"] and "--ray" not in words:
            yield words[1:]


@pytest.mark.parametrize("page", [*filter(has_code, PAGES)], ids=lambda page: page.name)
def test_a_pages_code_runs(page, names, cli):
    text, totals = page.read_text(), itertools.count(WARMUP + 1)
    for old, new in STAND_INS.items():
        text = text.replace(old, new)
    if page.name == "from-sb3.md":
        names["observation"] = [1.0, 0.0, 0.0]
    for language, block in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, dict(names))
        elif language == "toml":
            Path("study.toml").write_text(block)
            assert cli("compare", "study.toml", "--out", "study", *scaled_down("compare"))[0] == 0
        elif language == "sh":
            for words in commands(block):
                total = ["--steps", next(totals)] if words[0] == "resume" else []
                status, output = cli(*words, *scaled_down(words[0]), *total)
                assert status == 0, output


def scaled_down(command):
    """Of a number that is given twice, the last counts."""
    short = ["--steps", 3, "--eval-episodes", 1]
    one_each = ["--seeds", 1, "--jobs", 1, "--envs", "Pendulum-v1"]
    return {"train": short, "compare": short + one_each}.get(command, [])
