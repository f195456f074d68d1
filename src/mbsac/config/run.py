"""What describes a training run, apart from the algorithm's settings."""

import json
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from mbsac.config.algorithms import CONFIGS
from mbsac.config.settings import parse_count
from mbsac.errors import UsageError, suggestion
from mbsac.limits import MAX_ENVIRONMENTS, MAX_STEPS


def is_file_reference(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def check_reference(name: str) -> str:
    """Make `file.py:Name` absolute, so that a run resumes from any folder. Ids pass unchanged."""
    if name.endswith(".py"):
        raise UsageError(f"Say what to take from {name}, as in {name}:ClassName.")
    if not is_file_reference(name):
        return name
    file, _, attribute = name.rpartition(":")
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise UsageError(f"There is no file {file}.")
    return f"{path}:{attribute}"


def check_algorithm_name(name: str) -> str:
    if name.lower() in CONFIGS:
        return name.lower()
    if not is_file_reference(check_reference(name)):
        raise UsageError(
            f"There is no algorithm {name!r}.{suggestion(name, CONFIGS)} "
            f"Choose {', '.join(CONFIGS)}, or file.py:Name."
        )
    return check_reference(name)


def survives_json(value: Any) -> bool:
    """Whether `config.json` would give this back unchanged."""
    try:
        return repr(json.loads(json.dumps(value))) == repr(value)
    except TypeError, ValueError:
        return False


def check_count(name: str, value: object, low: int = 0, high: int = MAX_STEPS) -> int:
    negative = isinstance(value, numbers.Real) and float(value) < 0
    if negative or not low <= (count := parse_count(value)) <= high:
        raise UsageError(f"{name} must be from {low:,} to {high:,}, not {value}.")
    return count


def check_seed(seed: object) -> int:
    return check_count("The seed", seed, 0, 2**32 - 1)


def check_num_envs(count: object) -> int:
    return check_count("The number of environments", count, 1, MAX_ENVIRONMENTS)


@dataclass(frozen=True)
class Schedule:
    """When a run evaluates and saves. None of it changes the weights.

    Unless `eval_every` or `eval_episodes` is above 0, the evaluation of a user's own environment
    keeps to a budget.
    """

    eval_every: int | None = None
    eval_episodes: int | None = None
    checkpoint_every: int = 10_000
    checkpoint_minutes: float = 5.0

    def __post_init__(self) -> None:
        for name, low in {"eval_every": 0, "eval_episodes": 0, "checkpoint_every": 1}.items():
            if getattr(self, name) is not None:
                object.__setattr__(self, name, check_count(name, getattr(self, name), low))
        if not self.checkpoint_minutes > 0:
            raise UsageError(f"checkpoint_minutes must be above 0, not {self.checkpoint_minutes}.")


@dataclass(frozen=True)
class Run:
    """All that `mbsac train` takes. `config.json` holds these fields, resolved."""

    env: str | None
    algo: str = "msac"
    preset: str = "default"
    steps: int = 100_000
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    num_envs: int = 1
    replayable: bool | None = None
    data: tuple[str, ...] = ()
    columns: Mapping[str, Any] = field(default_factory=dict)
    schedule: Schedule = Schedule()
    threads: int | None = None
    device: Literal["cpu", "gpu"] = "cpu"

    def with_seed(self, seed: int) -> Run:
        return replace(self, seed=check_seed(seed))

    def checked(self) -> Run:
        """Find every mistake that can be found without JAX and the environment."""
        algo = check_algorithm_name(self.algo)
        if algo in CONFIGS:
            CONFIGS[algo].resolve(self.preset, self.settings)
        for name, value in self.env_kwargs.items():
            if not survives_json(value):
                raise UsageError(
                    f"A run cannot record the argument {name} = {value!r}. Use numbers, text, "
                    "[lists] and {'text': keys}, or build the environment in a factory."
                )
        return replace(
            self,
            env=self.env and check_reference(self.env),
            algo=algo,
            steps=check_count("The number of steps", self.steps),
            seed=check_seed(self.seed),
            num_envs=check_num_envs(self.num_envs),
            data=tuple(
                source if source.startswith("minari:") else str(Path(source).expanduser().resolve())
                for source in self.data
            ),
        )
