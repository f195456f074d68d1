"""The one place where spaces are flattened and actions are scaled."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from mbsac.envs.spaces import check_space, component_names, leaves, structure
from mbsac.errors import NonFiniteError, UsageError

ACTION_TOLERANCE = 0.1
"""The share of its range by which an applied action, often a measurement, may miss its bounds."""


class FlatStep(NamedTuple):
    """The action is in the environment's units."""

    observation: np.ndarray
    action: np.ndarray
    reward: float
    next_observation: np.ndarray
    terminated: bool


class Codec:
    """A frame is a flat float32 observation. A unit action is flat, in [-1, 1], and leaves out
    the dimensions whose range has no width.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        check_space(observation_space, "observation")
        check_space(action_space, "action")
        self.observation_space, self.action_space = observation_space, action_space
        self.frame_size = spaces.flatdim(observation_space)
        boxes = [box for _, box in leaves(action_space, "action")]
        self.low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
        self.high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
        self.centre = (self.low + self.high) / 2
        self.free = np.flatnonzero(self.high > self.low)
        self.half_range = (self.high - self.low)[self.free] / 2
        self.scaling = np.diag((self.high - self.low) / 2)[self.free]
        self.action_size = len(self.free)
        self._reach = np.full(len(self.low), np.inf)
        self._reach[self.free] = (1 + 2 * ACTION_TOLERANCE) * self.half_range
        if not self.action_size:
            raise UsageError(f"The action space {action_space} leaves nothing to choose.")

    def check_fits(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        """Refuse an environment that this agent was not built for."""
        Codec(observation_space, action_space)
        if structure(observation_space) != structure(self.observation_space):
            raise UsageError(
                f"The agent takes observations of {self.observation_space}, "
                f"but this environment gives {observation_space}."
            )
        ours, theirs = (dict(leaves(space, "")) for space in (self.action_space, action_space))
        if structure(action_space) != structure(self.action_space) or not all(
            np.allclose([box.low, box.high], [theirs[name].low, theirs[name].high], 1e-6, 0)
            for name, box in ours.items()
        ):
            raise UsageError(
                f"The agent gives actions of {self.action_space}, "
                f"but this environment takes {action_space}."
            )

    def frame(self, observation: Any, step: int | None = None) -> np.ndarray:
        """A copy, so the environment may go on to change its array."""
        return _flat(self.observation_space, observation, "observation", np.float32, step)

    def flat_action(self, action: Any, step: int | None = None) -> np.ndarray:
        """All of an action's numbers, in the environment's units."""
        return _flat(self.action_space, action, "action", np.float64, step)

    def flat_step(
        self, observation: Any, action: Any, reward: Any, following: Any, ended: Any, *, step: int
    ) -> FlatStep:
        return FlatStep(
            self.frame(observation, step),
            self.flat_action(action, step),
            scalar_reward(reward, step),
            self.frame(following, step),
            bool(ended),
        )

    def far_outside(self, flat: np.ndarray) -> np.ndarray:
        """Which numbers of a flat action, or of a batch of them, cannot be in its units."""
        return np.abs(flat - self.centre) > self._reach

    def to_unit(self, flat: np.ndarray) -> np.ndarray:
        """From one flat action in the environment's units, or a batch of them."""
        if np.count_nonzero(outside := self.far_outside(flat)):
            *row, index = np.argwhere(outside)[0]
            raise UsageError(
                f"{component_names(self.action_space, 'action')[index]} is "
                f"{flat[(*row, index)]:g}{f' in row {row[0]}' if row else ''}, far outside its "
                f"range of {self.low[index]:g} to {self.high[index]:g}. "
                "Give actions in the environment's own units."
            )
        return ((flat - self.centre).take(self.free, -1) / self.half_range).astype(np.float32)

    def to_physical(self, unit: np.ndarray) -> np.ndarray:
        """The inverse of `to_unit`."""
        return self.centre + unit @ self.scaling

    def from_unit(self, unit: np.ndarray) -> Any:
        """An element of the action space."""
        flat = self.to_physical(unit)
        return self.shaped_action(np.minimum(np.maximum(flat, self.low), self.high))

    def admissible(self, action: Any) -> Any:
        """A user's action as an element of the space, saturated as an actuator would."""
        return self.shaped_action(self.flat_action(action).clip(self.low, self.high))

    def shaped_action(self, flat: np.ndarray) -> Any:
        space = self.action_space
        if isinstance(space, spaces.Box):
            return flat.astype(space.dtype).reshape(space.shape)
        return spaces.unflatten(space, flat.copy())


def scalar_reward(reward: Any, step: int | None = None) -> float:
    if not isinstance(reward, float):
        if np.size(reward) != 1 or reward is None:
            raise UsageError(
                f"The reward must be one number, not {reward!r}. If it has several parts, "
                "add them up with your weights, such as in a gymnasium.RewardWrapper."
            )
        reward = float(np.asarray(reward).item())
    if not math.fabs(reward) < _FLOAT32_MAX:
        raise NonFiniteError(f"The reward{_at(step)} is {reward}.")
    return reward


_FLOAT32_MAX = float(np.finfo(np.float32).max)


def _flat(space: Any, element: Any, role: str, dtype: type, step: int | None) -> np.ndarray:
    try:
        if isinstance(space, spaces.Box):
            flat: np.ndarray = np.array(element, dtype).ravel()
            if flat.size != space.low.size:
                raise ValueError(f"it has the shape {np.shape(element)}")
        else:
            flat = np.asarray(spaces.flatten(space, element)).astype(dtype)
            if flat.size != spaces.flatdim(space):
                raise ValueError(f"it has {flat.size} numbers")
    except (ValueError, TypeError, KeyError, IndexError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise UsageError(f"The {role}{_at(step)} does not fit {space}: {cause}.") from error
    if np.count_nonzero(np.isfinite(flat)) < flat.size:  # Each step comes here; `all` is slower.
        index = np.isfinite(flat).argmin()
        raise NonFiniteError(
            f"The {component_names(space, role)[index]}{_at(step)} is {flat[index]}."
        )
    return flat


def _at(step: int | None) -> str:
    return "" if step is None else f" at step {step}"
