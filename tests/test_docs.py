"""The docs are current, and the studies that they name can be run."""

import collect
import pytest
import settings_page
import tables
from measured import ANCHORS, changes, complete, published, same_seeds, scores, seed_scores

from mbsac.config.algorithms import CONFIGS
from mbsac.config.study import plan_study, read_study_file
from support import PAGES, ROOT


def test_the_settings_and_the_tables_are_current():
    """If not, run: python docs/redraw"""
    assert (ROOT / "docs" / "settings.md").read_text() == settings_page.page()
    assert [page.name for page in PAGES if page.read_text() != tables.filled(page)] == []
    assert "| Walker2d-v5 | 1 | sac |" in tables.filled(ROOT / "docs" / "performance.md")


def test_the_score_gives_the_published_record():
    assert scores(published("DHMBPO"))[50_000] == pytest.approx(1.21, abs=0.005)


def test_a_seed_is_scored_only_at_steps_that_it_reached_on_every_task():
    by_task = {
        task: {1: {7: high, 8: low}, 2: {7: high, 8: low}, 3: {7: high}}
        for task, (low, high) in ANCHORS.items()
    }
    by_task["Ant"] |= {2: {7: ANCHORS["Ant"][0]}, 3: {}}
    kept = complete(by_task)
    assert {step: seed_scores(kept, step) for step in kept["Ant"]} == {1: {7: 1, 8: 0}, 2: {7: 0.8}}


def test_a_mean_curve_has_the_same_seeds_at_every_step():
    by_step = {1: {7: 0, 8: 1}, 2: {7: 2}}
    assert same_seeds(by_step, 1) == {1: {7: 0, 8: 1}}
    assert same_seeds(by_step, 2) == {1: {7: 0}, 2: {7: 2}}


def test_a_variant_is_set_against_the_mean_of_all_the_defaults_seeds_at_its_own_steps():
    low, high = ANCHORS["Ant"]
    default = {"Ant": {1: {7: low, 9: high}, 2: {7: high, 9: high}, 3: {7: low}}}
    variant = {"Ant": {1: {7: high, 8: low}, 2: {7: high, 8: low}}}
    assert changes(variant, default) == pytest.approx([0.25, -0.75])


def test_a_collected_run_replaces_its_older_curve_and_no_other(tmp_path):
    path = tmp_path / "curves.csv"
    collect.merge(path, {("E", "a, b", 9): [(5, 1, 1), (10, 2, 2)], ("E", "a, b", 10): [(5, 3, 1)]})
    collect.merge(path, {("E", "a, b", 9): [(5, 4.04, 1.2)]})
    assert path.read_text().splitlines()[1:] == ['E,"a, b",9,5,4.0,1', 'E,"a, b",10,5,3,1']


def test_the_studies_resolve_and_the_papers_agree_on_the_runs_that_they_share():
    shared = {}
    for path in ROOT.glob("studies/*.toml"):
        for job in plan_study(read_study_file(path), {"seeds": 1}).jobs:
            config = CONFIGS[job.run.algo].resolve(job.run.preset, job.run.settings)
            if path.name.startswith("paper"):
                assert shared.setdefault(job.variant, config) == config
    assert shared["no overshooting"].rollout == shared["msac"].overshoot == 3
