"""A study's finished runs, lined up for comparison."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from mbsac.experiments.study_folder import Result


class Curves(NamedTuple):
    """One variant on one environment, at the steps at which all its seeds were evaluated.

    `returns` and `seconds` are `[seeds, steps]`.
    """

    seeds: list[int]
    steps: np.ndarray
    returns: np.ndarray
    seconds: np.ndarray

    @property
    def final(self) -> np.ndarray:
        return self.returns[:, -1]


Table = dict[str, dict[str, Curves]]
"""By environment, then by variant."""


def line_up(results: Iterable[Result]) -> Table:
    groups = defaultdict(list)
    for result in results:
        if result.status == "finished" and result.evaluations:
            groups[result.entry.env, result.entry.variant].append(result)
    table: Table = {}
    for (env, variant), group in groups.items():
        group.sort(key=lambda result: result.entry.seed)
        by_step = [{row.step: row for row in result.evaluations} for result in group]
        if steps := sorted(set.intersection(*map(set, by_step))):
            table.setdefault(env, {})[variant] = Curves(
                [result.entry.seed for result in group],
                np.array(steps),
                np.array([[rows[step].return_mean for step in steps] for rows in by_step]),
                np.array([[rows[step].train_seconds for step in steps] for rows in by_step]),
            )
    return table


def normalised_finals(table: Table, variants: list[str]) -> dict[str, list[np.ndarray]]:
    """Each variant's final scores on the environments that all have results for.

    0 is an environment's lowest evaluation in the study, and 1 the best variant's final mean.
    """
    scores: dict[str, list[np.ndarray]] = {variant: [] for variant in variants}
    for by_variant in table.values():
        if by_variant.keys() == scores.keys():
            low = min(curves.returns.min() for curves in by_variant.values())
            high = max(curves.final.mean() for curves in by_variant.values())
            for variant, curves in by_variant.items():
                scores[variant].append((curves.final - low) / (high - low or 1))
    return scores
