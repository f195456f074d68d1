"""Showing how training goes: a bar on a terminal, and plain lines elsewhere."""

import datetime
import math
from collections import deque
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mbsac.storage.run_folder import Evaluation

PACE_WINDOW = 20
"""Seconds over which the pace is measured, so that the quick warm-up soon drops out of it."""


def describe(row: Evaluation) -> str:
    cut = f", {row.cut_episodes} cut short" if row.cut_episodes else ""
    return (
        f"step {row.step:,}: evaluation return {row.return_mean:.6g} +- {row.return_std:.3g} "
        f"({row.episodes} episodes{cut}; {row.eval_steps:,} evaluation steps so far)"
    )


class Display:
    def __init__(self, start: int, target: int) -> None:
        self._console, self._target = Console(markup=False, highlight=False, soft_wrap=True), target
        on_terminal = self._console.is_terminal
        columns = BarColumn(), TextColumn("{task.description}", markup=False)
        self._bar = Progress(*columns, console=self._console, auto_refresh=False)
        self._task = self._bar.add_task("starting", total=target, completed=start)
        self._interval = 0.25 if on_terminal else 15.0
        self._times = deque([(monotonic(), start)])
        if on_terminal:
            self._bar.start()

    def tick(self, step: int, episode_return: float, updates_due: int = 0) -> None:
        now, times = monotonic(), self._times
        if not times:
            times.append((now, step))
        if now - times[-1][0] < self._interval:
            return
        times.append((now, step))
        while len(times) > 2 and now - times[0][0] > PACE_WINDOW:
            times.popleft()
        pace = (step - times[0][1]) / (now - times[0][0])
        parts = [f"step {step:,} of {self._target:,}"]
        if not math.isnan(episode_return):
            parts.append(f"training return {episode_return:.5g}")
        if updates_due:
            parts.append(f"learning from stored steps, {updates_due:,} updates to go")
        elif pace:
            left = datetime.timedelta(seconds=round(max(self._target - step, 0) / pace))
            parts += [f"{pace:,.{0 if pace > 10 else 2}f} steps/s", f"{left} left"]
        self._show(step, ", ".join(parts))

    def first_updates(self, step: int) -> None:
        """Explain the pause that follows the warm-up, and keep it out of the pace."""
        self._show(step, "the warm-up is over; compiling and running the first updates")
        self._times.clear()

    def _show(self, step: int, text: str) -> None:
        if self._console.is_terminal:
            self._bar.update(self._task, completed=step, description=text, refresh=True)
        else:
            self._console.print(text)

    def evaluated(self, row: Evaluation) -> None:
        self._console.print(describe(row))

    def close(self, step: int) -> None:
        if self._console.is_terminal:
            self._bar.update(self._task, completed=step, description=f"step {step:,}")
            self._bar.stop()
