"""A run from its description: starting it, resuming it, and loading its agent."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Any

from mbsac.agent import Agent, load
from mbsac.config.run import Run, check_count
from mbsac.errors import UsageError
from mbsac.runtime.machine import configure
from mbsac.storage.run_folder import RunFolder
from mbsac.training.loop import Attendance


def start(run: Run, out: Path, progress: bool = False) -> None:
    run, out = run.checked(), out.absolute()  # A simulator may change the working folder.
    if RunFolder(out).holds_a_run():
        raise RunFolder(out).refusal()
    configure(run.threads, run.device)
    agent = Agent(
        run.env,
        algorithm=run.algo,
        seed=run.seed,
        preset=run.preset,
        **_attachment(run),
        **run.settings,
    )
    with contextlib.closing(agent):
        for source in run.data:
            agent.add_data(source, **run.columns)
        resolved = agent.describe_run(run.steps, run.schedule)
        resolved = dataclasses.replace(resolved, data=run.data, columns=run.columns)
        agent.attend(resolved, Attendance(out, progress=progress))


def resume(out: Path, progress: bool = False, new_episode: bool = False, **changes: Any) -> None:
    """Continue a run. `changes` are fields of `Run` that do not touch what it learns."""
    run, out = dataclasses.replace(RunFolder(out).read_run(), **changes), out.absolute()
    if run.env is None:
        raise UsageError(
            f"{out} was trained on an environment that only its script can make. Give it with "
            "--env, or resume in Python: mbsac.load(folder, env=...).learn(steps, out=folder)."
        )
    configure(run.threads, run.device)
    agent = load(out, run.env, algorithm=run.algo, **_attachment(run))
    with contextlib.closing(agent):
        if check_count("The number of steps", run.steps) + run.num_envs <= agent.steps:
            raise UsageError(
                f"{out} has already taken {agent.steps:,} steps. --steps is the new total."
            )
        if new_episode:
            agent.reset()
        agent.attend(
            agent.describe_run(run.steps, run.schedule), Attendance(out, progress=progress)
        )


def load_to_act(path: Path) -> tuple[Agent, Run | None]:
    """A run folder's agent, with the algorithm that its config names, or a checkpoint's."""
    run = RunFolder(path).read_run() if RunFolder(path).config.exists() else None
    return load(path, replay=False, algorithm=run.algo if run else None), run


def _attachment(run: Run) -> dict[str, Any]:
    return {"env_kwargs": run.env_kwargs, "num_envs": run.num_envs, "replayable": run.replayable}
