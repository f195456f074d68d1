"""The figures of the docs."""

from measured import ANCHORS, complete, curves, means, published, scores

from mbsac.reports import drawing

PEERS = ("DHMBPO", "MBPO", "SAC")


def record():
    """MSAC on the five tasks and their score, beside published means up to the same step."""
    by_seed = complete(curves("record")["msac"])
    ours = means(by_seed)
    last = max(scores(ours))
    figure, panels = drawing.panels(["Score: 1 is TD3 after 1M steps", *ANCHORS], height=2.3)
    for index, by_task in enumerate([ours, *map(published, PEERS)]):
        look = {"lw": 1.2, "marker": "o", "ms": 3} if index else {"lw": 2.2, "zorder": 3}
        for panel, curve in zip(panels, [scores(by_task), *map(by_task.get, ANCHORS)], strict=True):
            steps = [step for step in sorted(curve) if step <= last]
            panel.plot(steps, [curve[step] for step in steps], color=drawing.colour(index), **look)
    for panel, task in zip(panels[1:], ANCHORS, strict=True):
        by_step = by_seed[task]
        for seed in by_step[min(by_step)]:
            curve = {step: seeds[seed] for step, seeds in by_step.items() if seed in seeds}
            panel.plot([*curve], [*curve.values()], color=drawing.colour(0), lw=0.6, alpha=0.5)
    for panel in panels:
        panel.set_xlim(left=0)
        drawing.label_steps(panel)
    drawing.legend(figure, ["MSAC", *(f"{name}, published" for name in PEERS)])
    return figure


FIGURES = {"record": record}
