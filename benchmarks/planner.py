"""The time of one search: mbsac's batched tree against mctx, which expands one leaf at a time.

    pip install mctx
    python benchmarks/planner.py

Both use the same networks, evaluate as many edges, and value each by the same rollout.
"""

import timeit

import jax
import jax.numpy as jnp
import mctx
import numpy as np

import mbsac
from mbsac.core.policy import sample
from mbsac.model.planner import Search, mean_step, plan


def mctx_plan(config, knowledge, observation, seed):
    search = Search(config, knowledge)

    def node(observation, depth, key):
        noise = jax.random.normal(key, (config.branches, knowledge.policy.action_size))
        actions, _ = sample(knowledge.policy, observation, noise)
        value = search.simulate(observation, config.horizon + 1 - depth)
        return jnp.zeros((1, config.branches)), value, (observation, actions[None], depth)

    def expand(_, key, branch, embedding):
        observation, actions, depth = embedding
        step = mean_step(knowledge.model, observation, actions[0, branch])
        logits, value, embedding = node(step.next_observation, depth + 1, key)
        weight = search.discount * (1 - step.terminated)
        return mctx.RecurrentFnOutput(
            reward=step.reward, discount=weight, prior_logits=logits, value=value
        ), embedding

    key = jax.random.key(seed)
    logits, value, embedding = node(observation[None], jnp.zeros(1, int), key)
    root = mctx.RootFnOutput(prior_logits=logits, value=value, embedding=embedding)
    edges = config.branches * (1 + (config.rounds - 1) * config.width)
    result = mctx.muzero_policy((), key, root, expand, edges, max_depth=config.horizon + 1)
    return embedding[1][0, result.action[0]]


def milliseconds(function, *arguments):
    function(*arguments).block_until_ready()
    times = timeit.repeat(lambda: function(*arguments).block_until_ready(), number=1, repeat=100)
    return 1e3 * np.median(times)


if __name__ == "__main__":
    mbsac.configure(threads=1, device="cpu")
    print("preset,mbsac_ms,mctx_ms,ratio")
    for preset in ("paper", "default"):
        agent = mbsac.MSAC("Hopper-v4", preset=preset, planner={"horizon": 3})
        knowledge = jax.device_put(agent.learner.snapshot)
        shared = agent.config.planner, knowledge, jnp.ones(11), 0
        ours = milliseconds(plan, *shared, True)
        theirs = milliseconds(jax.jit(mctx_plan, static_argnums=0), *shared)
        print(f"{preset},{ours:.2f},{theirs:.2f},{theirs / ours:.1f}")
