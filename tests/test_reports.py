"""What the two reports say."""

import re
from pathlib import Path

import numpy as np
import report_scaling
from pytest import approx

from environments import Cliff, Counter
from mbsac.experiments.diagnostics import Probe
from mbsac.storage.datasets import read_log
from support import small


def test_a_comparisons_page_is_self_contained_and_holds_its_figures(cli):
    """Each made-up seed's return is `step / 1000 * slope + seed`, to step 20,000."""
    report_scaling.make_up_study(Path("study"), ["E-v0"], {"sac": 1, "$fast$": 4}, seeds=3)
    assert cli("report", "study")[0] == 0
    page = Path("study/report.html").read_text()
    rows = [re.findall("<td>(.*?)</td>", row) for row in page.split("<tr>")]
    assert ["E-v0", "sac", "20,000", "3", "21", "18.31 to 23.69", "20"] in rows
    assert ["E-v0", "$fast$", "0: 80; 1: 81; 2: 82"] in rows
    assert ["E-v0", "21", "$fast$", "5,000", "25%", "3 of 3"] in rows
    assert any(row[:1] == ["$fast$"] and row[1].startswith("1.00 (") for row in rows)
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert len(list(Path("study/figures").glob("*.png"))) == page.count("<img") == 3
    assert "variant with results" in cli("report", "study", "--baseline", "td3")[1]


def probe_of(agent):
    return Probe(agent, read_log("run/episodes.npz", {}, agent.codec))


def test_a_runs_page_shows_the_models_health(cli):
    class Steep(Cliff):
        def push(self, action):
            return 0.1 * action[0]

    probe = probe_of(small("msac", Steep).learn(700, out="run", eval_episodes=10))
    forecasts = probe.spread_forecasts()
    model, no_change = probe.errors_by_horizon(forecasts)
    assert (model[:5] < 0.3 * no_change[:5]).all() and no_change[4] > 4 * no_change[0]
    assert len(probe.foreseen(1)) == 10 and probe.foreseen(1).mean() > 0.7
    assert probe.false_alarms(forecasts, 1).mean() < 0.15

    assert cli("report", "run")[0] == 0
    figures = {path.stem for path in Path("run/figures").iterdir()}
    assert figures == {"return", "metrics", "critic", "model-error", "trajectories-1"}
    assert f"<td>{probe.foreseen(1).sum()} of 10</td>" in Path("run/report.html").read_text()


def test_the_return_obtained_stops_at_a_termination_and_looks_past_a_time_limit(cli):
    agent = small("ppo", lambda: Counter(3, terminates=True)).learn(9, out="run", eval_episodes=1)
    assert probe_of(agent).critic()[1] == approx([2.71, 1.9, 1])
    assert cli("report", "run")[0] == 0 and "world model" not in Path("run/report.html").read_text()
    cut = Probe(agent, probe_of(agent).log._replace(terminated=np.zeros(3, bool)))
    assert cut.critic()[1] == approx([10, 10])
