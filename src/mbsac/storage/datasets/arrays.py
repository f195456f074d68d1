"""Logged steps as arrays. Every other source is brought into this form."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from mbsac.envs.codec import Codec
from mbsac.envs.spaces import component_names
from mbsac.errors import UsageError
from mbsac.storage.datasets.fields import AMBIGUOUS, FIELD_OF, ambiguous_ending
from mbsac.storage.logs import Log


def log_of_arrays(given: Mapping[str, Any], codec: Codec) -> Log:
    """Other names than the fields' are ignored, since logs hold more than we need."""
    arrays = {FIELD_OF[name]: given[name] for name in given if name in FIELD_OF}
    if missing := [name for name in ("observations", "actions", "rewards") if name not in arrays]:
        raise UsageError(f"The data lacks {' and '.join(missing)}.")
    if (unclear := [name for name in AMBIGUOUS if name in given]) and "terminated" not in arrays:
        raise ambiguous_ending(unclear[0])
    rewards = _batch(spaces.Box(0, 1, ()), arrays["rewards"], "reward", np.float32)[:, 0]
    count = len(rewards)
    actions = _batch(codec.action_space, arrays["actions"], "action", np.float64)
    frames: dict[str, np.ndarray] = {
        name: _batch(codec.observation_space, arrays[name], name[:-1], np.float32)
        for name in ("observations", "next_observations")
        if name in arrays
    }
    flags: dict[str, np.ndarray] = {
        name: np.ravel(arrays.get(name, np.zeros(count, bool)))
        for name in ("terminated", "truncated", "episodes")
    }
    observations, following = frames["observations"], frames.get("next_observations")
    if following is None and len(observations) == count + 1:
        observations, following = observations[:-1], observations[1:]
    lengths = frames | {"observations": observations, "actions": actions} | flags
    for name, array in lengths.items():
        if len(array) != count:
            raise UsageError(f"The data has {count:,} rewards, but {len(array):,} {name}.")

    terminated, labels = flags["terminated"].astype(bool), flags["episodes"]
    ends = terminated | flags["truncated"].astype(bool)
    ends[:-1] |= labels[1:] != labels[:-1]
    if following is not None and ("next_observations" in arrays or not ends[:-1].any()):
        return Log(observations, actions, rewards, following, terminated, ends)
    ends[-1:] = True
    return _without_next(Log(observations, actions, rewards, observations, terminated, ends))


def _without_next(rows: Log) -> Log:
    """Each row's next observation is the next row's. An episode's last row has none.

    A termination there moves to the step before, with its reward: to drop it would hide the
    ending, and to invent its observation would mislead the model.
    """
    steps = np.flatnonzero(~rows.ends)
    moved = rows.terminated[steps + 1]
    if (rewarded := moved & (rows.rewards[steps + 1] != 0)).any():
        logging.getLogger("mbsac").warning(
            "%d episodes terminate with no observation after their last step, so they end one "
            "step earlier here. Log that observation to use the step.",
            rewarded.sum(),
        )
    return Log(
        rows.observations[steps],
        rows.actions[steps],
        rows.rewards[steps] + moved * rows.rewards[steps + 1],
        rows.observations[steps + 1],
        moved,
        rows.ends[steps + 1],
    )


def _batch(space: spaces.Space, values: Any, role: str, dtype: type) -> np.ndarray:
    """`[rows, numbers]`, from flat rows, from elements of the space, or from a batch of it."""
    try:
        with np.errstate(over="ignore"):
            flat: np.ndarray = _flatten(space, values).astype(dtype, copy=False)
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise UsageError(f"The logged {role}s do not fit {space}: {error}.") from error
    if not np.isfinite(flat).all():
        row, column = np.argwhere(~np.isfinite(flat))[0]
        name = component_names(space, role)[column]
        raise UsageError(f"The logged {name} in row {row} is {flat[row, column]}.")
    return flat


def _flatten(space: Any, values: Any) -> np.ndarray:
    size = spaces.flatdim(space)
    if isinstance(space, spaces.Dict) and isinstance(values, Mapping):
        return np.hstack([_flatten(part, values[key]) for key, part in space.items()])
    if isinstance(space, spaces.Tuple) and isinstance(values, tuple):
        return np.hstack([_flatten(*pair) for pair in zip(space, values, strict=True)])
    is_flat = isinstance(values, np.ndarray) and values.shape[1:] == (size,)
    if not (is_flat or isinstance(space, spaces.Box)):
        return np.array([spaces.flatten(space, value) for value in values]).reshape(-1, size)
    values = np.asarray(values)
    if values.size != len(values) * size:
        raise ValueError(f"they have the shape {values.shape}, not {size} numbers a row")
    return values.reshape(len(values), size)
