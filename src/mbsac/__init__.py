"""Model-Based Soft Actor-Critic, with SAC, TD3, DDPG and PPO beside it."""

import importlib
from typing import TYPE_CHECKING, Any

from mbsac.errors import CheckpointError, MbsacError, NonFiniteError, UsageError

if TYPE_CHECKING:
    from mbsac.agent import DDPG, MSAC, PPO, SAC, TD3, Agent, evaluate, export, load
    from mbsac.runtime.machine import configure

__all__ = [
    "DDPG",
    "MSAC",
    "PPO",
    "SAC",
    "TD3",
    "Agent",
    "CheckpointError",
    "MbsacError",
    "NonFiniteError",
    "UsageError",
    "configure",
    "evaluate",
    "export",
    "load",
]


def __getattr__(name: str) -> Any:
    """Import JAX on first use, so that the command line answers `--help` without it."""
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("mbsac")
    if name not in __all__:
        raise AttributeError(f"module 'mbsac' has no attribute {name!r}")
    module = "mbsac.runtime.machine" if name == "configure" else "mbsac.agent"
    return getattr(importlib.import_module(module), name)


def __dir__() -> list[str]:
    return __all__
