"""Export and video."""

import ctypes.util
import json
import os
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from pytest import approx

import mbsac
from environments import OddUnits, Spaces, Visible
from mbsac.agent import exporting
from support import finish, small, small_rig, start


def exported(agent):
    mbsac.export(agent, "policy.onnx")
    session = onnxruntime.InferenceSession("policy.onnx")
    (port,) = session.get_inputs()
    metadata = session.get_modelmeta().custom_metadata_map
    return lambda batch: session.run(None, {port.name: np.float32(batch)})[0], metadata


@pytest.mark.parametrize("batch", [1, 7])
def test_the_graph_gives_the_actions_of_act(algo, batch):
    env = OddUnits()
    agent = small(algo, env).learn(300)
    seen = np.array([env.reset(seed=seed)[0] for seed in range(batch)])
    run, _ = exported(agent)
    assert run(seen) == approx(np.array([agent.act(row) for row in seen]), abs=1e-4 * 50)


def test_the_graph_states_and_follows_the_layout_of_a_history():
    actions = spaces.Box(np.array([0.0, 5]), np.array([10.0, 5]), dtype=np.float64)
    agent = small("td3", Spaces(actions=actions), history=2).learn(150)
    run, metadata = exported(agent)
    names = json.loads(metadata["inputs"])
    assert names[3:5] == ["observation[3]", "observation[0]@t-1"]
    assert names[8:] == ["action[0]@t-1", "action[0]@t-2"]
    first, second = np.random.default_rng(0).normal(size=(2, 4))
    one, two = agent.act(first), agent.act(second)
    batch = [[*first, *first, 5, 5], [*second, *first, one[0], 5]]
    assert run(batch) == approx(np.array([one, two]), abs=1e-4 * 10)


def test_a_graph_that_differs_from_the_agent_is_not_written(monkeypatch):
    agent, clip = small_rig("sac", OddUnits), exporting.Graph.clip
    monkeypatch.setattr(exporting.Graph, "clip", lambda self, x, *_: clip(self, x, 0, 0))
    with pytest.raises(mbsac.MbsacError, match="differ from the agent's"):
        mbsac.export(agent, "policy.onnx")
    assert not Path("policy.onnx").exists()


def test_a_video_holds_the_first_episode():
    agent = small_rig("sac", Visible)
    assert mbsac.evaluate(agent, Visible, 2, video="film.mp4") == mbsac.evaluate(agent, Visible, 2)
    with imageio.get_reader("film.mp4") as film:
        assert [frame.mean() for frame in film] == approx(range(0, 210, 10), abs=3)


def film_mujoco(**variables):
    mbsac.SAC("InvertedPendulum-v5", hidden=(32, 32)).save("saved")
    hidden = ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    words = ["saved", "--env", "InvertedPendulum-v5", "--episodes", 1, "--video", "film.mp4"]
    return finish(start("eval", *words, env=environment | variables))


@pytest.mark.skipif(not ctypes.util.find_library("OSMesa"), reason="needs libosmesa6")
def test_mujoco_is_filmed_without_a_screen():
    assert film_mujoco()[0] == 0
    with imageio.get_reader("film.mp4") as film:
        assert film.get_data(0).std() > 10


def test_without_a_renderer_the_missing_package_is_named():
    status, output = film_mujoco(MUJOCO_GL="off")
    assert status == 2 and "apt install libosmesa6" in output and "Traceback" not in output
