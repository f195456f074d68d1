"""Logged steps, in the one form that every source is read into."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mbsac.envs.codec import Codec
from mbsac.envs.streams import Step
from mbsac.storage.files import write_atomically


class Log(NamedTuple):
    """One row a step, flat and in the plant's units. `ends` marks each episode's last step."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    ends: np.ndarray


def log_of_steps(codec: Codec, episodes: Sequence[Sequence[Step]]) -> Log:
    steps = [step for episode in episodes for step in episode]
    ends = np.zeros(len(steps), bool)
    ends[np.cumsum([len(episode) for episode in episodes]) - 1] = True
    return Log(
        np.array([codec.frame(step.observation) for step in steps]),
        np.array([codec.flat_action(step.action) for step in steps]),
        np.array([step.reward for step in steps]),
        np.array([codec.frame(step.next_observation) for step in steps]),
        np.array([step.terminated for step in steps]),
        ends,
    )


def write_log(path: Path, log: Log) -> None:
    """As an `.npz` file that `add_data` reads."""
    arrays: dict[str, Any] = log._asdict()
    arrays["truncated"] = arrays.pop("ends") & ~log.terminated
    content = io.BytesIO()
    np.savez(content, **arrays)
    write_atomically(path, content.getvalue())
