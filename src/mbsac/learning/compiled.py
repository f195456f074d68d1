"""The compiled calls. They are keyed by the algorithm alone, so all seeds and agents share them."""

import functools
import threading
import zlib
from concurrent.futures import Future
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from mbsac.algorithms import Algorithm
from mbsac.core.replay import Replay

MAX_METRICS = 32


class Outcome(NamedTuple):
    """`culprit` is the first leaf of the state that is not finite, and `metrics` are means."""

    healthy: jax.Array
    culprit: jax.Array
    metrics: dict[str, jax.Array]


@functools.partial(jax.jit, static_argnums=0)
def initial_state(algorithm: Algorithm, seed: jax.Array) -> Any:
    # A weakly typed leaf would come back from an update with a strong type, and recompile it.
    state = algorithm.init(jax.random.key(seed))
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.result_type(leaf)), state)


@functools.partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def run_phase(
    algorithm: Algorithm,
    name: str,
    state: Any,
    replay: Replay,
    seed: jax.Array,
    start: int,
    stop: int,
    healthy: jax.Array,
) -> tuple[Any, Outcome]:
    """Run a phase's steps from `start` up to `stop`, each with a key that follows from its index.

    If a number stops being finite, here or in an earlier call, the state comes back unchanged.
    """
    step = next(phase.step for phase in algorithm.phases() if phase.name == name)
    key = jax.random.fold_in(jax.random.key(seed), zlib.crc32(name.encode()))
    names: list[str] = []

    def advance(index: jax.Array, carry: tuple[Any, jax.Array]) -> tuple[Any, jax.Array]:
        state, metrics = step(carry[0], replay, jax.random.fold_in(key, index), index)
        # Learning the names while tracing saves tracing the step twice.
        names[:] = metrics
        values = jnp.array(list(metrics.values()), jnp.float32)
        return state, carry[1] + jnp.pad(values, (0, MAX_METRICS - len(values)))

    new, sums = jax.lax.fori_loop(start, stop, advance, (state, jnp.zeros(MAX_METRICS)))
    # The barrier keeps this one check: one for each leaf would add to the time to compile.
    leaves = [leaf.ravel().astype(jnp.float32) for leaf in jax.tree.leaves(new)]
    finite = jnp.isfinite(jax.lax.optimization_barrier(jnp.concatenate(leaves)))
    culprit = (finite.argmin() >= np.cumsum([len(leaf) for leaf in leaves])).sum()
    healthy &= finite.all() & jnp.isfinite(sums).all()
    means = dict(zip(names, sums[: len(names)] / jnp.maximum(stop - start, 1), strict=True))
    kept = jax.lax.cond(healthy, lambda: new, lambda: state)
    return kept, Outcome(healthy, culprit, means)


def run_phase_aside(*arguments: Any) -> tuple[Any, Outcome]:
    """Start `run_phase` beside the other calls: XLA queues those that one thread starts."""
    started: Future[tuple[Any, Outcome]] = Future()

    def start() -> None:
        try:
            started.set_result(run_phase(*arguments))
        except BaseException as error:
            started.set_exception(error)

    # An executor would refuse once the main thread has ended, though a user's thread trains on.
    threading.Thread(target=start).start()
    return started.result()
