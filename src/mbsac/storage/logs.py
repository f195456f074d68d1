"""Logged steps, in the one form that every source is read into."""

from typing import NamedTuple

import numpy as np


class Log(NamedTuple):
    """One row a step, flat and in the plant's units. `ends` marks each episode's last step."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    ends: np.ndarray
