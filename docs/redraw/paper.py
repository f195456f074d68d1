"""The tables that set our runs beside those of Chien and Yang (2021)."""

import numpy as np
from cells import thousands, whole, with_interval
from measured import curves, means, same_seeds

from mbsac.experiments import statistics

TABLE_I = {
    "ppo": {"Hopper": 2494, "HalfCheetah": 2948, "Ant": 2166},
    "ddpg": {"Hopper": 2040, "HalfCheetah": 8902, "Ant": 2303},
    "sac": {"Hopper": 3137, "HalfCheetah": 9003, "Ant": 6198},
    "msac": {"Hopper": 3447, "HalfCheetah": 9011, "Ant": 6443},
}


def table_i():
    """Our returns at the last step that each seed reached, beside the paper's."""
    ours = curves("paper")
    yield ["algorithm", "task", "the paper's", "our mean", "at step", "each seed"]
    for algo, by_task in TABLE_I.items():
        for task, theirs in by_task.items():
            cells = ["not run", "", ""]
            if by_step := ours[algo].get(task):
                step = max(same_seeds(by_step, min(by_step)))
                finals = np.array([*by_step[step].values()])
                cells = [with_interval(finals, digits=0), thousands(step), whole(*finals)]
            yield [algo.upper(), task, whole(theirs), *cells]


def default_beside_paper():
    """The step at which the mean of the default's longest runs first has the paper's return."""
    ours = curves("record")["msac"]
    yield ["task", "the paper's MSAC", "reached at", "our last mean", "at step"]
    for task, theirs in TABLE_I["msac"].items():
        last = max(ours[task])
        by_step = same_seeds(ours[task], last)
        curve = means({task: by_step})[task]
        step = statistics.first_step_at(np.array([*curve]), np.array([*curve.values()]), theirs)
        mean = with_interval(np.array([*by_step[last].values()]), digits=0)
        yield [
            task,
            whole(theirs),
            thousands(step) if step else "not reached",
            mean,
            thousands(last),
        ]
