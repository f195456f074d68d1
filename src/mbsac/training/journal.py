"""What the loop remembers between calls of `learn`. Checkpoints hold all of it."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mbsac.core.policy import Policy
from mbsac.storage.run_folder import Evaluation


def checksum(frame: np.ndarray) -> int:
    return zlib.crc32(frame.tobytes())


@dataclass
class OpenEpisode:
    """A stream's current episode. To be replayed, it has each action, and a checksum of each
    observation from the first on.
    """

    number: int = 0
    length: int = 0
    total_reward: float = 0.0
    actions: list[np.ndarray] = field(default_factory=list)
    checksums: list[int] = field(default_factory=list)


class Pending(NamedTuple):
    """The policy of a step, kept until the environment is free to evaluate it."""

    step: int
    train_seconds: float
    policy: Policy


@dataclass
class Journal:
    """`finished_at` is the step at which a call of `learn` last ran to its end."""

    finished_at: int = -1
    train_seconds: float = 0.0
    eval_steps: int = 0
    longest_episode: int = 0
    evaluations: list[Evaluation] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    episodes: dict[int, OpenEpisode] = field(default_factory=dict)
