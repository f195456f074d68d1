"""Builds and times agents on request. It runs in mbsac's environment or in the peers'."""

import importlib
import json
import resource
import sys
import time

import gymnasium as gym
import numpy as np

REPLAY = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
agents, envs = {}, {}


def build(name, library, algo, env, settings):
    envs[name] = env
    if library == "mbsac":
        import mbsac

        agents[name] = getattr(mbsac, algo.upper())(env, **settings)
    else:
        agents[name] = _peer(importlib.import_module(library), algo, env, settings)


def _peer(library, algo, env, settings):
    """The layers are set to ours. Batch, epochs, rollout and policy delay are equal already."""
    from stable_baselines3.common.noise import NormalActionNoise

    env, layers = gym.make(env), [64, 64] if algo == "ppo" else [256, 256]
    if algo in ("td3", "ddpg"):
        zeros = np.zeros(env.action_space.shape)
        settings["action_noise"] = NormalActionNoise(zeros, zeros + 0.1)
    kind = getattr(library, algo.upper())
    return kind("MlpPolicy", env, policy_kwargs={"net_arch": layers}, device="cpu", **settings)


def learn(name, steps):
    """Steps a second, until the last update has finished."""
    agent, began = agents[name], time.perf_counter()
    if hasattr(agent, "num_timesteps"):
        agent.learn(steps, reset_num_timesteps=False)
        agent.predict(agent.observation_space.sample())
    else:
        agent.learn(steps)
    return steps / (time.perf_counter() - began)


def score(name):
    """The mean of 10 episodes of the deterministic policy, in an environment of their own."""
    agent = agents[name]
    if not hasattr(agent, "num_timesteps"):
        import mbsac

        return float(np.mean(mbsac.evaluate(agent, envs[name], seed=agent.seed)))
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    return float(evaluate_policy(agent, make_vec_env(envs[name], seed=agent.seed + 1))[0])


def fill(name, steps):
    """Store random steps, a few at a time as a long run would. Returns the bytes stored."""
    agent, rng, count = agents[name], np.random.default_rng(0), 1_000
    for _ in range(steps // count):
        agent.add_data(
            observations=rng.normal(size=(count + 1, agent.layout.frame_size)),
            actions=rng.uniform(agent.codec.low, agent.codec.high, (count, len(agent.codec.low))),
            rewards=rng.normal(size=count),
        )
    return steps * agent.learner.store.row_bytes


def save(name, path):
    """A peer would pickle its replay's whole capacity, so only the used rows are written."""
    agent = agents[name]
    agent.save(path)
    if hasattr(agent, "num_timesteps"):
        used = {part: getattr(agent.replay_buffer, part)[: agent.num_timesteps] for part in REPLAY}
        np.savez(f"{path}.npz", **used)


def load(name, library, algo, env, path):
    envs[name], module = env, importlib.import_module(library)
    if library == "mbsac":
        agents[name] = module.load(path, env)
        return
    agent = agents[name] = getattr(module, algo.upper()).load(path, gym.make(env), "cpu")
    agent.replay_buffer.pos = agent.num_timesteps
    for part, rows in np.load(f"{path}.npz").items():
        getattr(agent.replay_buffer, part)[: len(rows)] = rows


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def limit(function, *names):
    return getattr(importlib.import_module("limit"), function)(*map(agents.get, names))


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    for line in sys.stdin:
        request, *arguments = json.loads(line)
        print(json.dumps(globals()[request](*arguments)), file=answers, flush=True)
