"""Keeping a run folder up to date."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from mbsac.config.run import Run
from mbsac.errors import UsageError
from mbsac.storage.checkpoint import existing_checkpoint
from mbsac.storage.files import locked
from mbsac.storage.logs import Log, write_log
from mbsac.storage.run_folder import Evaluation, MetricsWriter, RunFolder

if TYPE_CHECKING:
    from mbsac.agent import Agent


class Recorder:
    def __init__(self, agent: Agent, folder: RunFolder, run: Run) -> None:
        self._agent, self._folder, self._schedule = agent, folder, run.schedule
        # In this order, a folder that has a config can always be resumed.
        self.save()
        folder.write_run(run)
        folder.write_evaluations(agent.evaluations)
        self._writer = MetricsWriter(folder, agent.steps)

    def save(self) -> None:
        self._agent.save(self._folder.checkpoint)
        self._saved_step, self._saved_time = self._agent.steps, time.monotonic()

    def save_if_due(self) -> None:
        every, minutes = self._schedule.checkpoint_every, self._schedule.checkpoint_minutes
        if (
            self._agent.steps // every > self._saved_step // every
            or time.monotonic() - self._saved_time > 60 * minutes
        ):
            self.save()

    def log(self, metrics: Mapping[str, float]) -> None:
        self._writer.write(self._agent.steps, metrics)

    def evaluated(self, row: Evaluation, steps: Log | None) -> None:
        self._folder.write_evaluations(self._agent.evaluations)
        self._writer.write(row.step, {"return_mean": row.return_mean}, "evaluation")
        if steps:
            write_log(self._folder.episodes, steps)

    def close(self) -> None:
        try:
            self.save()
        finally:
            self._writer.close()


@contextlib.contextmanager
def recording(agent: Agent, path: Path, run: Run) -> Iterator[Recorder]:
    """Own a folder that is new, or that holds this agent's run, and save however the block ends."""
    folder = RunFolder(path)
    if existing_checkpoint(path):
        raise UsageError(f"{path} is a checkpoint. Write the run to another folder.")
    with locked(path):
        saved = existing_checkpoint(folder.checkpoint)
        if saved and saved.id in agent.checkpoint_ids and folder.holds_a_run():
            old = folder.read_run()
            run = dataclasses.replace(run, data=old.data, columns=old.columns)
        elif folder.holds_a_run() or (
            saved and saved.document["steps"] and saved.id not in agent.checkpoint_ids
        ):
            raise folder.refusal()
        with contextlib.closing(Recorder(agent, folder, run)) as recorder:
            yield recorder
