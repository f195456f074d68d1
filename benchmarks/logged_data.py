"""The live steps that MSAC needs on HalfCheetah-v5, with and without 20k logged ones.

    python benchmarks/logged_data.py --seeds 100 101 102

The log comes from PPO, stopped once it returns about 2,000, and is kept for later calls.
"""

import argparse
from pathlib import Path

import gymnasium as gym
import numpy as np

import mbsac

ENV, GOAL = "HalfCheetah-v5", 5_000
LOGGED_EPISODES, MAX_LIVE_STEPS = 20, 25_000


def write_log(path):
    logger, recent = mbsac.PPO(ENV, seed=100), [0.0]

    def is_still_poor(step, metrics):
        if step % 1_000 == 0:
            recent.append(metrics["episode_return"])
        return np.mean(recent[-10:]) < 1_750

    logger.learn(1_000_000, callback=is_still_poor)
    env, rows = gym.make(ENV), []
    for episode in range(LOGGED_EPISODES):
        (observation, _), truncated = env.reset(seed=episode), False
        while not truncated:
            action, _ = logger.predict(observation)
            following, reward, _, truncated, _ = env.step(action)
            rows.append((observation, action, reward, following, truncated))
            observation = following
    names = ("observations", "actions", "rewards", "next_observations", "truncated")
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


def scores(agent):
    """The return now and after each 1,000 live steps, until it reaches the goal."""
    while True:
        yield (score := np.mean(mbsac.evaluate(agent, ENV, seed=agent.seed)))
        if score >= GOAL or agent.steps >= MAX_LIVE_STEPS:
            return
        agent.learn(1_000)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", nargs="*", type=int, default=[100, 101, 102])
    parser.add_argument("--log", type=Path, default=Path("runs/logged.npz"))
    arguments = parser.parse_args()
    if not arguments.log.exists():
        write_log(arguments.log)
    logged_return = np.load(arguments.log)["rewards"].sum() / LOGGED_EPISODES
    print("seed,logged_return,step,return_mean")
    for seed in arguments.seeds:
        logged = mbsac.MSAC(ENV, seed=seed).add_data(arguments.log).learn(0)
        for agent, label in ((logged, f"{logged_return:.0f}"), (mbsac.MSAC(ENV, seed=seed), "")):
            for score in scores(agent):
                print(f"{seed},{label},{agent.steps},{score:.0f}", flush=True)


if __name__ == "__main__":
    main()
