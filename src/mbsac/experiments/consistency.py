"""Checks before a study's first run starts."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gymnasium import spaces

from mbsac.config.algorithms import CONFIGS
from mbsac.config.base import Config
from mbsac.config.run import Run, is_file_reference
from mbsac.config.settings import build, flatten
from mbsac.config.study import Study
from mbsac.envs.making import check_registered
from mbsac.envs.spaces import from_json
from mbsac.errors import UsageError
from mbsac.experiments.study_folder import StudyFolder
from mbsac.storage.checkpoint import existing_checkpoint


def check_names(study: Study) -> None:
    """A misspelt id or setting would otherwise fail once for each seed."""
    for run in {(job.env, job.variant): job.run for job in study.jobs}.values():
        if run.env and not is_file_reference(run.env):
            check_registered(run.env)
        _config_type(run).resolve(run.preset, run.settings)


def check_no_mixing(study: Study, folder: StudyFolder) -> None:
    """Each run that the folder holds under a variant's name must be what the name means now."""
    variants = {job.variant: job.run for job in study.jobs}
    envs = {job.env: job.run.env for job in study.jobs}
    for entry in folder.entries.values():
        run_folder = folder.run_folder(entry)
        if entry.variant not in variants or not run_folder.config.exists():
            continue
        old, new = run_folder.read_run(), variants[entry.variant]
        saved = existing_checkpoint(run_folder.checkpoint)
        size = spaces.flatdim(from_json(saved.document["observation_space"])) if saved else 1
        # A setting that is newer than the run counts as having had its declared default.
        before = _identity(old, flatten(build(_config_type(new), {})) | dict(old.settings))
        after = _identity(new, flatten(_config_type(new).resolve(new.preset, new.settings, size)))
        if is_file_reference(env := envs.get(entry.env) or ""):
            before["env"], after["env"] = Path(old.env or "").name, Path(env).name
        if differing := [key for key in after | before if before.get(key) != after.get(key)]:
            key = differing[0]
            raise UsageError(
                f"{run_folder.path} was run with {key} = {before.get(key)}, but {entry.variant!r} "
                f"now has {after.get(key)}. Give the variant a new name, or use another folder."
            )


def _identity(run: Run, settings: Mapping[str, Any]) -> dict[str, Any]:
    """All that makes two runs comparable, as JSON holds it. A study may have been moved."""
    identity = {
        "algo": Path(run.algo).name,
        **settings,
        "env_kwargs": run.env_kwargs,
        "data": [Path(source).parts[-2:] for source in run.data],
        "columns": run.columns,
        "eval_every": run.schedule.eval_every,
        "eval_episodes": run.schedule.eval_episodes,
    }
    return json.loads(json.dumps(identity, default=repr))


def _config_type(run: Run) -> type[Config]:
    if run.algo in CONFIGS:
        return CONFIGS[run.algo]
    from mbsac.algorithms import find_algorithm  # Imports JAX, which other studies do not need.

    return find_algorithm(run.algo).config_type
