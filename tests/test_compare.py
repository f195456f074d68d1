"""Studies, on this machine and on a two-node Ray cluster."""

import csv
import json
import os
import signal
from pathlib import Path

import pytest

from mbsac.config.study import plan_study, read_study_file
from mbsac.errors import UsageError
from mbsac.experiments.board import Board
from mbsac.experiments.cluster import probe
from mbsac.experiments.study_folder import Entry, Result, StudyFolder
from mbsac.storage.files import locked
from mbsac.storage.run_folder import Evaluation, RunFolder
from support import ENVIRONMENTS, ROOT, SMALL, finish, start, wait_for

ODD_NAME = "../<b>=1+1"
SETTINGS = ", ".join(f"{name} = {json.dumps(value)}" for name, value in SMALL["td3"].items())
STUDY = f"""
envs = ["{ENVIRONMENTS}:Watched"]
seeds = 1
steps = 400
eval_every = 150
eval_episodes = 2
checkpoint_every = 50
settings = {{ {SETTINGS} }}

[variants."=td3"]
algo = "td3"

[variants."{ODD_NAME}"]
algo = "{ROOT}/examples/own_algorithm.py:Optimist"
settings.optimism = 1
"""


def summary(folder):
    return list(csv.DictReader(Path(folder, "summary.csv").read_text().splitlines()))


def curves(folder):
    runs = {row["folder"]: RunFolder(Path(folder, row["folder"])) for row in summary(folder)}
    return {name: [row[:3] for row in run.read_evaluations()] for name, run in runs.items()}


def held_process(signpost):
    """The process of a run that has stopped in mid-run, and waits to be killed."""
    return int(wait_for(lambda: signpost.exists() and signpost.read_text()))


@pytest.fixture(autouse=True)
def _study_file():
    Path("study.toml").write_text(STUDY)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    (folder / "study.toml").write_text(STUDY)
    status, output = finish(start("compare", folder / "study.toml", "--out", folder / "study"))
    assert status == 0, output
    return folder / "study"


pytestmark = pytest.mark.xdist_group("studies")


def test_names_stay_text_and_stay_inside_the_study(unbroken, cli):
    rows = summary(unbroken)
    assert [(row["variant"], row["status"], row["step"]) for row in rows] == [
        (ODD_NAME, "finished", "400"),
        ("'=td3", "finished", "400"),
    ]
    assert all((unbroken / row["folder"]).resolve().parents[2] == unbroken for row in rows)
    assert all(RunFolder(unbroken / row["folder"]).read_run().threads == 1 for row in rows)
    assert cli("report", unbroken)[0] == 0
    page = (unbroken / "report.html").read_text()
    assert "../&lt;b&gt;=1+1" in page and "<b>" not in page and "too few seeds" in page


def test_a_finished_study_is_skipped_and_other_settings_are_refused(unbroken, cli):
    manifests = {path: path.read_text() for path in unbroken.rglob("manifest.json")}
    assert cli("compare", "study.toml", "--out", unbroken)[0] == 0
    words = ["--set", "tau=0.5", "--seeds", 1, "--first-seed", 9]
    status, output = cli("compare", "study.toml", "--out", unbroken, *words)
    assert status == 2 and "was run with tau = 0.05" in output
    assert manifests == {path: path.read_text() for path in unbroken.rglob("manifest.json")}


def test_a_killed_study_restarts_to_the_returns_of_an_unbroken_one(unbroken, cli, tmp_path):
    signpost = tmp_path / "signpost"
    words = ["compare", "study.toml", "--out", "study"]
    study = start(*words, "--steps", 300, env=os.environ | {"WATCHED": str(signpost)})
    try:
        worker = held_process(signpost)
    finally:
        study.kill()
    os.kill(worker, signal.SIGKILL)
    finish(study)
    assert cli(*words)[0] == 0  # With more steps, too.
    assert curves("study") == curves(unbroken)


def test_a_failed_run_shows_and_the_others_go_on(cli):
    Path("flaky.py").write_text(
        "import os, gymnasium\n"
        "def make():\n"
        "    if not os.path.exists('tried'):\n"
        "        os.mkdir('tried')\n"
        "        raise RuntimeError('no licence')\n"
        "    return gymnasium.make('Pendulum-v1')\n"
    )
    words = ["compare", "--envs", "flaky.py:make", "--algos", "sac", "--steps", 5, "--jobs", 1]
    words += ["--eval-episodes", 1, "--out", "study"]
    status, output = cli(*words, "--seeds", 2)
    assert status == 1 and "1 of 2 runs failed" in output and "no licence" in output
    assert [(row["status"], row["return_mean"] != "") for row in summary("study")] == [
        ("failed", False),
        ("finished", True),
    ]
    assert cli("report", "study")[0] == 0 and "no licence" in Path("study/report.html").read_text()
    assert cli(*words, "--seeds", 3)[0] == 0
    assert [row["status"] for row in summary("study")] == ["finished"] * 3


def test_a_study_on_ray_survives_a_killed_worker(unbroken, tmp_path, monkeypatch):
    signpost = tmp_path / "signpost"
    monkeypatch.setenv("WATCHED", str(signpost))
    from ray.cluster_utils import Cluster

    # Even with the dashboard and usage statistics off, this server asks cloud metadata addresses.
    monkeypatch.setattr("ray._private.node.Node.start_api_server", lambda self, **options: None)
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "object_store_memory": 80 * 2**20}
    cluster = Cluster()
    try:
        cluster.add_node(include_dashboard=False, no_monitor=True, **node)
        cluster.add_node(**node)
        assert cluster.address.startswith("127.0.0.1:")
        study = start("compare", "study.toml", "--out", "study", "--ray", cluster.address)
        try:
            os.kill(held_process(signpost), signal.SIGKILL)
        finally:
            status, output = finish(study)
    finally:
        cluster.shutdown()
    assert status == 0, output
    assert curves("study") == curves(unbroken)


def test_the_board_averages_seeds_at_a_step_that_all_have_reached(capsys):
    def result(seed, returns):
        rows = [Evaluation(step, value, 0, 0, 0, 1, 0, 1) for step, value in returns.items()]
        return Result(Entry("E-v0", "sac", seed, max(returns), str(seed)), "finished", rows, "")

    results = {"0": result(0, {1_000: 3, 2_000: 90}), "1": result(1, {1_000: 5})}
    Board(StudyFolder(Path("study")), results, set()).close()
    assert capsys.readouterr().out.split()[-2:] == ["4", "1,000"]


def test_a_node_must_see_the_folder_its_locks_and_the_files(tmp_path):
    import mbsac

    token = tmp_path / "token"
    assert "does not see" in probe(token, [])
    token.write_text("0.0.1")
    assert "not 0.0.1" in probe(token, [])
    token.write_text(mbsac.__version__)
    assert "file locks" in probe(token, [])
    with locked(tmp_path):
        assert "does not see plant.py" in probe(token, ["plant.py"])
        assert probe(token, []) is None


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 1", "seed = 1", "Did you mean 'seeds'"),
        ("seeds = 1", 'seeds = "many"', "it takes a"),
        ("seeds = 1", "seeds = 9_000", "at most 10,000 runs"),
        ("seeds = 1", 'baseline = "sac"', "must be one of the variants"),
        ("seeds = 1", "seeds = [1, 1]", "must each differ"),
        ('algo = "td3"', "tau = 0.1", "goes in as settings.tau"),
        ('algo = "td3"', 'algo = "td3', "line 11"),
    ],
)
def test_a_faulty_study_file_is_refused(old, new, message):
    Path("study.toml").write_text(STUDY.replace(old, new))
    with pytest.raises(UsageError, match=message):
        plan_study(read_study_file(Path("study.toml")), {})


def test_a_variant_counts_over_the_study_and_options_over_both():
    variants = {"a": {"steps": 2, "settings": {"model": {"members": 2}}}, "b": {}}
    document = {"envs": ["E-v0"], "seeds": [5], "steps": 1, "variants": variants}
    document["settings"] = {"model.members": 3, "tau": 0.1}
    a, b = (job.run for job in plan_study(document, {"settings": {"tau": 0.2}}).jobs)
    assert (a.steps, a.settings) == (2, {"model.members": 2, "tau": 0.2})
    assert (b.steps, b.seed, b.settings) == (1, 5, {"model.members": 3, "tau": 0.2})
