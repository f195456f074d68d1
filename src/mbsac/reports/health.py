"""The part of a run's report that probes its critic and its world model."""

import numpy as np

from mbsac.agent import load
from mbsac.envs.spaces import component_names
from mbsac.experiments.diagnostics import HORIZON, Forecasts, Probe
from mbsac.reports import drawing
from mbsac.reports.page import Page, number
from mbsac.storage.datasets import read_log
from mbsac.storage.run_folder import RunFolder

LEADS = (1, 3, 5)
PANELS_A_FIGURE = 24
MAX_CHANNELS = 480


def add_health(page: Page, folder: RunFolder) -> None:
    agent = load(folder.path, replay=False)
    probe = Probe(agent, read_log(folder.episodes, {}, agent.codec))
    _critic(page, probe)
    if agent.learner.work.counts.get("model"):
        forecasts = probe.spread_forecasts()
        _errors(page, probe, forecasts)
        _terminations(page, probe, forecasts)
        _trajectories(page, probe, component_names(agent.observation_space, "observation"))


def _critic(page: Page, probe: Probe) -> None:
    page.heading("The critic against the return obtained")
    estimate, real = probe.critic()
    page.text(
        f"Each point is an evaluation step. The critic expects {number(estimate.mean())} "
        f"on average, and the discounted return was {number(real.mean())}. Far above the line, the "
        "policy exploits errors of the critic or the model; below it, the critic lags or counts "
        "the cost of exploring. An episode that was cut off is continued at its last tenth's mean "
        "reward, and only its first half is shown."
    )
    figure, (panel,) = drawing.panels([""], height=3.4)
    panel.plot(real, estimate, ".", color=drawing.colour(0), ms=2.5, alpha=0.4)
    span = [min(real.min(), estimate.min()), max(real.max(), estimate.max())]
    panel.plot(span, span, color=drawing.GREY, lw=1)
    panel.set(xlabel="discounted return obtained", ylabel="critic's estimate")
    page.figure("critic", figure, "The critic's estimate against the return obtained")


def _errors(page: Page, probe: Probe, forecasts: Forecasts) -> None:
    page.heading("The world model's error")
    model, no_change = probe.errors_by_horizon(forecasts)
    page.text(
        "On the last evaluation's steps, which the model never trained on, fed its own predictions "
        f"and the real actions. After one step its error is {model[0]:.2g}, against "
        f"{no_change[0]:.2g} for predicting no change. Imagined rollouts help only as far as the "
        "model stays well below that prediction."
    )
    figure, (panel,) = drawing.panels([""])
    for index, errors in enumerate((model, no_change)):
        panel.plot(range(1, len(errors) + 1), errors, "o-", color=drawing.colour(index), ms=3)
    panel.set(xlabel="steps ahead", ylabel="RMS error, in deviations of each channel")
    panel.set(xticks=[1, *range(5, len(model) + 1, 5)], ylim=(0, None))
    drawing.legend(figure, ["world model", "no change"])
    page.figure("model-error", figure, "The model's error by horizon")


def _terminations(page: Page, probe: Probe, forecasts: Forecasts) -> None:
    page.heading("Terminations")
    page.text(
        "An ending is foreseen if the model, started that many steps before it, holds an ending "
        "by then more likely than not. A false alarm is the same belief where none came."
    )

    def share(flags: np.ndarray, if_none: str) -> str:
        return f"{flags.sum()} of {len(flags)}" if len(flags) else if_none

    rows = [
        (
            lead,
            share(probe.foreseen(lead), "none occurred"),
            share(probe.false_alarms(forecasts, lead), "-"),
        )
        for lead in LEADS
    ]
    page.table(["steps ahead", "terminations foreseen", "false alarms"], rows)


def _trajectories(page: Page, probe: Probe, names: list[str]) -> None:
    page.heading("Predicted and real trajectories")
    log = probe.log
    predicted, rows, valid = probe.forecasts(np.array([max(probe.last[0] - HORIZON, 0) // 4]))
    start, steps = rows[0, 0], valid[0].sum()
    real = np.column_stack([log.next_observations, log.rewards])[rows[0, :steps]]
    mean = np.column_stack([predicted.observations[0], predicted.rewards[0]])[:steps]
    spread = np.column_stack([predicted.observation_spread[0], predicted.reward_spread[0]])[:steps]
    varying = np.flatnonzero((np.ptp(log.next_observations, axis=0) > 0) & ~np.isnan(mean[0, :-1]))
    shown, names = [len(names), *varying[:MAX_CHANNELS]], [*names, "reward"]
    page.text(
        f"From step {start} of an evaluation episode, in the plant's units. The band is two "
        f"deviations of the prediction. {len(shown) - 1} of {len(names) - 1} channels are shown; "
        f"{len(names) - 1 - len(varying)} are constant or not modelled."
    )
    ahead = np.arange(1, steps + 1)
    for first in range(0, len(shown), PANELS_A_FIGURE):
        channels = shown[first : first + PANELS_A_FIGURE]
        figure, panels = drawing.panels([names[channel] for channel in channels], 4, 1.6)
        for panel, channel in zip(panels, channels, strict=True):
            centre, width = mean[:, channel], 2 * spread[:, channel]
            panel.fill_between(
                ahead, centre - width, centre + width, color=drawing.colour(0), alpha=0.15, lw=0
            )
            for index, values in enumerate((centre, real[:, channel])):
                panel.plot(ahead, values, ".-", color=drawing.colour(index), lw=1.1, ms=2)
        figure.supxlabel("steps ahead", fontsize="medium")
        drawing.legend(figure, ["predicted", "real"])
        name = f"trajectories-{first // PANELS_A_FIGURE + 1}"
        page.figure(name, figure, "Predicted and real values of each channel")
