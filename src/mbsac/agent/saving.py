"""Between an agent and a checkpoint's document, arrays and rows."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from mbsac.algorithms import AlgorithmType
from mbsac.config.base import Config
from mbsac.config.settings import build, flatten
from mbsac.core.replay import Rows, Transitions
from mbsac.envs.codec import Codec
from mbsac.envs.spaces import from_json, to_json
from mbsac.errors import CheckpointError
from mbsac.learning.collector import Tail
from mbsac.learning.learner import Filler, Work
from mbsac.storage.checkpoint import (
    Arrays,
    Checkpoint,
    RowSource,
    existing_checkpoint,
    write_checkpoint,
)
from mbsac.storage.run_folder import Evaluation, RunFolder
from mbsac.training.journal import Journal, OpenEpisode, Pending

if TYPE_CHECKING:
    from mbsac.agent import Agent


def _name(prefix: str, path: Any) -> str:
    return f"{prefix}/{jax.tree_util.keystr(path, simple=True, separator='.')}"


def _named(prefix: str, tree: Any) -> Arrays:
    return {_name(prefix, path): np.array(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def save(agent: Agent, folder: Path, replay: bool) -> str:
    _refuse_to_overwrite_a_run(agent, folder)
    learner, journal, store = agent.learner, agent.journal, agent.learner.store
    arrays = _named("state", learner.state) | _named("snapshot", learner.snapshot)
    for index, pending in enumerate(journal.pending):
        arrays |= _named(f"pending/{index}", pending.policy)
    for stream, tail in agent.collector.tails.items():
        arrays[f"tail/{stream}"] = tail.observation
    for stream, episode in journal.episodes.items():
        arrays[f"episode/{stream}/actions"] = np.array(episode.actions, np.float64)
        arrays[f"episode/{stream}/checksums"] = np.array(episode.checksums, np.uint32)
    document = {
        "algorithm": agent.algorithm_name,
        "preset": agent.preset,
        "seed": agent.seed,
        "settings": flatten(agent.config),
        "observation_space": to_json(agent.observation_space),
        "action_space": to_json(agent.action_space),
        "steps": learner.steps,
        "logged_steps": learner.logged_steps,
        "work": dataclasses.asdict(learner.work),
        "tails": [[int(stream), tail.row] for stream, tail in agent.collector.tails.items()],
        "finished_at": journal.finished_at,
        "train_seconds": journal.train_seconds,
        "eval_steps": journal.eval_steps,
        "longest_episode": journal.longest_episode,
        "evaluations": [row._asdict() for row in journal.evaluations],
        "pending": [pending[:2] for pending in journal.pending],
        "episodes": [
            [stream, episode.number, episode.length, episode.total_reward]
            for stream, episode in journal.episodes.items()
        ],
    }

    def read(start: int, stop: int) -> Arrays:
        rows = store.read(start, stop)
        return rows.transitions._asdict() | {"extras": rows.extras, "predecessor": rows.predecessor}

    rows = RowSource(store.oldest, store.total, store.row_bytes, read) if replay else None
    return write_checkpoint(folder, document, arrays, rows, agent.checkpoint_ids)


def _refuse_to_overwrite_a_run(agent: Agent, folder: Path) -> None:
    if RunFolder(folder).checkpoint.exists() and RunFolder(folder).holds_a_run():
        raise RunFolder(folder).refusal()
    around = RunFolder(folder.parent)
    if folder == around.checkpoint and around.evaluations.exists():
        saved = existing_checkpoint(folder)
        if saved and saved.id not in agent.checkpoint_ids:
            raise around.refusal()


def restore(
    agent: Agent,
    checkpoint: Checkpoint,
    kind: AlgorithmType,
    replay: bool,
    build_agent: Callable[[Codec, AlgorithmType, Config, Filler], None],
) -> None:
    document, arrays = checkpoint.document, checkpoint.arrays()

    def saved(prefix: str, like: Any) -> Any:
        def leaf(path: Any, expected: Any) -> np.ndarray:
            array = arrays.get(name := _name(prefix, path))
            if array is None or array.shape != expected.shape:
                raise CheckpointError(
                    f"{checkpoint.folder} does not fit {kind.__name__}: it has no array {name} "
                    f"of shape {expected.shape}. Load it with the algorithm that saved it."
                )
            return array

        return jax.tree.map_with_path(leaf, like)

    codec = Codec(from_json(document["observation_space"]), from_json(document["action_space"]))
    build_agent(codec, kind, build(kind.config_type, document["settings"]), saved)
    learner = agent.learner
    learner.steps, learner.logged_steps = document["steps"], document["logged_steps"]
    learner.work = Work(**document["work"])
    agent.collector.tails = {
        stream: Tail(row, arrays[f"tail/{stream}"]) for stream, row in document["tails"]
    }
    agent.journal = Journal(
        document["finished_at"],
        document["train_seconds"],
        document["eval_steps"],
        document["longest_episode"],
        [Evaluation(**row) for row in document["evaluations"]],
        [
            Pending(step, seconds, saved(f"pending/{index}", learner.policy))
            for index, (step, seconds) in enumerate(document["pending"])
        ],
        {
            stream: OpenEpisode(
                number,
                length,
                total_reward,
                list(arrays[f"episode/{stream}/actions"]),
                arrays[f"episode/{stream}/checksums"].tolist(),
            )
            for stream, number, length, total_reward in document["episodes"]
        },
    )
    agent.has_replay = replay and checkpoint.has_replay
    if agent.has_replay:
        agent.checkpoint_ids.add(checkpoint.id)
        for start, columns in checkpoint.rows():
            learner.store.total = start
            transitions = Transitions(*(columns[name] for name in Transitions._fields))
            learner.store.extend(Rows(transitions, columns["extras"], columns["predecessor"]))
