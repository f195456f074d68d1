"""How the tables write their numbers."""

import numpy as np

from mbsac.experiments import statistics


def thousands(step):
    return f"{step // 1000:,}k"


def whole(*values):
    return "; ".join(f"{value:,.0f}" for value in values)


def with_interval(values, sign="", digits=2):
    """Their mean, and its 95% interval if they are enough for one."""
    mean, _, high = statistics.mean(values)
    interval = "" if np.isnan(high) else f" ± {high - mean:,.{digits}f}"
    return f"{mean:{sign},.{digits}f}{interval}"
