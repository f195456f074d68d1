"""The tables of the docs. A comment `<!-- table: NAME; ARGUMENTS -->` stands above each."""

import re
from collections import defaultdict

import numpy as np
from cells import thousands, whole, with_interval
from measured import (
    ANCHORS,
    changes,
    complete,
    curves,
    means,
    published,
    rows,
    score,
    scores,
    seed_scores,
)
from paper import default_beside_paper, table_i
from scipy import stats

from mbsac.experiments import statistics

MARKED = re.compile(r"(<!-- table: (.+?) -->\n)(?:\|.*\n)*")
STATED_STEPS = (25_000, 50_000, 100_000)


def columns(name, pairs):
    """`pairs` is `heading: column, ...` for a file under results/."""
    headings, names = zip(*(pair.split(": ") for pair in pairs.split(", ")), strict=True)
    return [headings, *([row[each] for each in names] for row in rows(name))]


def record(peer):
    """MSAC's mean returns, and its score with a 95% interval, beside a published method's."""
    ours, theirs = complete(curves("record")["msac"]), published(peer)
    yield ["steps", "method", *ANCHORS, "score"]
    for step in filter(ours["Hopper"].__contains__, STATED_STEPS):
        each = np.array([*seed_scores(ours, step).values()])
        seeds = "1 seed" if len(each) == 1 else f"{len(each)} seeds"
        for name, by_task, figure in (
            (f"**MSAC**, {seeds}", means(ours), with_interval(each)),
            (peer, theirs, f"{scores(theirs)[step]:.2f}"),
        ):
            returns = (whole(by_task[task][step]) for task in ANCHORS)
            yield [thousands(step), name, *returns, figure]


def each_seed(study):
    """MSAC's returns and score, seed by seed."""
    by_task = complete(curves(study)["msac"])
    yield ["steps", "seed", *ANCHORS, "score"]
    for step in filter(by_task["Hopper"].__contains__, STATED_STEPS):
        for seed, figure in seed_scores(by_task, step).items():
            returns = (whole(by_task[task][step][seed]) for task in ANCHORS)
            yield [thousands(step), seed, *returns, f"{figure:.2f}"]


def averages():
    """Scores of the same runs under both averages of the actor."""
    both, late = curves("record"), range(25_000, 50_001, 5_000)
    seeds = complete(both["msac"])["Hopper"][late[-1]]
    yield ["average", "seeds", "at 25k", "at 50k", "mean, 25k to 50k", "each run's lowest in those"]
    for name, variant in (("default", "msac"), ("short", "short average")):
        runs = {
            task: np.array([[by_step[step][seed] for step in late] for seed in seeds])
            for task, by_step in both[variant].items()
        }
        picks = (lambda run: run[0]), (lambda run: run[-1]), np.mean, np.min
        figures = (
            score({task: np.mean([*map(pick, runs[task])]) for task in ANCHORS}) for pick in picks
        )
        yield [name, len(seeds), *(f"{figure:.2f}" for figure in figures)]


def guards():
    """Each seed's return, MSAC's lead, and the step from which its mean stays at SAC's last."""
    both = curves("guards")
    yield ["task", "SAC at 50k", "MSAC at 20k", "MSAC at 50k", "lead at 50k", "passes SAC at"]
    for task, by_step in both["msac"].items():
        last = both["sac"][task][50_000]
        seeds = sorted(last.keys() & by_step[50_000].keys())
        ours = {step: np.array([*map(by_seed.get, seeds)]) for step, by_seed in by_step.items()}
        theirs = np.array([*map(last.get, seeds)])
        lowest_ahead = np.minimum.accumulate(np.mean([*ours.values()], axis=1)[::-1])[::-1]
        step = statistics.first_step_at(np.array([*ours]), lowest_ahead, theirs.mean())
        yield [
            task.removeprefix("dm_control/"),
            *(whole(*returns) for returns in (theirs, ours[20_000], ours[50_000])),
            with_interval(ours[50_000] - theirs, "+", digits=0),
            thousands(step) if step else "",
        ]


def ablation():
    """Each seed's last return, and the change over whole curves. The worst variant comes first."""
    usual_runs, variants = curves("record")["msac"], curves("ablation")
    variants.pop("default", None)
    sample = next(iter(variants.values()))
    default = {task: {step: usual_runs[task][step] for step in sample[task]} for task in sample}

    def returns(by_task):
        for task, by_step in sample.items():
            last = max(by_step)
            yield whole(*(by_task[task][last][seed] for seed in by_step[last]))

    yield ["variant", *sample, "change in score"]
    yield ["default", *returns(default), ""]
    usual = changes(default, default)
    each = {name: changes(by_task, default) for name, by_task in variants.items()}
    for name in sorted(each, key=lambda name: each[name].mean()):
        low, high = stats.ttest_ind(each[name], usual, equal_var=False).confidence_interval()
        yield [name, *returns(variants[name]), f"{each[name].mean():+.2f} ± {(high - low) / 2:.2f}"]


def clock():
    """Where MSAC and SBX's SAC stood at the end of each race, and the score of each whole seed."""
    ends = defaultdict(lambda: defaultdict(dict))
    for row in rows("curves/clock"):
        end = {name: float(row[name]) for name in ("train_seconds", "step", "return_mean")}
        ends[row["seed"]][row["env"].removesuffix("-v4")][row["variant"]] = end
    yield ["seed", "task", "MSAC's seconds", "its return", "SBX's seconds", "steps", "its return"]
    for seed, races in sorted(ends.items()):
        for task in filter(races.__contains__, ANCHORS):
            ours, theirs = races[task]["msac"], races[task]["sbx"]
            figures = ours["train_seconds"], ours["return_mean"]
            figures += theirs["train_seconds"], theirs["step"], theirs["return_mean"]
            yield [seed, task, *map(whole, figures)]
        if races.keys() == ANCHORS.keys():
            ours, theirs = (
                score({task: race[variant]["return_mean"] for task, race in races.items()})
                for variant in ("msac", "sbx")
            )
            yield [seed, "**score**", "", f"**{ours:.2f}**", "", "", f"**{theirs:.2f}**"]


def baselines():
    yield ["algorithm", "task (`-v4`)", "steps", "each seed", "mean", "published", "ratio"]
    for algo in ("SAC", "TD3", "DDPG", "PPO"):
        for task, by_step in curves("baselines")[algo.lower()].items():
            step = max(by_step)
            finals, theirs = [*by_step[step].values()], published(f"{algo} (Tianshou)")[task][step]
            figures = whole(*finals), whole(np.mean(finals)), whole(theirs)
            yield [algo, task, thousands(step), *figures, f"{np.mean(finals) / theirs:.2f}"]


TABLES = {
    table.__name__: table
    for table in (
        *(columns, record, each_seed, averages, guards, ablation, clock, baselines),
        *(table_i, default_beside_paper),
    )
}


def table(description):
    name, *arguments = description.split("; ")
    headings, *body = TABLES[name](*arguments)
    lines = [headings, ["---"] * len(headings), *body]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def filled(page):
    return MARKED.sub(lambda match: match[1] + table(match[2]), page.read_text())
