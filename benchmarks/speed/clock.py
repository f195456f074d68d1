"""MSAC after 25k steps, and SBX's SAC after ten times the seconds that those took, on one core.

    python benchmarks/speed/clock.py --peers .venv-peers/bin/python --envs Ant-v4 --seeds 101

The seconds count compiling, and leave out evaluation. A pair takes up to an hour and a half.
"""

import argparse

from processes import Launcher

TASKS = ("Hopper-v4", "HalfCheetah-v4", "Walker2d-v4", "Ant-v4", "Humanoid-v4")
MSAC_STEPS, ALLOWANCE = 25_000, 10
STRETCH = 1_000


def curve(contender, is_over):
    """Step, return and seconds, after every 25k steps and at the end."""
    step, seconds = 0, 0.0
    while not is_over(step, seconds):
        step, seconds = step + STRETCH, seconds + STRETCH / contender.ask("learn", "agent", STRETCH)
        if step % MSAC_STEPS == 0 or is_over(step, seconds):
            yield step, contender.ask("score", "agent"), seconds


def race(launcher, env, seed):
    ours, theirs = launcher.contender("mbsac", 1), launcher.contender("sbx", 1)
    ours.build("agent", "msac", env, seed=seed)
    theirs.build("agent", "sac", env, seed=seed)
    [(step, score, taken)] = curve(ours, lambda step, seconds: step >= MSAC_STEPS)
    yield "msac", step, score, taken
    for point in curve(theirs, lambda step, seconds: seconds >= ALLOWANCE * taken):
        yield "sbx", *point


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
