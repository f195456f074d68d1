"""Kill a run again and again, resume it each time, and compare it with one that never stopped.

    python benchmarks/kills.py --kills 30 --algo msac

Every other kill waits for a save to be under way.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mbsac.storage.checkpoint import find_checkpoint
from mbsac.storage.run_folder import RunFolder

SMALL = ["hidden=32,32", "batch_size=32", "warmup=100", "update_every=10"]
SMALL_MODEL = ["rollout=2", "actor_rollout=2", "model.members=2", "model.hidden=32,32"]
SMALL_MODEL += ["model.batch_size=32", "model.initial_updates=20", "initial_updates=20"]


class Outcome(NamedTuple):
    kills: int
    during_a_save: int
    same_weights: bool
    same_returns: bool


def mbsac(*words):
    command = [sys.executable, "-m", "mbsac", *map(str, words), "--threads", "1"]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL)


def saved_steps(folder):
    return find_checkpoint(folder).document["steps"] if RunFolder(folder).config.exists() else 0


def is_saving(folder):
    """A save has begun, and has not yet removed the one before it."""
    names = [path.name for path in (folder / "checkpoint").iterdir()]
    return sum(name.startswith(("state", ".state")) for name in names) > 1


def survive(scratch, kills, algo, seed):
    rng, broken, whole = random.Random(seed), scratch / "broken", scratch / "whole"
    train = ["train", "Pendulum-v1", "--algo", algo, "--checkpoint-every", 70]
    train += ["--eval-every", 150, "--eval-episodes", 1]
    train += ["--set", *SMALL, *(SMALL_MODEL if algo == "msac" else [])]
    process, during_a_save = mbsac(*train, "--steps", "1M", "--out", broken), 0
    for kill in range(kills):
        try:
            before = saved_steps(broken)
            while saved_steps(broken) == before:
                assert process.poll() is None
                time.sleep(0.02)
            time.sleep(rng.uniform(0, 0.2))
            while kill % 2 and not is_saving(broken):
                assert process.poll() is None
                time.sleep(0.0002)
        finally:
            process.kill()
        process.wait()
        during_a_save += is_saving(broken)
        total = saved_steps(broken) + 333 if kill == kills - 1 else 10**6
        process = mbsac("resume", broken, "--steps", total)
    assert process.wait() == mbsac(*train, "--steps", total, "--out", whole).wait() == 0
    ours, theirs = (find_checkpoint(folder).arrays() for folder in (broken, whole))
    curves = [[row[:3] for row in RunFolder(each).read_evaluations()] for each in (broken, whole)]
    same_weights = all(np.array_equal(ours[name], theirs[name]) for name in ours | theirs)
    return Outcome(kills, during_a_save, same_weights, curves[0] == curves[1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--algo", default="msac")
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        print(survive(Path(scratch), **vars(parser.parse_args())))
