"""MSAC after 25k steps, and SBX's SAC after ten times the seconds that those took, on one core.

    python benchmarks/speed/clock.py --peers .venv-peers/bin/python --envs Ant-v4 --seeds 101

The two take turns, so a change in the machine's speed slows both. The seconds count compiling,
from an empty cache, and leave out evaluation and saving. A race takes one to four hours. Both
agents are saved after each turn, and the same command goes on from there.
"""

import argparse
import json
import shutil
from pathlib import Path

from processes import Launcher

from mbsac.storage.files import write_json

TASKS = ("Hopper-v4", "HalfCheetah-v4", "Walker2d-v4", "Ant-v4", "Humanoid-v4")
MSAC_STEPS, ALLOWANCE = 25_000, 10
STRETCH = 1_000


class Racer:
    """An agent in a process of its own, with the steps and seconds that it has used."""

    def __init__(self, launcher, library, algo, folder):
        cache = {"JAX_COMPILATION_CACHE_DIR": str(folder / f"compiled-{library}")}
        self._contender = launcher.contender(library, cores=1, **cache)
        self.library, self._algo = library, algo
        self.steps, self.seconds = 0, 0.0

    def build(self, env, seed):
        self._contender.build("agent", self._algo, env, seed=seed)

    def save(self, turn):
        self._contender.ask("save", "agent", str(turn / self.library))
        return self.steps, self.seconds

    def load(self, env, turn, used):
        self._contender.ask(
            "load", "agent", self.library, self._algo, env, str(turn / self.library)
        )
        self.steps, self.seconds = used

    def learn(self):
        self.seconds += STRETCH / self._contender.ask("learn", "agent", STRETCH)
        self.steps += STRETCH

    def point(self):
        return self.steps, self._contender.ask("score", "agent"), self.seconds


def race(launcher, env, seed, folder):
    """SBX's point at every 25k steps and at its end, and MSAC's last."""
    standing, turns = folder / "race.json", folder / "turns"
    state = json.loads(standing.read_text()) if standing.exists() else {"points": []}
    points = state["points"]
    if "turn" not in state:
        shutil.rmtree(turns, ignore_errors=True)  # A race starts with empty caches.
        if points:
            return points
    ours, theirs = both = (
        Racer(launcher, "mbsac", "msac", turns),
        Racer(launcher, "sbx", "sac", turns),
    )
    for racer in both:
        if "turn" in state:
            racer.load(env, turns / state["turn"], state[racer.library])
        else:
            racer.build(env, seed)
    while ours.steps < MSAC_STEPS:
        ours.learn()
        while theirs.seconds < ALLOWANCE * ours.seconds:
            if theirs.steps and theirs.steps % MSAC_STEPS == 0:
                points.append(("sbx", *theirs.point()))
            theirs.learn()
        # Two folders alternate, so the one that race.json names is always whole.
        turn = turns / str(ours.steps // STRETCH % 2)
        shutil.rmtree(turn, ignore_errors=True)
        turn.mkdir(parents=True)
        used = {racer.library: racer.save(turn) for racer in both}
        write_json(standing, {"turn": turn.name, "points": points} | used)
    points += [("sbx", *theirs.point()), ("msac", *ours.point())]
    write_json(standing, {"points": points})
    shutil.rmtree(turns)
    return points


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, help="the Python that has SBX")
    parser.add_argument("--envs", nargs="+", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102])
    parser.add_argument("--out", type=Path, default="runs/clock", help="where the races are kept")
    arguments = parser.parse_args()
    print("env,variant,seed,step,return_mean,train_seconds")
    for seed in arguments.seeds:
        for env in arguments.envs:
            with Launcher(arguments.peers) as launcher:
                points = race(launcher, env, seed, arguments.out.absolute() / f"{env}-{seed}")
            for variant, step, score, seconds in points:
                print(f"{env},{variant},{seed},{step},{score:.1f},{seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()
