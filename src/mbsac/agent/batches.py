"""Acting on one observation or a batch, as Stable-Baselines3's `predict` does."""

from typing import Any

import numpy as np
from gymnasium import spaces

from mbsac.core.layout import Layout
from mbsac.envs.codec import Codec
from mbsac.envs.spaces import batched
from mbsac.training.playing import Decide

History = tuple[np.ndarray, ...] | None


def predict(
    codec: Codec,
    layout: Layout,
    decide: Decide,
    observation: Any,
    history: History,
    episode_start: np.ndarray | None,
) -> tuple[Any, History]:
    """`history` is what the networks saw at the last call, and their actions."""
    count = _batch_size(codec.observation_space, observation)
    if count is None:
        each = [observation]
    else:
        each = [_element(codec.observation_space, observation, row) for row in range(count)]
    frames = np.array([codec.frame(one) for one in each]).reshape(-1, layout.frame_size)
    seen = layout.start(frames)
    if history is not None:
        starts = np.reshape(False if episode_start is None else episode_start, (-1, 1))
        seen = np.where(starts, seen, layout.advance(history[0], history[1], frames))
    units = decide(seen)
    actions = [codec.from_unit(unit) for unit in units]
    action = actions[0] if count is None else batched(codec.action_space, actions)
    return action, (seen, units) if layout.history else None


def _batch_size(space: Any, observation: Any) -> int | None:
    """The length of an extra first axis. What does not fit at all is left to the codec."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        key: Any = next(iter(space.keys())) if isinstance(space, spaces.Dict) else 0
        try:
            return _batch_size(space[key], observation[key])
        except KeyError, IndexError, TypeError:
            return None
    shape = np.shape(observation)
    return shape[0] if len(shape) > len(space.shape) else None


def _element(space: Any, batch: Any, row: int) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _element(space[key], batch[key], row) for key in space if key in batch}
    if isinstance(space, spaces.Tuple):
        return tuple(_element(*pair, row) for pair in zip(space, batch, strict=False))
    return batch[row]
