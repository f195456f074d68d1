"""What a rig waits for, at Ant-v5's size, and how saving and loading grow with the replay.

python benchmarks/latency.py
"""

import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime

import mbsac

CALLS = 10_000


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    function(*arguments, **options)
    return time.perf_counter() - start


def report(name, times):
    median, tail = 1e3 * np.percentile(times, [50, 99])
    print(f"{name}: median {median:.3f} ms, 99th percentile {tail:.3f} ms")


def rig(scratch):
    env = gym.make("Ant-v5")
    agent = mbsac.MSAC("Ant-v5", warmup=500, initial_updates=100, model={"initial_updates": 100})
    agent.learn(600).prepare(plan=True)
    seen = [
        env.reset(seed=seed)[0] + np.random.default_rng(seed).normal(0, 0.1, 105)
        for seed in range(100)
    ]
    calls = seen * (CALLS // len(seen))
    report("act", [seconds(agent.act, each) for each in calls])
    report("act, exploring", [seconds(agent.act, each, explore=True) for each in calls])
    report("act, planning", [seconds(agent.act, each, plan=True) for each in seen * 3])

    mbsac.export(agent, scratch / "policy.onnx")
    session = onnxruntime.InferenceSession(scratch / "policy.onnx")
    theirs = session.run(None, {"observation": np.float32(seen)})[0]
    difference = np.abs(theirs - [agent.act(each) for each in seen]).max() / 2
    print(f"ONNX Runtime against act: {difference:.1e} of the action range")

    action = np.zeros(8)
    report("observe", [seconds(agent.observe, each, action, 0.0, each, 0, 0) for each in calls])
    report("update(seconds=0.05)", [seconds(agent.update, seconds=0.05) for _ in range(100)])


def checkpoints(scratch):
    env, rng = gym.make("HalfCheetah-v5"), np.random.default_rng(0)

    def log(count):
        arrays = rng.normal(size=(count + 1, 17)), rng.uniform(-1, 1, (count, 6)), np.ones(count)
        return dict(zip(("observations", "actions", "rewards"), arrays, strict=True))

    for count in (1_000, 100_000, 1_000_000):
        agent = mbsac.MSAC(observation_space=env.observation_space, action_space=env.action_space)
        agent.add_data(log(count))
        paths = [scratch / f"{count}-{repeat}" for repeat in range(5)]
        save = np.median([seconds(agent.save, path) for path in paths])
        load = np.median(
            [seconds(lambda p: mbsac.load(p).learner.store.replay.total.item(), p) for p in paths]
        )
        again = np.median([seconds(agent.add_data(log(1_000)).save, paths[0]) for _ in paths])
        print(
            f"{count:,} steps: save {save:.3f} s, load {load:.3f} s, save 1,000 more {again:.3f} s"
        )


if __name__ == "__main__":
    mbsac.configure(threads=1, device="cpu")
    with tempfile.TemporaryDirectory() as scratch:
        rig(Path(scratch))
        checkpoints(Path(scratch))
