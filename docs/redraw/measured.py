"""Reads results/, and scores returns."""

import csv
from collections import defaultdict
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parents[2] / "results"
# The returns of a random policy, and of TD3 after 1M steps, as in the SimbaV2 and MR.Q papers.
ANCHORS = {
    "Hopper": (18.8, 3226),
    "HalfCheetah": (-289.4, 10574),
    "Walker2d": (2.8, 3946),
    "Ant": (-70.3, 3942),
    "Humanoid": (120.4, 5165),
}


def rows(name):
    with (RESULTS / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def curves(study):
    """`[variant][task][step]` gives each seed's return. Tasks of the score lose their `-v4`."""
    found = defaultdict(lambda: defaultdict(lambda: defaultdict(dict)))
    for row in rows(f"curves/{study}"):
        by_seed = found[row["variant"]][row["env"].removesuffix("-v4")][int(row["step"])]
        by_seed[int(row["seed"])] = float(row["return_mean"])
    return found


def complete(by_task):
    """At each step, only the seeds that got there on all five tasks."""
    kept = defaultdict(dict)
    for step in sorted(by_task["Hopper"]):
        if seeds := sorted(set.intersection(*(set(by_task[task][step]) for task in ANCHORS))):
            for task in ANCHORS:
                kept[task][step] = {seed: by_task[task][step][seed] for seed in seeds}
    return kept


def same_seeds(by_step, step):
    """Only the seeds that reached `step`, and only the steps that all of them reached."""
    seeds = sorted(by_step[step])
    return {
        each: {seed: by_seed[seed] for seed in seeds}
        for each, by_seed in sorted(by_step.items())
        if by_seed.keys() >= {*seeds}
    }


def means(by_task):
    """`[task][step]` gives the mean over the seeds that got there."""
    return {
        task: {step: np.mean(list(by_seed.values())) for step, by_seed in by_step.items()}
        for task, by_step in by_task.items()
    }


def published(method):
    """Like `means`, from the authors' own result files."""
    found = defaultdict(dict)
    for row in rows("published"):
        if row["method"] == method:
            found[row["task"]][int(row["env_steps"])] = float(row["mean_return"])
    return found


def scaled(task, value):
    low, high = ANCHORS[task]
    return (value - low) / (high - low)


def score(returns):
    """`returns` has one for each of the five tasks."""
    return np.mean([scaled(task, returns[task]) for task in ANCHORS])


def seed_scores(by_task, step):
    """Each seed's score, given curves that are `complete`."""
    seeds = by_task["Hopper"][step]
    return {seed: score({task: by_task[task][step][seed] for task in ANCHORS}) for seed in seeds}


def scores(by_task):
    """The score at each step at which all five tasks have a mean."""
    steps = sorted(set.intersection(*(set(by_task.get(task, ())) for task in ANCHORS)))
    return {step: score({task: by_task[task][step] for task in ANCHORS}) for step in steps}


def changes(by_task, default):
    """For each run, the mean over its steps of its scaled return less the default's mean."""
    found, usual = defaultdict(list), means(default)
    for task, by_step in by_task.items():
        for step, by_seed in by_step.items():
            for seed, value in by_seed.items():
                found[task, seed].append(scaled(task, value) - scaled(task, usual[task][step]))
    return np.array([*map(np.mean, found.values())])
