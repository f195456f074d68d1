"""One table of a study's progress: live on a terminal, and as plain lines elsewhere."""

from collections import defaultdict

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from mbsac.experiments.curves import line_up
from mbsac.experiments.study_folder import Entry, Result, StudyFolder


class Board:
    def __init__(
        self, folder: StudyFolder, results: dict[str, Result], running: set[Entry]
    ) -> None:
        self._folder, self._results, self._running = folder, results, running
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        if self._console.is_terminal:
            self._live.start()

    def refresh(self) -> None:
        if self._console.is_terminal:
            self._live.update(self._table(), refresh=True)

    def ended(self, result: Result) -> None:
        entry, outcome = result.entry, result.error
        if result.status == "finished" and result.evaluations:
            outcome = f"return {result.evaluations[-1].return_mean:.6g}"
        if result.status == "failed" or not self._console.is_terminal:
            name = f"{entry.env}, {entry.variant}, seed {entry.seed}"
            self._console.print(f"{name}: {result.status}. {outcome}")

    def close(self) -> None:
        if self._console.is_terminal:
            self._live.stop()
        self._console.print(self._table())

    def _table(self) -> Table:
        groups = defaultdict(list)
        for result in self._results.values():
            groups[result.entry[:2]].append(result)
        table = Table(box=None)
        for title in ("environment", "variant"):
            table.add_column(title, overflow="fold")
        for title in ("finished", "running", "failed", "steps", "return", "at step"):
            table.add_column(title, justify="right")
        running, lined_up = self._running.copy(), line_up(self._results.values())
        for (env, variant), results in groups.items():
            finished = sum(result.status == "finished" for result in results)
            steps = sum(self._steps(result, running) for result in results)
            curves = lined_up.get(env, {}).get(variant)
            failed = sum(r.status == "failed" and r.entry not in running for r in results)
            table.add_row(
                Text(env),
                Text(variant),
                f"{finished}/{len(results)}",
                str(sum(result.entry in running for result in results) or ""),
                Text(str(failed or ""), "bold red"),
                f"{steps / max(sum(result.entry.steps for result in results), 1):.0%}",
                f"{curves.final.mean():.5g}" if curves else "",
                f"{curves.steps[-1]:,}" if curves else "",
            )
        return table

    def _steps(self, result: Result, running: set[Entry]) -> int:
        if result.entry in running:
            return self._folder.run_folder(result.entry).newest_step()
        if result.status == "finished":
            return result.entry.steps
        return result.evaluations[-1].step if result.evaluations else 0
