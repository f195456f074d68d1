"""The tables of the docs. A comment `<!-- table: NAME; ARGUMENTS -->` stands above each."""

import re

import numpy as np
from measured import ANCHORS, curves, means, published, rows, score, scores

MARKED = re.compile(r"(<!-- table: (.+?) -->\n)(?:\|.*\n)*")
STATED_STEPS = (25_000, 50_000, 100_000)


def _thousands(step):
    return f"{step // 1000}k"


def _whole(*values):
    return "; ".join(f"{value:,.0f}" for value in values)


def columns(name, pairs):
    """`pairs` is `heading: column, ...` for a file under results/."""
    headings, names = zip(*(pair.split(": ") for pair in pairs.split(", ")), strict=True)
    return [headings, *([row[each] for each in names] for row in rows(name))]


def record(peers):
    """MSAC's mean returns and score, beside those of the published methods `peers`."""
    ours = means(curves("record")["msac"])
    methods = {"**MSAC**": ours} | {name: published(name) for name in peers.split(", ")}
    yield ["steps", "method", *ANCHORS, "score"]
    for step in filter(scores(ours).__contains__, STATED_STEPS):
        for name, by_task in methods.items():
            returns = (_whole(by_task[task][step]) for task in ANCHORS)
            yield [_thousands(step), name, *returns, f"{scores(by_task)[step]:.2f}"]


def each_seed(study):
    """MSAC's returns and score, seed by seed."""
    by_task = curves(study)["msac"]
    yield ["steps", "seed", *ANCHORS, "score"]
    for step in filter(scores(means(by_task)).__contains__, STATED_STEPS):
        for seed in sorted(set.intersection(*(set(by_task[task][step]) for task in ANCHORS))):
            returns = {task: by_task[task][step][seed] for task in ANCHORS}
            yield [_thousands(step), seed, *map(_whole, returns.values()), f"{score(returns):.2f}"]


def guards():
    """Each seed's return, and the first step at which MSAC's mean is SAC's last one or more."""
    both = curves("guards")
    yield ["task", "SAC at 50k", "MSAC at 20k", "MSAC at 50k", "reaches SAC by"]
    for task, ours in both["msac"].items():
        if theirs := both["sac"][task][50_000]:
            goal = np.mean([*theirs.values()])
            reached = (step for step, mean in means(both["msac"])[task].items() if mean >= goal)
            returns = (_whole(*seeds.values()) for seeds in (theirs, ours[20_000], ours[50_000]))
            yield [task, *returns, next(map(_thousands, reached), "never")]


def baselines():
    yield ["algorithm", "task (`-v4`)", "steps", "each seed", "mean", "published", "ratio"]
    for algo in ("SAC", "TD3", "DDPG", "PPO"):
        for task, by_step in curves("baselines")[algo.lower()].items():
            step = max(by_step)
            finals, theirs = [*by_step[step].values()], published(f"{algo} (Tianshou)")[task][step]
            figures = _whole(*finals), _whole(np.mean(finals)), _whole(theirs)
            yield [algo, task, _thousands(step), *figures, f"{np.mean(finals) / theirs:.2f}"]


TABLES = {table.__name__: table for table in (columns, record, each_seed, guards, baselines)}


def table(description):
    name, *arguments = description.split("; ")
    headings, *body = TABLES[name](*arguments)
    lines = [headings, ["---"] * len(headings), *body]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)


def filled(page):
    return MARKED.sub(lambda match: match[1] + table(match[2]), page.read_text())
