"""Playing whole episodes with a fixed policy."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mbsac.core.layout import Layout
from mbsac.envs.codec import Codec, scalar_reward
from mbsac.envs.plant import Plant
from mbsac.envs.streams import Step, Streams
from mbsac.limits import MAX_EPISODE_STEPS

Decide = Callable[[np.ndarray], np.ndarray]
"""From what the networks see to an action in [-1, 1]."""


class Pilot:
    """Acts along one episode, keeping the history that the policy expects."""

    def __init__(self, codec: Codec, layout: Layout) -> None:
        self._codec, self._layout = codec, layout
        self.last: tuple[np.ndarray, np.ndarray] | None = None

    def see(self, frame: np.ndarray) -> np.ndarray:
        layout = self._layout
        return layout.advance(*self.last, frame) if self.last else layout.start(frame)

    def act(self, decide: Decide, seen: np.ndarray) -> Any:
        self.last = seen, decide(seen)
        return self._codec.from_unit(self.last[1])


@dataclass
class Episode:
    steps: list[Step] = field(default_factory=list)
    total_reward: float = 0.0
    ended: bool = False


def episode_cap(plant: Plant) -> int:
    return plant.facts.time_limit or MAX_EPISODE_STEPS


def play(
    streams: Streams,
    codec: Codec,
    layout: Layout,
    decide: Decide,
    episodes: int,
    cap: int,
    may_step: Callable[[], bool] = lambda: True,
) -> list[Episode]:
    """Play one episode in each stream, and return the first `episodes` of them.

    An episode is cut after `cap` steps, or when `may_step`, which is asked before each, says no.
    """
    streams.abandon()
    played = [Episode() for _ in range(min(streams.count, episodes))]
    pilots = [Pilot(codec, layout) for _ in range(streams.count)]
    for _ in range(cap):
        if all(episode.ended for episode in played) or not may_step():
            break
        actions = [
            pilot.act(decide, pilot.see(codec.frame(observation)))
            for pilot, observation in zip(pilots, streams.observations(), strict=True)
        ]
        for step in streams.step(actions):
            if step.stream < len(played) and not (episode := played[step.stream]).ended:
                episode.steps.append(step._replace(reward=scalar_reward(step.reward)))
                episode.total_reward += episode.steps[-1].reward
                episode.ended = step.terminated or step.truncated
    return played
