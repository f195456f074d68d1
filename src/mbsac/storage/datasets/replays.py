"""Logged steps from an earlier run's checkpoint, or from a Minari dataset."""

from typing import Any

import numpy as np

from mbsac.envs.codec import Codec
from mbsac.envs.spaces import component_names, from_json, structure
from mbsac.errors import UsageError
from mbsac.storage.checkpoint import Checkpoint
from mbsac.storage.datasets.arrays import log_of_arrays
from mbsac.storage.logs import Log


def log_of_checkpoint(checkpoint: Checkpoint, codec: Codec) -> Log:
    """All stored steps, episode by episode, with actions back in the plant's units."""
    document = checkpoint.document
    theirs = Codec(from_json(document["observation_space"]), from_json(document["action_space"]))
    frame = _columns(theirs.observation_space, codec.observation_space, checkpoint)
    action = _columns(theirs.action_space, codec.action_space, checkpoint)
    if not (checkpoint.has_replay and checkpoint.segments):
        raise UsageError(f"{checkpoint.folder} holds no steps.")
    starts, segments = zip(*checkpoint.rows(), strict=True)
    rows = {name: np.concatenate([each[name] for each in segments]) for name in segments[0]}

    own, earlier = np.arange(len(rows["reward"])), rows["predecessor"] - starts[0]
    first = np.where(earlier >= 0, earlier, own)
    while (first != first[first]).any():
        first = first[first]
    order = np.argsort(first, kind="stable")
    return Log(
        rows["observation"][order][:, frame],
        theirs.to_physical(rows["action"][order])[:, action],
        rows["reward"][order],
        rows["next_observation"][order][:, frame],
        rows["terminated"][order] > 0,
        np.diff(first[order], append=-1) != 0,
    )


def _columns(theirs: Any, ours: Any, checkpoint: Checkpoint) -> list[int]:
    """Where each of our numbers is among theirs. A Dict's order may differ."""
    if structure(theirs) != structure(ours):
        raise UsageError(f"{checkpoint.folder} holds steps of {theirs}, not of {ours}.")
    places = {name: index for index, name in enumerate(component_names(theirs, ""))}
    return [places[name] for name in component_names(ours, "")]


def log_of_minari(dataset: Any, codec: Codec) -> Log:
    names = ("observations", "actions", "rewards", "terminations")
    logs = [
        log_of_arrays({name: getattr(episode, name) for name in names}, codec)
        for episode in dataset.iterate_episodes()
    ]
    if not logs:
        raise UsageError("The Minari dataset holds no episodes.")
    for log in logs:
        log.ends[-1:] = True
    return Log(*map(np.concatenate, zip(*logs, strict=True)))
