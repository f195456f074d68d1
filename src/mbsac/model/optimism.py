"""How much better the model's steps are than real ones, and the noise that makes up for it.

An actor seeks out the errors that favour it, so small errors can add up to a large false gain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Transitions
from mbsac.core.returns import Value, bootstrap
from mbsac.model.world import WorldModel

MEMORY_STEPS = 5_000
LARGEST_FACTOR = 6.0


class Optimism(NamedTuple):
    """Running means of a step's worth, in the reward's unit.

    `gain` is that of the model's mean step less the real one's. `noise_cost` is what
    imagined noise takes away again, if each step has its own.
    """

    gain: jax.Array
    noise_cost: jax.Array

    def noise_memory(self, caution: float) -> jax.Array:
        """The correlation between steps at which the noise costs `caution` times the gain.

        A correlation of `c` multiplies the variance of a long sum by `(1 + c) / (1 - c)`.
        """
        wanted = jnp.where(self.noise_cost > 0, caution * self.gain / self.noise_cost, 1)
        factor = wanted.clip(1, LARGEST_FACTOR)
        return (factor - 1) / (factor + 1)


def no_optimism() -> Optimism:
    return Optimism(jnp.float32(0), jnp.float32(0))


def refresh_optimism(
    old: Optimism,
    model: WorldModel,
    policy: Policy,
    value: Value,
    replay: Replay,
    start: jax.Array,
    key: jax.Array,
) -> Optimism:
    """Take in the rows from `start` on, to which the model has not been fitted."""

    def worth(steps: Transitions) -> jax.Array:
        later = value(steps.next_observation, policy(steps.next_observation))
        return bootstrap(steps.reward, steps.terminated, later, 1)

    def take_in(seen: Optimism, numbers: jax.Array, valid: jax.Array) -> Optimism:
        real = replay.read(numbers)
        noise_key, member_key = jax.random.split(jax.random.fold_in(key, numbers[0]))
        noise = jax.random.normal(noise_key, (len(numbers), model.focus.layout.frame_size))
        member = jax.random.randint(member_key, (), 0, model.size)

        def imagined_worth(sign: jax.Array) -> jax.Array:
            outcome = model.advance(real.observation, real.action, member, sign * noise)
            return worth(model.transitions(real.observation, real.action, *outcome))

        # Mirrored draws cancel the value's slope, and leave its curvature.
        mean, up, down = jax.vmap(imagined_worth)(jnp.array([0.0, 1.0, -1.0]))
        new = Optimism(mean - worth(real), mean - (up + down) / 2)
        return jax.tree.map(lambda a, b: a + valid @ (b - a) / MEMORY_STEPS, seen, new)

    # The first rows come before there is a model.
    return replay.fold(take_in, old, jnp.where(start == 0, replay.total, start))
