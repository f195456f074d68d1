"""Exploring, and linking each stream's steps into episodes."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from mbsac.core.layout import Layout
from mbsac.core.replay import NO_ROW, Rows, Transitions
from mbsac.errors import UsageError
from mbsac.learning.learner import Learner
from mbsac.storage.logs import Log


class Tail(NamedTuple):
    """The newest row of an open episode, and its next observation."""

    row: int
    observation: np.ndarray


class Collector:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._layout = learner, learner.algorithm.layout
        self.tails: dict[int, Tail] = {}
        self._extras: dict[int, tuple[bytes, np.ndarray]] = {}
        self._draws: Counter[int] = Counter()
        self._rng = np.random.Generator(np.random.Philox(learner.seed))
        self._rng_state = self._rng.bit_generator.state

    def continuing(self, stream: int, frame: np.ndarray) -> Tail:
        """The stream's tail if it led to this frame, or else the start of an episode."""
        tail = self.tails.get(stream)
        if tail and self._layout.newest(tail.observation).tobytes() == frame.tobytes():
            return tail
        return Tail(NO_ROW, self._layout.start(frame))

    def explore(self, stream: int, frame: np.ndarray) -> np.ndarray:
        """The noise follows from the seed and the step, so a checkpoint need not hold it."""
        learner, rng = self._learner, self._rng
        # Moving the counter takes a fifth of the time of seeding. The draws run through word 0.
        self._rng_state["state"]["counter"] = 0, learner.steps, stream, self._draws[stream]
        rng.bit_generator.state = self._rng_state
        self._draws[stream] += 1
        if learner.warming_up:
            return rng.uniform(-1, 1, self._layout.action_size)
        observation = self.continuing(stream, frame).observation
        action, extras = learner.algorithm.explore(learner.snapshot, observation, rng)
        self._extras[stream] = frame.tobytes(), extras
        return action

    def forget_draws(self) -> None:
        """Explore next as if no action had been asked for since the last step."""
        self._draws.clear()

    def observe(self, stream: int, step: Transitions, ends_episode: bool) -> None:
        """Store a step, whose observations are single frames."""
        predecessor, observation = self.continuing(stream, step.observation)
        following = self._layout.advance(observation, step.action, step.next_observation)
        explored_at, extras = self._extras.pop(stream, (None, None))
        row = self._learner.store.add(
            Transitions(observation, step.action, step.reward, following, step.terminated),
            extras if explored_at == step.observation.tobytes() else None,
            predecessor,
        )
        self._learner.steps += 1
        self._draws[stream] = 0
        self.tails[stream] = Tail(row, following)
        if ends_episode:
            del self.tails[stream]

    def add_log(self, log: Log, actions: np.ndarray) -> None:
        """Store logged steps, given their actions in [-1, 1]."""
        store, count = self._learner.store, len(actions)
        if count > store.capacity:
            raise UsageError(
                f"The data has {count:,} steps, but the replay holds {store.capacity:,}. "
                "Raise the setting capacity."
            )
        transitions, linked = transitions_of_log(self._layout, log, actions)
        predecessor = np.where(linked, store.total - 1 + np.arange(count), NO_ROW)
        store.extend(Rows(transitions, np.zeros((count, 1), np.float32), predecessor))
        self._learner.logged_steps += count


def transitions_of_log(
    layout: Layout, log: Log, actions: np.ndarray
) -> tuple[Transitions, np.ndarray]:
    """Logged steps with their history, and which of them continue the row before."""
    linked = np.zeros(len(actions), bool)
    linked[1:] = ~log.ends[:-1] & (log.observations[1:] == log.next_observations[:-1]).all(1)
    observations, following = log.observations, log.next_observations
    if layout.history:
        observations = layout.start(observations)
        following = np.empty_like(observations)
        for row, frame in enumerate(log.next_observations):
            if linked[row]:
                observations[row] = following[row - 1]
            following[row] = layout.advance(observations[row], actions[row], frame)
    return Transitions(observations, actions, log.rewards, following, log.terminated), linked
