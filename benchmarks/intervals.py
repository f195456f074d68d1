"""How often the report's 95% intervals hold the truth, on simulated scores.

python benchmarks/intervals.py
"""

import numpy as np
from scipy import stats

from mbsac.experiments import statistics

TASKS = 5
NOISE = {
    "normal": lambda rng, size: rng.normal(size=size),
    # A long tail of runs that go badly.
    "skewed": lambda rng, size: 1 - rng.exponential(size=size),
}


def coverage(noise, seeds, trials):
    """Of the mean on one task; of the interquartile mean, and of the probability of improvement,
    on five tasks that differ in level and spread.
    """
    rng, draw = np.random.default_rng(0), NOISE[noise]
    levels, spreads = np.linspace(0.6, 1, TASKS)[:, None], np.linspace(0.3, 0.1, TASKS)[:, None]

    def study(seeds, gain=0.0):
        return levels + gain + spreads * draw(rng, (TASKS, seeds))

    many = 200_000
    truths = [
        levels[0, 0],
        stats.trim_mean(study(many).ravel(), 0.25),
        np.mean(study(many, 0.15) > study(many)),
    ]
    held = np.zeros(3)
    for _ in range(trials):
        ours = study(seeds)
        estimates = [
            statistics.mean(ours[0]),
            statistics.interquartile_mean(ours),
            statistics.probability_of_improvement(study(seeds, 0.15), ours),
        ]
        held += [e.low <= truth <= e.high for e, truth in zip(estimates, truths, strict=True)]
    return held / trials


if __name__ == "__main__":
    print("noise,seeds,mean,interquartile_mean,probability_of_improvement")
    for noise in NOISE:
        for seeds in (3, 5, 10):
            print(
                noise, seeds, *(f"{share:.3f}" for share in coverage(noise, seeds, 1_000)), sep=","
            )
