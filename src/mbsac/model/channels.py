"""Choosing the channels of a wide observation that make a small, predictable state.

Channels that repeat others, or that are noise, cost a model far more than they tell it.
"""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp

from mbsac.core.arrays import pick
from mbsac.core.replay import Replay
from mbsac.core.statistics import Moments, no_moments, or_one
from mbsac.model.focus import NO_CHANNEL, Focus
from mbsac.model.termination import NO_LIMIT, find_limits, no_limits

SAMPLES = 2_048
CAUSES = 3
"""A channel counts as predictable as far as this many inputs explain its change."""
CHANCE = 3.0
"""How many times the variance that noise would explain goes uncounted."""
PREDICTABILITY_WEIGHT = 1.5
SMALLEST_NOVELTY = 0.05
RATE_FIT = 0.85
"""One channel is the rate of another if its mean over a step explains this share of the change."""
TIE = 0.05
"""Of rates that fit alike, the first is taken: what is derived from a state tends to follow it."""
REPEATS = 1e-3
"""With less novelty than this, a channel only repeats the chosen ones."""
NOISE_TRUST, NOISE_EXPLAINS = 0.5, 0.05
"""Below both, a channel is noise."""
LEAST_MERIT, NEW_STATE = 0.25, 0.85
"""Beside a large state, a channel below both is taken to be derived from that state."""
GAP = 7
"""The longest gap that is filled: as many channels as a free body's pose has."""
LEAST_MEMORY, LEAST_JUMPS = 0.4, 5
"""Spikes have a lag-1 correlation below the first. One glitch makes two jumps, which is too few."""


class Unexplained(NamedTuple):
    """What the `chosen` channels leave of all channels, of their changes, and of the `aims`.

    The aims are the reward and the actions: a logged controller shows which channels it reads.
    """

    channels: jax.Array
    changes: jax.Array
    aims: jax.Array
    chosen: jax.Array


def _standardised(columns: jax.Array) -> jax.Array:
    """Each column has mean 0 and length 1, so a product of two is their correlation."""
    columns = columns - columns[0]
    columns = columns - columns.mean(0)
    return columns / or_one(jnp.linalg.norm(columns, axis=0))


def _without(direction: jax.Array, columns: jax.Array) -> jax.Array:
    unit = direction / or_one(jnp.linalg.norm(direction))
    return columns - jnp.tensordot(unit, unit @ columns, axes=0)


def _predictability(inputs: jax.Array, changes: jax.Array) -> jax.Array:
    """The share of each change's variance that its likeliest causes explain."""

    def explained(change: jax.Array) -> jax.Array:
        left = change
        for _ in range(CAUSES):
            left = _without(inputs[:, jnp.abs(left @ inputs).argmax()], left)
        return change @ change - left @ left

    return jax.lax.map(explained, changes.T, batch_size=256)


def _integrators(now: jax.Array, then: jax.Array) -> jax.Array:
    """The channels that integrate another one, as an angle does its speed, and those others."""
    middles = _standardised(now + then)

    def likeliest_rate(change: jax.Array) -> tuple[jax.Array, jax.Array]:
        fits = (change @ middles) ** 2
        return fits.max() > RATE_FIT, (fits > fits.max() - TIE).argmax()

    integrates, rates = jax.lax.map(likeliest_rate, _standardised(then - now).T, batch_size=256)
    return integrates.at[rates].max(integrates)


def _with_gaps(flags: jax.Array) -> jax.Array:
    """Add the channels in short gaps. An observation joins whole arrays, such as all speeds, and
    the speed of a position that it leaves out shows in no other way.
    """
    index = jnp.arange(len(flags))
    before = jax.lax.cummax(jnp.where(flags, index, -NO_CHANNEL // 2))
    after = jax.lax.cummin(jnp.where(flags, index, NO_CHANNEL // 2), reverse=True)
    return after - before <= GAP + 1


def _ends_episodes(now: jax.Array, then: jax.Array, ended: jax.Array, new: jax.Array) -> jax.Array:
    """A row that is sampled again is not `new`, and is no second witness."""
    size, last_alive = now.shape[1], jnp.where(ended[:, None], now, then)
    alive = no_moments(size).merged(last_alive, jnp.ones_like(ended))
    limits = find_limits(no_limits(size), alive, alive, then, ended & new)
    return (limits.low > -NO_LIMIT) | (limits.high < NO_LIMIT)


def choose_channels(focus: Focus, replay: Replay) -> Focus:
    """Take first the channels whose limits end episodes, then integrators and their rates. Then
    take the channel that best explains the aims and the chosen ones' changes, or that is itself
    new and predictable. Places that only noise or repeats could fill stay empty.
    """
    stored = replay.total - replay.oldest
    offsets = (jnp.arange(SAMPLES) / SAMPLES * stored).astype(int)
    rows, newest = replay.read(replay.oldest + offsets), focus.whole.newest
    frames = newest(rows.observation), newest(rows.next_observation)
    now, then, actions = map(_standardised, (*frames, rows.action))
    persistence = (now * then).sum(0)
    # A setpoint is held: what its standardised change shows is only rounding, or a rare jump.
    held = frames[0] == frames[1]
    changes = jnp.where(held.all(0), 0, _standardised(then - persistence * now))
    predictability = _predictability(jnp.hstack([now, actions]), changes)
    # Weighed by variance, a contact force that is held only at 0 is no setpoint.
    predictability = jnp.maximum(predictability, (held * now**2).sum(0) * persistence**2)
    samples = jnp.minimum(stored, SAMPLES)
    # A channel with no memory is worth keeping only if it can be foreseen and explains others.
    memory = jnp.sqrt(jnp.maximum(jnp.abs(persistence) - CHANCE / jnp.sqrt(samples), 0))
    trust = jnp.maximum(memory, predictability)
    own_worth = PREDICTABILITY_WEIGHT * memory * predictability**2
    essential = _ends_episodes(*frames, rows.terminated > 0, jnp.diff(offsets, prepend=-1) > 0)
    states = _with_gaps(_integrators(*frames) | essential)
    large_state = 2 * states.sum() > len(focus.channels)

    def choose(count: jax.Array, left: Unexplained) -> Unexplained:
        novelty = (left.channels**2).sum(0)
        targets = jnp.hstack([pick(left.changes, left.chosen), left.aims])
        explains = ((left.channels.T @ targets) ** 2).sum(1) / (novelty + SMALLEST_NOVELTY)
        chance = CHANCE * (count + left.aims.shape[1]) / samples
        explains = jnp.maximum(explains - chance, 0)
        merit = trust * explains + novelty * own_worth + states * (novelty > REPEATS)
        noise = (trust < NOISE_TRUST) & (explains < NOISE_EXPLAINS)
        derived = large_state & (merit < LEAST_MERIT) & (novelty * memory < NEW_STATE)
        useless = (((noise | derived) & ~states) | (novelty <= REPEATS)) & ~held.all(0)
        merit = jnp.where(essential, jnp.inf, jnp.where(useless, -1, merit))
        merit = merit.at[left.chosen].set(-1, mode="drop")
        best = jnp.where(merit.max() < 0, NO_CHANNEL, merit.argmax())
        direction = pick(left.channels, best)
        channels, changes, aims = (_without(direction, each) for each in left[:3])
        return Unexplained(channels, changes, aims, left.chosen.at[count].set(best))

    basis, reward = jnp.linalg.qr(actions)[0], _standardised(rows.reward[:, None])
    changes, reward = (each - basis @ (basis.T @ each) for each in (changes, reward))
    nothing = jnp.full_like(focus.channels, NO_CHANNEL)
    start = Unexplained(now, changes, jnp.hstack([reward, actions]), nothing)
    chosen = jax.lax.fori_loop(0, len(focus.channels), choose, start).chosen
    return replace(focus, channels=jnp.sort(chosen))


def are_spikes(values: Moments, changes: Moments) -> jax.Array:
    """The channels that keep jumping away and back, as a contact force does."""
    square = changes.root_mean_square**2
    often = changes.count * square > LEAST_JUMPS * (changes.high**2).clip(changes.low**2)
    return often & (square > 2 * (1 - LEAST_MEMORY) * values.variance)
