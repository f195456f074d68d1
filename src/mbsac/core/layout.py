"""What the networks see: the newest frame, then earlier frames, then earlier actions."""

from dataclasses import dataclass

import numpy as np

from mbsac.core.arrays import Tensor, namespace


@dataclass(frozen=True)
class Layout:
    """A frame is one flattened observation. Without history, an observation is one frame."""

    frame_size: int
    action_size: int
    history: int = 0

    @property
    def frames(self) -> int:
        return max(self.history, 1)

    @property
    def observation_size(self) -> int:
        return self.frames * self.frame_size + self.history * self.action_size

    def newest(self, observation: Tensor) -> Tensor:
        return observation[..., : self.frame_size]

    def start(self, frame: np.ndarray) -> np.ndarray:
        """An episode's first observation: its frame repeated, and actions at mid-range."""
        if not self.history:
            return frame
        actions = np.zeros((*frame.shape[:-1], self.history * self.action_size), np.float32)
        return np.concatenate([frame] * self.frames + [actions], axis=-1)

    def advance(self, observation: Tensor, action: Tensor, frame: Tensor) -> Tensor:
        """The observation after `action` led to `frame`."""
        if not self.history:
            return frame
        split = self.frames * self.frame_size
        parts = [
            frame,
            observation[..., : split - self.frame_size],
            action,
            observation[..., split : self.observation_size - self.action_size],
        ]
        return namespace(frame).concatenate(parts, axis=-1)
