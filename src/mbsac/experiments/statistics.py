"""Estimates over seeds, with 95% intervals that hold for as few as three of them.

A task's scores are one array with a seed on each row. Seeds are resampled within each task.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

MIN_SEEDS = 3
RESAMPLES = 2_000
TAIL = 0.025


class Estimate(NamedTuple):
    """The bounds are NaN where there are too few seeds."""

    value: np.ndarray
    low: np.ndarray
    high: np.ndarray


def mean(scores: np.ndarray) -> Estimate:
    """Over axis 0, so a whole curve can be given."""
    return _bootstrap([scores], lambda pooled: pooled.mean(1))


def interquartile_mean(tasks: Sequence[np.ndarray]) -> Estimate:
    """The mean of the middle half of all scores (Agarwal et al., 2021); tasks weigh alike."""
    weights = np.concatenate([np.full(len(task), 1 / len(task) / len(tasks)) for task in tasks])

    def middle_half(pooled: np.ndarray) -> np.ndarray:
        order = pooled.argsort(1)
        upper = weights[order].cumsum(1)
        inside = upper.clip(0.25, 0.75) - (upper - weights[order]).clip(0.25, 0.75)
        return 2 * (inside * np.take_along_axis(pooled, order, 1)).sum(1)

    return _bootstrap(tasks, middle_half)


def _bootstrap(
    tasks: Sequence[np.ndarray], statistic: Callable[[np.ndarray], np.ndarray]
) -> Estimate:
    """A percentile interval, centred, and stretched as Student's t stretches a normal one.

    Unstretched, an interval from three seeds cannot leave their range, which misses the mean
    one time in four.
    """
    value, seeds = statistic(np.concatenate(tasks)[None])[0], min(map(len, tasks))
    if seeds < MIN_SEEDS:
        return Estimate(value, value * np.nan, value * np.nan)
    rng = np.random.default_rng(0)
    drawn = [task[rng.integers(len(task), size=(RESAMPLES, len(task)))] for task in tasks]
    low, high = np.quantile(statistic(np.concatenate(drawn, 1)), [TAIL, 1 - TAIL], axis=0)
    # The middle half rests on about half of the tasks.
    freedom = (seeds - 1) * max(len(tasks) / 2, 1)
    stretch = np.sqrt(seeds / (seeds - 1)) * stats.t.ppf(TAIL, freedom) / stats.norm.ppf(TAIL)
    return Estimate(value, value - stretch * (high - low) / 2, value + stretch * (high - low) / 2)


def probability_of_improvement(
    ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]
) -> Estimate:
    """That a run of ours beats one of theirs on a random task. A tie counts half.

    The interval is Newcombe's (2006) score interval. A bootstrap would claim certainty whenever
    each of a few runs wins.
    """
    pairs = list(zip(ours, theirs, strict=True))
    value = np.mean([(np.sign(np.subtract.outer(a, b)).mean() + 1) / 2 for a, b in pairs])
    if min(map(len, [*ours, *theirs])) < MIN_SEEDS:
        return Estimate(value, value * np.nan, value * np.nan)
    p = np.linspace(0, 1, 2_001)
    pairing = (1 - p) / (2 - p) + p / (1 + p)
    variance = sum(
        p * (1 - p) * (1 + ((len(a) + len(b)) / 2 - 1) * pairing) / (len(a) * len(b))
        for a, b in pairs
    )
    plausible = p[np.abs(p - value) <= -stats.norm.ppf(TAIL) * np.sqrt(variance) / len(pairs)]
    return Estimate(value, plausible.min(initial=value), plausible.max(initial=value))


def first_step_at(steps: np.ndarray, curve: np.ndarray, level: float) -> int | None:
    """The first evaluated step at which a curve is at the level or above it."""
    reached = np.flatnonzero(curve >= level)
    return int(steps[reached[0]]) if len(reached) else None
