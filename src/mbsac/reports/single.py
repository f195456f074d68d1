"""The report of one run: its curve, its training metrics and its settings."""

from collections import defaultdict

import numpy as np

from mbsac.config.algorithms import CONFIGS
from mbsac.config.study import label
from mbsac.reports import drawing
from mbsac.reports.health import add_health
from mbsac.reports.page import Page, number
from mbsac.storage.run_folder import Evaluation, RunFolder

MAX_POINTS = 5_000


def run_page(folder: RunFolder) -> Page:
    run, evaluations = folder.read_run(), folder.read_evaluations()
    env = label(run.env or "the user's environment")
    page = Page(
        folder.path,
        f"{label(run.algo).upper() if run.algo in CONFIGS else label(run.algo)} on {env}",
    )
    by_name = defaultdict(list)
    for step, name, value in folder.read_metrics():
        by_name[name].append((step, value))
    metrics = {
        name: np.array(points[:: len(points) // MAX_POINTS + 1]).T
        for name, points in by_name.items()
    }

    page.text(f"Preset {run.preset}, seed {run.seed}. {_outcome(evaluations, run.steps)}")
    with drawing.style():
        _curve(page, evaluations, metrics.pop("episode_return", np.zeros((2, 0))))
        _metrics(page, metrics)
        if run.algo not in CONFIGS:
            page.text("The critic is not probed, since a report runs no code that a run names.")
        elif folder.episodes.exists():
            add_health(page, folder)
        else:
            page.alert(
                "The critic and the model are probed on evaluation episodes. This run has none."
            )
    page.heading("Settings")
    page.table(["setting", "value"], run.settings.items(), folded="Show every setting")
    return page


def _outcome(evaluations: list[Evaluation], steps: int) -> str:
    if not evaluations:
        return "There is no evaluation."
    last = evaluations[-1]
    deviation = float(f"{last.return_std:.3g}")
    cut = f", {last.cut_episodes} of them cut short" if last.cut_episodes else ""
    return (
        f"At step {last.step:,} of {steps:,}, the return is {number(last.return_mean)} "
        f"\N{PLUS-MINUS SIGN} {number(deviation)} over {last.episodes} episodes{cut}. "
        f"Training took {last.train_seconds:,.0f} s, and evaluation {last.eval_steps:,} more steps."
    )


def _curve(page: Page, evaluations: list[Evaluation], episodes: np.ndarray) -> None:
    page.heading("Return")
    figure, (panel,) = drawing.panels([""], height=3.4)
    panel.plot(
        *episodes, ".", color=drawing.GREY, ms=3, label="training episodes, with exploration"
    )
    if evaluations:
        steps, mean, deviation = np.array([row[:3] for row in evaluations]).T
        colour = drawing.colour(0)
        panel.plot(steps, mean, "o-", color=colour, ms=4, label="evaluation: mean and deviation")
        panel.fill_between(
            steps, mean - deviation, mean + deviation, color=colour, alpha=0.15, lw=0
        )
    panel.set_ylabel("return")
    drawing.label_steps(panel)
    figure.legend(loc="outside upper left", ncols=2)
    page.figure("return", figure, "Return against steps")


def _metrics(page: Page, metrics: dict[str, np.ndarray]) -> None:
    if not metrics:
        return
    page.heading("Training metrics")
    page.text(
        "Losses are in the networks' own units. A critic's loss or estimate that grows without "
        "end means divergence. The temperature weighs entropy, in the reward's unit."
    )
    names = sorted(metrics)
    figure, panels = drawing.panels([name.replace("_", " ") for name in names], height=2.1)
    for panel, name in zip(panels, names, strict=True):
        steps, values = metrics[name]
        panel.plot(
            steps, values, color=drawing.colour(0), lw=1.2, marker="." if len(steps) < 3 else ""
        )
        if values.min() > 0 and values.max() > 100 * values.min():
            panel.set_yscale("log")
            panel.yaxis.set_major_formatter("{x:g}")
            panel.yaxis.set_minor_formatter("")
        drawing.label_steps(panel)
    page.figure("metrics", figure, "Losses, temperature and other metrics against steps")
