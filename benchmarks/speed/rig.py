"""What a rig waits for, with MSAC at Ant-v5's size, and saves and loads at HalfCheetah's."""

import csv
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

import mbsac

CALLS = 10_000


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def calls():
    agent = mbsac.MSAC("Ant-v5", warmup=500, initial_updates=100, model={"initial_updates": 100})
    agent.learn(600).prepare(plan=True)
    seen, action = np.random.default_rng(0).normal(0, 0.3, (CALLS, 105)), np.zeros(8)
    yield "act", [seconds(agent.act, each) for each in seen]
    yield "act(explore=True)", [seconds(agent.act, each, explore=True) for each in seen]
    yield "act(plan=True)", [seconds(agent.act, each, plan=True) for each in seen[:300]]
    yield "observe", [seconds(agent.observe, each, action, 0.0, each, 0, 0) for each in seen]
    yield "update(seconds=0.05)", [seconds(agent.update, seconds=0.05) for _ in range(100)]


def checkpoints():
    env, rng = gym.make("HalfCheetah-v5"), np.random.default_rng(0)

    def log(count):
        arrays = rng.normal(size=(count + 1, 17)), rng.uniform(-1, 1, (count, 6)), np.ones(count)
        return dict(zip(("observations", "actions", "rewards"), arrays, strict=True))

    def load(path):
        mbsac.load(path).learner.store.replay.total.block_until_ready()

    for count in (10_000, 1_000_000):
        agent = mbsac.MSAC(observation_space=env.observation_space, action_space=env.action_space)
        agent.add_data(log(count)).save(f"{count}")
        load(f"{count}")  # Both have compiled now.
        paths = [f"{count}-{repeat}" for repeat in range(5)]
        yield f"first save of {count:,} steps", [seconds(agent.save, path) for path in paths]
        yield f"load of {count:,} steps", [seconds(load, path) for path in paths]
        again = [seconds(agent.add_data(log(1_000)).save, paths[0]) for _ in paths]
        yield f"save of 1,000 steps after {count:,}", again


if __name__ == "__main__":
    with Path(sys.argv[1]).open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["call", "median_ms", "percentile_99_ms"])
        for name, times in [*calls(), *checkpoints()]:
            figures = 1e3 * np.percentile(times, [50, 99])
            writer.writerow([name, *(f"{each:.{2 if each < 10 else 0}f}" for each in figures)])
