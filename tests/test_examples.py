"""The examples run, at small sizes, and do what they say."""

from pathlib import Path

import from_csv
import heated_tank
import numpy as np
import pytest
import rig_loop

import mbsac
from support import ROOT, SMALL, same_weights, small_options, stored

SETTINGS = SMALL["msac"] | {"warmup": 300}


def mean_error(agent):
    return -np.mean(mbsac.evaluate(agent, heated_tank.HeatedTank)) / heated_tank.STEPS_AN_EPISODE


def test_the_tank_is_held_near_its_set_point():
    assert mean_error(heated_tank.main(1_200, **SETTINGS)) < 2


def test_the_rig_loop_stores_the_limited_power_and_saves():
    agent = rig_loop.main(400, **SETTINGS)
    assert stored(agent).transitions.action.max() == pytest.approx(5_500 / 3_000 - 1)
    assert agent.updates == 120 and same_weights(mbsac.load("runs/rig"), agent)


def test_a_csv_log_alone_gives_a_policy():
    agent = from_csv.main(20, **SETTINGS)
    assert (agent.steps, agent.logged_steps) == (0, 20 * 59) and mean_error(agent) < 2


def test_an_own_algorithm_trains_evaluates_and_exports(cli):
    def train(out, algo, **settings):
        words = ["environments:Reach-v0", "--steps", 150, *small_options("td3", **settings)]
        assert cli("train", *words, "--algo", algo, "--out", out)[0] == 0
        return mbsac.load(out, algorithm=algo)

    optimist = f"{ROOT}/examples/own_algorithm.py:Optimist"
    mine = train("mine", optimist, optimism=1)
    assert mine.config.optimism == 1 and not same_weights(mine, train("td3", "td3"))
    assert cli("eval", "mine")[0] == cli("export", "mine", "mine.onnx")[0] == 0
    assert Path("mine.onnx").exists()
    status, output = cli("train", "Pendulum-v1", "--algo", f"{optimist}Config")
    assert status == 2 and "not a subclass" in output
