"""The algorithms, and finding one by its name."""

import sys
from typing import Any

from mbsac.algorithms.base import Algorithm, Phase
from mbsac.algorithms.msac import ModelBasedSoftActorCritic
from mbsac.algorithms.ppo import ProximalPolicyOptimization
from mbsac.algorithms.sac import SoftActorCritic
from mbsac.algorithms.td3 import DeepDeterministic, TwinDelayed
from mbsac.config.run import check_algorithm_name
from mbsac.errors import UsageError
from mbsac.runtime.imports import import_from_file

__all__ = ["BUILT_IN", "Algorithm", "AlgorithmType", "Phase", "find_algorithm", "name_of"]

AlgorithmType = type[Algorithm[Any, Any]]

BUILT_IN: dict[str, AlgorithmType] = {
    "msac": ModelBasedSoftActorCritic,
    "sac": SoftActorCritic,
    "td3": TwinDelayed,
    "ddpg": DeepDeterministic,
    "ppo": ProximalPolicyOptimization,
}


def name_of(algorithm: str | AlgorithmType) -> str:
    """The name by which the command line finds an algorithm."""
    if isinstance(algorithm, str):
        return check_algorithm_name(algorithm)
    built_in = [name for name, kind in BUILT_IN.items() if kind is algorithm]
    file = getattr(sys.modules.get(algorithm.__module__), "__file__", algorithm.__module__)
    return built_in[0] if built_in else f"{file}:{algorithm.__name__}"


def find_algorithm(algorithm: str | AlgorithmType) -> AlgorithmType:
    """A class, a built-in algorithm's name, or `file.py:Name`, which runs that file."""
    name, found = name_of(algorithm), algorithm
    if isinstance(algorithm, str):
        found = BUILT_IN.get(name) or import_from_file(name)
    if not (isinstance(found, type) and issubclass(found, Algorithm)):
        raise UsageError(f"{name} is not a subclass of mbsac.algorithms.Algorithm.")
    if missing := sorted(found.__abstractmethods__):
        raise UsageError(f"{name} lacks these methods: {', '.join(missing)}.")
    return found
