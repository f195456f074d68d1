"""The algorithms, and finding one by its name."""

from typing import Any

from mbsac.algorithms.base import Algorithm, Phase
from mbsac.algorithms.msac import ModelBasedSoftActorCritic
from mbsac.algorithms.ppo import ProximalPolicyOptimization
from mbsac.algorithms.sac import SoftActorCritic
from mbsac.algorithms.td3 import DeepDeterministic, TwinDelayed
from mbsac.config.run import check_algorithm_name
from mbsac.errors import UsageError
from mbsac.runtime.imports import import_from_file

__all__ = ["BUILT_IN", "Algorithm", "AlgorithmType", "Phase", "find_algorithm"]

AlgorithmType = type[Algorithm[Any, Any]]

BUILT_IN: dict[str, AlgorithmType] = {
    "msac": ModelBasedSoftActorCritic,
    "sac": SoftActorCritic,
    "td3": TwinDelayed,
    "ddpg": DeepDeterministic,
    "ppo": ProximalPolicyOptimization,
}


def find_algorithm(name: str) -> AlgorithmType:
    """A built-in algorithm, or `file.py:Name`, which runs that file."""
    name = check_algorithm_name(name)
    found = BUILT_IN.get(name) or import_from_file(name)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UsageError(f"{name} is not a subclass of mbsac.algorithms.Algorithm.")
    if missing := sorted(found.__abstractmethods__):
        raise UsageError(f"{name} lacks these methods: {', '.join(missing)}.")
    return found
