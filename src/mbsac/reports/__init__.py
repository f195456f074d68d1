"""Reports: one self-contained HTML page, and its figures as PNG files."""

from pathlib import Path

from mbsac.errors import UsageError
from mbsac.experiments.study_folder import StudyFolder
from mbsac.storage.run_folder import RunFolder


def report(path: Path, baseline: str | None = None) -> Path:
    """Write the report of a run or of a comparison, and return the page's path."""
    if (study := StudyFolder(path)).index.exists():
        from mbsac.reports.comparison import comparison_page

        return comparison_page(study, baseline).write()
    if not RunFolder(path).config.exists():
        raise UsageError(f"{path} holds no run and no comparison. Give what --out named.")
    from mbsac.reports.single import run_page  # Imports JAX, which a comparison does not need.

    return run_page(RunFolder(path)).write()
