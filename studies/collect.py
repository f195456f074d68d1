"""Copies the finished runs of a comparison into results/curves/NAME.csv.

    python studies/collect.py runs/record record

A run replaces the one with its environment, variant and seed. The others stay.
"""

import csv
import sys
from pathlib import Path

from mbsac.experiments.study_folder import StudyFolder
from mbsac.storage.files import write_csv

CURVES = Path(__file__).parents[1] / "results" / "curves"
HEADER = ("env", "variant", "seed", "step", "return_mean", "train_seconds")


def merge(path, curves):
    """`curves` maps environment, variant and seed to rows of step, return and seconds."""
    new = [
        [env, variant, str(seed), step, round(score, 1), round(seconds)]
        for (env, variant, seed), curve in curves.items()
        for step, score, seconds in curve
    ]
    replaced = {tuple(row[:3]) for row in new}
    old = list(csv.reader(path.read_text().splitlines()[1:])) if path.exists() else []
    rows = [row for row in old if tuple(row[:3]) not in replaced] + new
    write_csv(path, HEADER, sorted(rows, key=lambda row: (*row[:2], int(row[2]), int(row[3]))))


def finished_curves(folder):
    return {
        entry[:3]: [(row.step, row.return_mean, row.train_seconds) for row in evaluations]
        for entry, status, evaluations, _ in StudyFolder(folder).results()
        if status == "finished"
    }


if __name__ == "__main__":
    if len(sys.argv) != 3 or not (curves := finished_curves(Path(sys.argv[1]))):
        raise SystemExit(f"Give the folder of a comparison with finished runs.\n\n{__doc__}")
    merge(CURVES / f"{sys.argv[2]}.csv", curves)
