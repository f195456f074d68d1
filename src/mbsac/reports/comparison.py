"""The report of a comparison."""

import numpy as np
from matplotlib.figure import Figure

from mbsac.errors import UsageError
from mbsac.experiments import statistics
from mbsac.experiments.curves import Table, line_up, normalised_finals
from mbsac.experiments.statistics import MIN_SEEDS, Estimate
from mbsac.experiments.study_folder import Result, StudyFolder
from mbsac.reports import drawing
from mbsac.reports.page import Page, number


def comparison_page(folder: StudyFolder, baseline: str | None) -> Page:
    results = folder.results()
    table = line_up(results)
    present = {variant for by_variant in table.values() for variant in by_variant}
    named = list(dict.fromkeys(result.entry.variant for result in results))
    variants = [variant for variant in named if variant in present]
    if baseline and baseline not in variants:
        raise UsageError(f"The baseline must be a variant with results: {', '.join(variants)}.")

    page = Page(folder.path, f"Comparison: {folder.path.resolve().name}")
    _overview(page, results, table)
    if table:
        baseline = next(v for v in (baseline, folder.baseline, "sac", variants[0]) if v in present)
        with drawing.style():
            _final_returns(page, table, variants)
            _learning_curves(page, table, variants)
            _over_tasks(page, table, variants)
        _steps_to_baseline(page, table, variants, str(baseline))
    return page


def _interval(estimate: Estimate, digits: int | None = None) -> str:
    if np.isnan(estimate.low):
        return "too few seeds"
    bounds = estimate.low, estimate.high
    return " to ".join(number(each) if digits is None else f"{each:.{digits}f}" for each in bounds)


def _overview(page: Page, results: list[Result], table: Table) -> None:
    missing = [result for result in results if result.status != "finished"]
    page.text(
        f"{len(results) - len(missing)} of {len(results)} runs have finished. A return is the mean "
        "over an evaluation's episodes of the deterministic policy, at the stated step. "
        "Intervals are 95% bootstrap intervals over seeds, widened for their small number."
    )
    if any(len(curves.seeds) < MIN_SEEDS for each in table.values() for curves in each.values()):
        page.alert(
            f"Some results have too few seeds for an interval, which takes {MIN_SEEDS}. "
            "Call compare again with more seeds before you draw conclusions from them."
        )
    if any(row.cut_episodes for result in results for row in result.evaluations):
        page.alert("Some evaluation episodes were cut short; each run's eval.csv counts them.")
    if missing:
        page.alert(
            "These runs are left out of every figure. "
            "If failure is not random, that flatters their variants."
        )
        page.table(
            ["environment", "variant", "seed", "status", "cause"],
            [(*result.entry[:3], result.status, result.error) for result in missing],
        )


def _final_returns(page: Page, table: Table, variants: list[str]) -> None:
    page.heading("Final returns")
    rows, seeds = [], []
    for env, by_variant in table.items():
        for variant in filter(by_variant.__contains__, variants):
            curves = by_variant[variant]
            estimate, step = statistics.mean(curves.final), f"{curves.steps[-1]:,}"
            figures = (
                number(estimate.value),
                _interval(estimate),
                number(curves.seconds[:, -1].mean()),
            )
            rows.append([env, variant, step, len(curves.seeds), *figures])
            pairs = zip(curves.seeds, curves.final, strict=True)
            seeds.append(
                [env, variant, "; ".join(f"{seed}: {number(final)}" for seed, final in pairs)]
            )
    header = ["environment", "variant", "step", "seeds", "mean", "95% interval", "seconds a run"]
    page.table(header, rows)
    page.table(["environment", "variant", "seed: return"], seeds, folded="Every seed")


def _learning_curves(page: Page, table: Table, variants: list[str]) -> None:
    page.heading("Learning curves")
    page.text("Thin lines are seeds. The thick line is their mean, and the band its interval.")
    page.figure("return-by-steps", _curves(table, variants, False), "Return against steps")
    page.text(
        "The same against training time, which leaves out evaluation. The mean stands at the "
        "seeds' mean time. Times compare only if the runs had like machines under like load."
    )
    page.figure("return-by-seconds", _curves(table, variants, True), "Return against seconds")


def _curves(table: Table, variants: list[str], by_seconds: bool) -> Figure:
    figure, panels = drawing.panels(list(table), 2 if len(table) in (2, 4) else 3, 3.4)
    for panel, by_variant in zip(panels, table.values(), strict=True):
        bands = []
        for variant, curves in by_variant.items():
            index, estimate = variants.index(variant), statistics.mean(curves.returns)
            colour, marker = drawing.colour(index), "o" if len(curves.steps) < 3 else ""
            x = curves.seconds if by_seconds else np.tile(curves.steps, (len(curves.seeds), 1))
            panel.plot(x.T, curves.returns.T, color=colour, lw=0.6, alpha=0.5, marker=marker, ms=2)
            line = marker + drawing.dashes(index)
            panel.plot(x.mean(0), estimate.value, line, color=colour, lw=2, zorder=3)
            bands.append((x.mean(0), estimate, colour))
        # The seeds set the scale: a wide band would flatten every curve.
        panel.margins(y=0.12)
        panel.set_ylim(panel.get_ylim())
        for x, estimate, colour in bands:
            panel.fill_between(x, estimate.low, estimate.high, color=colour, alpha=0.11, lw=0)
        panel.set_xlim(left=0)
        panel.set_ylabel("return")
        if by_seconds:
            panel.set_xlabel("training seconds")
        else:
            drawing.label_steps(panel)
    drawing.legend(figure, variants)
    return figure


def _over_tasks(page: Page, table: Table, variants: list[str]) -> None:
    page.heading("Over all tasks")
    scores = normalised_finals(table, variants)
    if not (tasks := len(scores[variants[0]])):
        page.alert("No environment has results for every variant.")
        return
    page.text(
        f"The interquartile mean of the final scores on {tasks} of {len(table)} environments: "
        "those with results for every variant. On each, 0 is the study's lowest evaluation and 1 "
        "the best variant's final mean, so scores compare only within this study."
    )
    if len({curves.steps[-1] for each in table.values() for curves in each.values()}) > 1:
        page.alert("The final steps differ, so this is no comparison at an equal budget.")
    means = [statistics.interquartile_mean(scores[variant]) for variant in variants]
    figure, (panel,) = drawing.panels([""], height=0.6 + 0.32 * len(variants))
    for index, estimate in enumerate(means):
        panel.plot(
            [estimate.low, estimate.high],
            [index] * 2,
            color=drawing.colour(index),
            lw=7,
            alpha=0.35,
            solid_capstyle="butt",
        )
        panel.plot(estimate.value, index, "o", color=drawing.colour(index))
    panel.set_yticks(range(len(variants)), [*map(drawing.shortened, variants)])
    panel.set(ylim=(len(variants) - 0.5, -0.5), xlabel="interquartile mean")
    page.figure("interquartile-mean", figure, "Interquartile mean of each variant")
    page.table(
        ["variant", "interquartile mean", "95% interval"],
        [(v, f"{e.value:.2f}", _interval(e, 2)) for v, e in zip(variants, means, strict=True)],
    )
    if len(variants) > 1:
        _improvement(page, scores)


def _improvement(page: Page, scores: dict[str, list[np.ndarray]]) -> None:
    page.heading("Probability of improvement")
    page.text(
        "How often a run of the row's variant ends above a run of the column's, on a random one of "
        "those environments. An interval that holds 0.5 shows no difference."
    )

    def cell(ours: str, theirs: str) -> str:
        estimate = statistics.probability_of_improvement(scores[ours], scores[theirs])
        return "" if ours == theirs else f"{estimate.value:.2f} ({_interval(estimate, 2)})"

    page.table(
        ["", *scores], [[ours, *(cell(ours, theirs) for theirs in scores)] for ours in scores]
    )


def _steps_to_baseline(page: Page, table: Table, variants: list[str], baseline: str) -> None:
    page.heading(f"Steps to reach the final return of {baseline}")
    page.text("The first evaluation at which the mean curve is at the baseline's final mean.")
    rows = []
    for env, by_variant in table.items():
        for variant in filter(by_variant.__contains__, variants if baseline in by_variant else ()):
            curves, theirs = by_variant[variant], by_variant[baseline]
            level = theirs.returns.mean(0)[-1]
            step = statistics.first_step_at(curves.steps, curves.returns.mean(0), level)
            reached = ["not reached", ""]
            if step is not None:
                reached = [f"{step:,}", f"{step / max(theirs.steps[-1], 1):.0%}"]
            seeds = f"{(curves.returns >= level).any(1).sum()} of {len(curves.seeds)}"
            rows.append([env, number(level), variant, *reached, seeds])
    header = [
        "environment",
        "level",
        "variant",
        "steps",
        "of the baseline's",
        "seeds that reach it",
    ]
    page.table(header, rows)
