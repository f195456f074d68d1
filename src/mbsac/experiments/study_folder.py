"""A comparison on disk: which runs it holds, how each stands, and `summary.csv`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from mbsac.config.study import Study
from mbsac.errors import UsageError
from mbsac.storage.checkpoint import existing_checkpoint
from mbsac.storage.files import reading_json, write_csv, write_json
from mbsac.storage.run_folder import Evaluation, RunFolder

FORMAT = 1
Status = Literal["finished", "failed", "unfinished"]


class Entry(NamedTuple):
    """A run that some call of `compare` asked for. `folder` is relative to the study's."""

    env: str
    variant: str
    seed: int
    steps: int
    folder: str


class Result(NamedTuple):
    entry: Entry
    status: Status
    evaluations: list[Evaluation]
    error: str


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path, self.index = path, path / "study.json"
        self.entries: dict[str, Entry] = {}
        self.baseline: str | None = None
        if self.index.exists():
            with reading_json(self.index, FORMAT) as saved:
                self.entries = {run["folder"]: Entry(**run) for run in saved["runs"]}
                self.baseline = saved["baseline"]

    def run_folder(self, entry: Entry) -> RunFolder:
        return RunFolder(self.path / entry.folder)

    def enter(self, study: Study) -> None:
        """Add a call's runs. Earlier ones that never got a folder's config are forgotten."""
        begun = [each for each in self.entries.values() if self.run_folder(each).config.exists()]
        asked = [Entry(j.env, j.variant, j.run.seed, j.run.steps, j.folder) for j in study.jobs]
        self.entries = {entry.folder: entry for entry in begun + asked}
        self.baseline = study.baseline or self.baseline
        runs = [entry._asdict() for entry in self.entries.values()]
        write_json(self.index, {"format": FORMAT, "baseline": self.baseline, "runs": runs})

    def result(self, entry: Entry) -> Result:
        folder = self.run_folder(entry)
        evaluations = folder.read_evaluations()
        if folder.error.exists():
            lines = folder.error.read_text(errors="replace").strip().splitlines()
            return Result(entry, "failed", evaluations, lines[-1] if lines else "")
        return Result(
            entry, "finished" if is_finished(folder, entry.steps) else "unfinished", evaluations, ""
        )

    def results(self) -> list[Result]:
        return [self.result(entry) for entry in self.entries.values()]

    def write_summary(self, results: Iterable[Result]) -> None:
        """An unfinished run has no figures here, so that none is taken for a final one."""
        rows = []
        for entry, status, evaluations, error in sorted(results):
            figures = (
                evaluations[-1]
                if status == "finished" and evaluations
                else [""] * len(Evaluation._fields)
            )
            names = map(_as_text, (entry.env, entry.variant))
            rows.append([*names, entry.seed, status, *figures, entry.folder, _as_text(error)])
        header = ["env", "variant", "seed", "status", *Evaluation._fields, "folder", "error"]
        write_csv(self.path / "summary.csv", header, rows)


def is_finished(folder: RunFolder, steps: int) -> bool:
    try:
        saved = existing_checkpoint(folder.checkpoint)
    except UsageError:
        return False  # Running it reports the damage.
    return saved is not None and saved.document["finished_at"] >= steps


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
