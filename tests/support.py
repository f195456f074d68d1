"""Small agents, and ways to look inside them. Few shapes mean little compiling."""

import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np

import mbsac

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ENVIRONMENTS = Path(__file__).with_name("environments.py")

_SHARED = {"hidden": (32, 32), "batch_size": 32, "capacity": 10_000, "discount": 0.9}
_OFF_POLICY = {**_SHARED, "warmup": 100, "update_every": 10, "learning_rate": 3e-3, "tau": 0.05}
# The default's choices here are slow to compile, so only test_channels runs them.
PLAIN = {"optimiser": "adam", "model.optimiser": "adam"}
PLAIN |= {"actor_norm": False, "critic_shortcuts": False}
SMALL = {
    "sac": {**_OFF_POLICY, "temperature": 0.1, "temperature_learning_rate": 3e-3},
    "td3": _OFF_POLICY,
    "ddpg": _OFF_POLICY,
    "ppo": {**_SHARED, "update_every": 128, "learning_rate": 3e-3, "epochs": 5},
    "msac": {
        **_OFF_POLICY,
        **PLAIN,
        "initial_updates": 20,
        "critic_hidden": (32, 32),
        "rollout": 2,
        "actor_rollout": 2,
        "policy_averaging": 0.05,
        "imagined_capacity": 256,
        "model.members": 2,
        "model.hidden": (32, 32),
        "model.batch_size": 32,
        "model.learning_rate": 3e-3,
        "model.ample_steps": 2_500,
        "model.initial_updates": 200,
        "model.termination_hidden": (32,),
    },
}


def small(algo, env=None, **changes):
    return getattr(mbsac, algo.upper())(env, **SMALL[algo] | changes)


def small_rig(algo, env, **changes):
    return small(
        algo, observation_space=env.observation_space, action_space=env.action_space, **changes
    )


def small_options(algo, **changes):
    """The same settings as words of the command line."""
    settings = SMALL[algo] | changes
    return ["--set", *(f"{name}={value}" for name, value in settings.items())]


def weights(agent):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(agent.learner.state)])


def same_weights(one, other):
    return np.array_equal(weights(one), weights(other))


def stored(agent):
    store = agent.learner.store
    return store.read(store.oldest, store.total)


def drive(agent, env, steps, seed=0):
    """A rig's loop."""
    observation, _ = env.reset(seed=seed)
    for _ in range(steps):
        action = agent.act(observation, explore=True)
        following, reward, terminated, truncated, _ = env.step(action)
        agent.observe(observation, action, reward, following, terminated, truncated)
        observation = env.reset()[0] if terminated or truncated else following
    return agent


def start(*words, **options):
    """The command line, in a process of its own."""
    command = [sys.executable, "-m", "mbsac", *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **pipes | options)


def finish(process):
    try:
        output = process.communicate(timeout=400)[0]
    finally:
        process.kill()
    return process.returncode, output


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result
