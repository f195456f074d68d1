"""The commands on comparisons."""

from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from mbsac.cli import options
from mbsac.config.run import check_count
from mbsac.config.study import label, plan_study, read_study_file
from mbsac.errors import MbsacError, UsageError
from mbsac.limits import MAX_STUDY_RUNS


def compare(
    out: Annotated[Path, arg(metavar="DIR")],
    study: Annotated[Positional[Path | None], arg(metavar="STUDY.toml")] = None,
    envs: options.Envs = (),
    algos: options.Algos = (),
    seeds: Annotated[int | None, arg(metavar="N")] = None,
    first_seed: int = 0,
    steps: Annotated[str | None, arg(metavar="N")] = None,
    preset: Annotated[str | None, arg(metavar="PRESET")] = None,
    set: options.Settings = (),
    env_kwargs: options.EnvKwargs = (),
    replayable: bool = False,
    eval_every: options.EvalEvery = None,
    eval_episodes: options.EvalEpisodes = None,
    checkpoint_every: options.CheckpointEvery = None,
    jobs: Annotated[int | None, arg(metavar="N")] = None,
    ray: Annotated[str | None, arg(metavar="ADDRESS")] = None,
) -> None:
    """Run environments x algorithms x seeds. Called again, it does only what is missing.

    Args:
        out: The comparison's folder.
        study: A file of named variants. Options given here count over it.
        seeds: How many seeds; 3 unless given.
        first_seed: Where --seeds starts to count.
        steps: Environment steps of each run; 100k unless given.
        preset: default, or paper for the MSAC paper's protocol.
        replayable: Let a broken run replay its open episode. Never for real hardware.
        jobs: Runs at a time; one for each core unless given.
        ray: Run on the Ray cluster at this address.
    """
    document = _document(study, options.joined(algos))
    given: dict[str, Any] = {
        "envs": options.joined(envs) or None,
        "steps": steps,
        "preset": preset,
        "settings": options.assignments(set),
        "env_kwargs": options.literals(env_kwargs),
        "replayable": replayable or None,
        "eval_every": eval_every,
        "eval_episodes": eval_episodes,
        "checkpoint_every": checkpoint_every,
    }
    if seeds is not None or first_seed:
        count = check_count("--seeds", 3 if seeds is None else seeds, 1, MAX_STUDY_RUNS)
        given["seeds"] = range(first_seed, first_seed + count)
    planned = plan_study(
        document, {key: value for key, value in given.items() if value is not None}
    )
    jobs = None if jobs is None else check_count("--jobs", jobs, 1, MAX_STUDY_RUNS)
    from mbsac.experiments.compare import compare as run_study

    results = run_study(planned, out, jobs, ray)
    if failed := sum(result.status != "finished" for result in results):
        raise MbsacError(
            f"{failed} of {len(results)} runs failed. {out / 'summary.csv'} has the causes, and "
            "the same command tries them again."
        )
    print(f"For curves and statistics: mbsac report {out}")


def _document(study: Path | None, algos: tuple[str, ...]) -> dict[str, Any]:
    """The study's file with only the chosen variants, or else a variant for each algorithm."""
    if not study:
        variants = {label(algo): {"algo": algo} for algo in algos}
        if len(variants) < len(algos):
            raise UsageError("Two of --algos have one name. Name them apart in a study file.")
        return {"variants": variants}
    document = read_study_file(study)
    known = document.get("variants", {})
    if unknown := [name for name in algos if name not in known]:
        raise UsageError(f"{study} has no variant {unknown[0]!r}. It has: {', '.join(known)}.")
    if algos and document.get("baseline") not in algos:
        document.pop("baseline", None)
    return document | {"variants": {name: known[name] for name in algos or known}}


def report(
    folder: Annotated[Positional[Path], arg(metavar="DIR")],
    baseline: Annotated[str | None, arg(metavar="VARIANT")] = None,
) -> None:
    """Write DIR/report.html, and its figures to DIR/figures.

    Args:
        folder: A run or a comparison.
        baseline: The variant whose final return the others must reach; sac if there is one.
    """
    from mbsac import reports

    print(f"Wrote {reports.report(folder, baseline)}.")
