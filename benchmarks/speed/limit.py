"""What the machine could do, what a step needs of it, and where a step's time goes."""

import gzip
import json
import math
import tempfile
import time
import timeit
from collections import Counter
from pathlib import Path

import gymnasium as gym
import jax
import jax.numpy as jnp
from jax.extend.core import Literal, jaxprs_in_params

SIZE, PRODUCTS = 256, 200


@jax.jit
def _products(matrix):
    return jax.lax.fori_loop(0, PRODUCTS, lambda _, product: product @ matrix, matrix)


def matrix_rate():
    """Float32 operations a second in a chain of products that stays in the cache, at best."""
    matrix = jnp.full((SIZE, SIZE), 1 / SIZE)
    times = timeit.repeat(lambda: _products(matrix).block_until_ready(), number=1, repeat=10)
    return 2 * SIZE**3 * PRODUCTS / min(times)


def _operations(jaxpr):
    """Those of its matrix products. A branch that depends on data counts by the mean."""
    total = 0
    for equation in jaxpr.eqns:
        name, params, inputs = equation.primitive.name, equation.params, equation.invars
        inner = [_operations(each) for each in jaxprs_in_params(params)]
        if name == "dot_general":
            (summed, _), _ = params["dimension_numbers"]
            length = math.prod(inputs[0].aval.shape[axis] for axis in summed)
            total += 2 * length * equation.outvars[0].aval.size
        elif name == "cond":
            known = isinstance(inputs[0], Literal)
            total += inner[int(inputs[0].val)] if known else sum(inner) / len(inner)
        else:
            total += params.get("length", 1) * sum(inner)
    return total


def operations_a_step(agent):
    """In the matrix products of the updates that one step makes due. Planning is left out."""
    learner, steps, total = agent.learner, 100 * agent.config.update_every, 0
    for phase in agent.algorithm.phases():
        arguments = learner.state, learner.store.replay, jax.random.key(0), 0
        operations = _operations(jax.make_jaxpr(phase.step)(*arguments).jaxpr)
        total += operations * (phase.due(2 * steps) - phase.due(steps)) / steps
    return total


class _Timed(gym.Wrapper):
    seconds = 0.0

    def _timed(self, method, *arguments, **options):
        began = time.thread_time()
        result = method(*arguments, **options)
        self.seconds += time.thread_time() - began
        return result

    def step(self, action):
        return self._timed(self.env.step, action)

    def reset(self, **options):
        return self._timed(self.env.reset, **options)


def shares(agent):
    """Of `learn` on one core: XLA's products, the rest of XLA, the environment, our Python."""
    steps = max(100, agent.config.update_every)
    host = agent.collection.streams.hosts[0]
    env = host.env = _Timed(host.env)
    # The main thread sleeps while XLA's threads compute, so its CPU time is the host's share.
    began, on_host = time.process_time(), time.thread_time()
    agent.learn(steps)
    total, on_host = time.process_time() - began, time.thread_time() - on_host
    in_env = env.seconds

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True, profiler_options=options):
            agent.learn(steps)
        with gzip.open(next(Path(folder).rglob("perfetto_trace.json.gz"))) as file:
            events = json.load(file)["traceEvents"]
    kinds = Counter()
    for event in events:
        name = event.get("args", {}).get("hlo_op")
        if name and not name.startswith(("while", "cond", "call")):
            kinds[name.startswith(("dot", "ynn_fusion"))] += event["dur"]
    compiled = (1 - on_host / total) / kinds.total()
    return (
        kinds[True] * compiled,
        kinds[False] * compiled,
        in_env / total,
        (on_host - in_env) / total,
    )
