"""A study: environments, named variants and seeds, from the command line or a TOML file."""

import hashlib
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from mbsac.config.run import Run, Schedule, check_count, is_file_reference
from mbsac.config.settings import flatten
from mbsac.errors import UsageError, suggestion
from mbsac.limits import MAX_STUDY_RUNS

_SCHEDULE = [field.name for field in fields(Schedule)]
_TABLES = ("settings", "env_kwargs", "columns")
_KINDS: dict[str, Any] = {
    **dict.fromkeys(("algo", "preset"), str),
    **dict.fromkeys(("steps", *_SCHEDULE), int | float | str),
    **dict.fromkeys(_TABLES, dict),
    "checkpoint_minutes": int | float,
    "data": list,
    "replayable": bool,
}
_STUDY_KINDS = {**_KINDS, "envs": list, "seeds": int | list, "baseline": str, "variants": dict}


@dataclass(frozen=True)
class Job:
    """`env` is the environment's label; `run.env` says how to make it."""

    env: str
    variant: str
    run: Run

    @property
    def folder(self) -> str:
        return f"{_folder_name(self.env)}/{_folder_name(self.variant)}/seed-{self.run.seed}"


@dataclass(frozen=True)
class Study:
    jobs: tuple[Job, ...]
    baseline: str | None = None


def _folder_name(name: str) -> str:
    """Safe on any system, and distinct for distinct names."""
    if re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:40]
    return f"{readable or 'name'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def label(name: str) -> str:
    """A file's class goes by its own name."""
    return name.rpartition(":")[2] if is_file_reference(name) else name


def read_study_file(path: Path) -> dict[str, Any]:
    """Paths in the file are relative to the file."""
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"Cannot read the study {path} as UTF-8 TOML: {error}") from error
    _check_keys(document, _STUDY_KINDS, str(path))

    def anchored(name: Any) -> str:
        return str(path.parent / name) if is_file_reference(str(name)) else str(name)

    document["envs"] = [anchored(env) for env in document.get("envs", [])]
    for name, table in [(None, document), *document.get("variants", {}).items()]:
        if name is not None:
            _check_keys(table, _KINDS, f"The variant {name!r}")
        if "algo" in table:
            table["algo"] = anchored(table["algo"])
        if "data" in table:
            sources = map(str, table["data"])
            table["data"] = [
                s if s.startswith("minari:") else str(path.parent / s) for s in sources
            ]
    return document


def _check_keys(table: Any, kinds: Mapping[str, Any], where: str) -> None:
    if not isinstance(table, dict):
        raise UsageError(f"{where} must be a table, such as [variants.name].")
    for key, value in table.items():
        if key not in kinds:
            hint = suggestion(key, kinds) or f" A setting goes in as settings.{key}."
            raise UsageError(f"{where} has an unknown key {key!r}.{hint}")
        if not isinstance(value, kinds[key]):
            kind = getattr(kinds[key], "__name__", kinds[key])
            raise UsageError(f"{where} has {key} = {value!r}, but it takes a {kind}.")


def plan_study(document: Mapping[str, Any], overrides: Mapping[str, Any]) -> Study:
    """A variant's keys count over the study's, and `overrides` over both."""
    study = {**document, **overrides}
    envs, variants, seeds = study.get("envs"), study.get("variants"), study.get("seeds", 3)
    if not (envs and variants and seeds):
        raise UsageError("A study needs environments (--envs), variants (--algos) and seeds.")
    seeds = range(check_count("seeds", seeds)) if isinstance(seeds, int) else seeds
    if len(envs) * len(variants) * len(seeds) > MAX_STUDY_RUNS:
        raise UsageError(f"A study has at most {MAX_STUDY_RUNS:,} runs. Split this one.")
    if study.get("baseline", next(iter(variants))) not in variants:
        raise UsageError(f"The baseline must be one of the variants: {', '.join(variants)}.")
    jobs: list[Job] = []
    for name, variant in variants.items():
        for env in envs:
            run = _run(env, [document, variant, overrides])
            jobs += [Job(label(env), name, run.with_seed(seed)) for seed in seeds]
    if len({job.folder.casefold() for job in jobs}) < len(jobs):
        raise UsageError(
            "Environments, variants and seeds must each differ, and not by case alone."
        )
    # Seed by seed, so that a study that is stopped early has some of everything.
    return Study(tuple(sorted(jobs, key=lambda job: job.run.seed)), study.get("baseline"))


def _run(env: str, layers: list[Mapping[str, Any]]) -> Run:
    given = {key: layer[key] for layer in layers for key in _KINDS if key in layer}
    for table in _TABLES:
        read = flatten if table == "settings" else dict
        given[table] = {
            key: value for layer in layers for key, value in read(layer.get(table, {})).items()
        }
    schedule = Schedule(**{key: given.pop(key) for key in _SCHEDULE if key in given})
    data = tuple(given.pop("data", ()))
    return Run(env, **given, data=data, schedule=schedule, threads=1).checked()
