"""MSAC after 25k steps, and SBX's SAC after ten times the seconds that those took, on one core.

    python benchmarks/speed/clock.py --peers .venv-peers/bin/python --envs Ant-v4 --seeds 101

The two take turns, so a change in the machine's speed slows both. The seconds count compiling,
from an empty cache, and leave out evaluation. A race takes one to two hours.
"""

import argparse

from processes import Launcher

TASKS = ("Hopper-v4", "HalfCheetah-v4", "Walker2d-v4", "Ant-v4", "Humanoid-v4")
MSAC_STEPS, ALLOWANCE = 25_000, 10
STRETCH = 1_000


class Racer:
    """An agent in a process of its own, with the steps and seconds that it has used."""

    def __init__(self, launcher, library, algo, env, seed):
        cold = {"JAX_COMPILATION_CACHE_DIR": str(launcher.scratch / library)}
        self._contender = launcher.contender(library, cores=1, **cold)
        self._contender.build("agent", algo, env, seed=seed)
        self.steps, self.seconds = 0, 0.0

    def learn(self):
        self.seconds += STRETCH / self._contender.ask("learn", "agent", STRETCH)
        self.steps += STRETCH

    def point(self):
        return self.steps, self._contender.ask("score", "agent"), self.seconds


def race(launcher, env, seed):
    """MSAC's last point, and SBX's at every 25k steps and at its end."""
    ours = Racer(launcher, "mbsac", "msac", env, seed)
    theirs = Racer(launcher, "sbx", "sac", env, seed)
    while ours.steps < MSAC_STEPS:
        ours.learn()
        while theirs.seconds < ALLOWANCE * ours.seconds:
            if theirs.steps and theirs.steps % MSAC_STEPS == 0:
                yield "sbx", *theirs.point()
            theirs.learn()
    yield "sbx", *theirs.point()
    yield "msac", *ours.point()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, help="the Python that has SBX")
    parser.add_argument("--envs", nargs="+", default=TASKS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[101, 102])
    arguments = parser.parse_args()
    print("env,variant,seed,step,return_mean,train_seconds")
    for seed in arguments.seeds:
        for env in arguments.envs:
            with Launcher(arguments.peers) as launcher:
                for variant, step, score, seconds in race(launcher, env, seed):
                    print(f"{env},{variant},{seed},{step},{score:.1f},{seconds:.0f}", flush=True)


if __name__ == "__main__":
    main()
