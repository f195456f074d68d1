"""The time of a comparison's report for 200 made-up runs, as a multiple of that for 20.

python benchmarks/report_scaling.py
"""

import json
import tempfile
import time
from pathlib import Path

from mbsac.config.study import plan_study
from mbsac.experiments.study_folder import StudyFolder
from mbsac.reports import report
from mbsac.storage.checkpoint import FORMAT, MANIFEST
from mbsac.storage.run_folder import Evaluation, RunFolder

STEPS = range(1_000, 20_001, 1_000)


def make_up_study(path, envs, slopes, seeds):
    """Run folders with straight learning curves, and no agents."""
    variants = {name: {} for name in slopes}
    study = plan_study({"envs": envs, "variants": variants, "seeds": seeds, "steps": STEPS[-1]}, {})
    for job in study.jobs:
        folder, slope, seed = RunFolder(path / job.folder), slopes[job.variant], job.run.seed
        rows = [Evaluation(s, s / 1000 * slope + seed, 0, s / 1000, 0, 10, 0, 100) for s in STEPS]
        folder.checkpoint.mkdir(parents=True)
        folder.write_run(job.run)
        folder.write_evaluations(rows)
        agent = {"finished_at": STEPS[-1], "evaluations": [row._asdict() for row in rows]}
        manifest = {"format": FORMAT, "id": "", "state": {}, "replay": None, "agent": agent}
        (folder.checkpoint / MANIFEST).write_text(json.dumps(manifest))
    StudyFolder(path).enter(study)


def seconds(envs, variants, seeds):
    with tempfile.TemporaryDirectory() as scratch:
        slopes = {f"variant-{index}": index + 1 for index in range(variants)}
        make_up_study(Path(scratch), [f"Task{index}-v0" for index in range(envs)], slopes, seeds)
        start = time.perf_counter()
        report(Path(scratch))
        return time.perf_counter() - start


if __name__ == "__main__":
    seconds(1, 1, 3)  # Imports and fonts.
    few = seconds(2, 2, 5)
    print("environments,variants,seeds,seconds,ratio_to_20_runs")
    for shape in [(2, 2, 5), (2, 2, 50), (5, 4, 10), (20, 2, 5)]:
        taken = seconds(*shape)
        print(*shape, f"{taken:.2f}", f"{taken / few:.1f}", sep=",")
