"""The files of a run, apart from its checkpoint."""

import csv
import dataclasses
import platform
from collections.abc import Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from mbsac.config.run import Run, Schedule
from mbsac.errors import UsageError
from mbsac.storage.files import reading_json, write_csv, write_json

FORMAT = 1
PACKAGES = ("mbsac", "jax", "jaxlib", "equinox", "optax", "gymnasium", "mujoco", "numpy")
METRICS_HEADER = ("step", "name", "value")


class Evaluation(NamedTuple):
    """A row of `eval.csv`. `eval_steps` counts the environment steps of all evaluations so far."""

    step: int
    return_mean: float
    return_std: float
    train_seconds: float
    eval_steps: int
    episodes: int
    cut_episodes: int
    length_mean: float


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.json"
        self.checkpoint = path / "checkpoint"
        self.evaluations = path / "eval.csv"
        self.metrics = path / "metrics.csv"
        self.episodes = path / "episodes.npz"
        self.error = path / "error.txt"

    def holds_a_run(self) -> bool:
        return any(file.exists() for file in (self.config, self.evaluations, self.metrics))

    def refusal(self) -> UsageError:
        return UsageError(
            f"{self.path} already holds a run. Continue it with `mbsac resume {self.path}`, "
            "or choose another folder."
        )

    def write_run(self, run: Run) -> None:
        versions = {"python": platform.python_version()} | {
            name: version(name) for name in PACKAGES
        }
        write_json(self.config, {"format": FORMAT, **dataclasses.asdict(run), "versions": versions})

    def read_run(self) -> Run:
        if not self.config.is_file():
            raise UsageError(f"{self.path} is no run folder: it has no {self.config.name}.")
        with reading_json(self.config, FORMAT) as saved:
            fields = {field.name: saved[field.name] for field in dataclasses.fields(Run)}
            fields.update(schedule=Schedule(**saved["schedule"]), data=tuple(saved["data"]))
            return Run(**fields)

    def write_evaluations(self, rows: Iterable[Evaluation]) -> None:
        write_csv(self.evaluations, Evaluation._fields, rows)

    def read_evaluations(self) -> list[Evaluation]:
        kinds = Evaluation.__annotations__.values()
        return [
            Evaluation(*(kind(cell) for kind, cell in zip(kinds, row, strict=True)))
            for row in _rows(self.evaluations)
        ]

    def newest_step(self) -> int:
        """How far a run in progress has come, from the end of its metrics."""
        if not self.metrics.exists():
            return 0
        with self.metrics.open("rb") as file:
            file.seek(max(self.metrics.stat().st_size - 512, 0))
            whole_lines = file.read().split(b"\n")[1:-1]
        return int(whole_lines[-1].split(b",")[0]) if whole_lines else 0

    def read_metrics(self) -> list[tuple[int, str, float]]:
        return [(int(step), name, float(value)) for step, name, value in _rows(self.metrics)]


def _rows(path: Path) -> Iterable[list[str]]:
    """The rows under the header. A last line without an ending was cut by a kill."""
    return csv.reader(path.read_text().split("\n")[1:-1] if path.exists() else [])


class MetricsWriter:
    """Appends to `metrics.csv` and TensorBoard, after dropping all that came after `step`."""

    def __init__(self, folder: RunFolder, step: int) -> None:
        from tensorboardX import SummaryWriter

        kept = [row for row in folder.read_metrics() if row[0] <= step]
        write_csv(folder.metrics, METRICS_HEADER, kept)
        self._file = folder.metrics.open("a")
        self._events: Any = SummaryWriter(
            str(folder.path.absolute()),
            purge_step=step + 1 if step else None,
            flush_secs=10,
            filename_suffix=f".{step}",
        )

    def write(self, step: int, values: Mapping[str, float], group: str = "train") -> None:
        for name, value in values.items():
            self._events.add_scalar(f"{group}/{name}", value, step)
            if group == "train":
                self._file.write(f"{step},{name},{value:.6g}\n")
        self._file.flush()

    def close(self) -> None:
        self._events.close()
        self._file.close()
