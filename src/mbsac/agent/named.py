"""An agent class for each built-in algorithm, and loading the right one."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, final

from mbsac.agent.agent import Agent, PathLike
from mbsac.algorithms import AlgorithmType, find_algorithm
from mbsac.envs.making import EnvLike
from mbsac.errors import CheckpointError, UsageError
from mbsac.storage.checkpoint import find_checkpoint


@final
class MSAC(Agent):
    """Model-Based Soft Actor-Critic. `Agent` has the arguments."""

    default_algorithm = "msac"


@final
class SAC(Agent):
    """Soft Actor-Critic. `Agent` has the arguments."""

    default_algorithm = "sac"


@final
class TD3(Agent):
    """Twin Delayed DDPG. `Agent` has the arguments."""

    default_algorithm = "td3"


@final
class DDPG(Agent):
    """Deep Deterministic Policy Gradient. `Agent` has the arguments."""

    default_algorithm = "ddpg"


@final
class PPO(Agent):
    """Proximal Policy Optimization. `Agent` has the arguments."""

    default_algorithm = "ppo"


_NAMED = {kind.default_algorithm: kind for kind in (MSAC, SAC, TD3, DDPG, PPO)}


def load(
    path: PathLike,
    env: EnvLike | None = None,
    *,
    replay: bool = True,
    algorithm: str | AlgorithmType | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    num_envs: int = 1,
    replayable: bool | None = None,
) -> Agent:
    """Load a checkpoint or a run folder. Nothing that its files name is run or imported.

    Args:
        env: Needed only for `learn`. It and its arguments are as for `Agent`.
        replay: If false, the replay is not read, and the agent can only act.
        algorithm: Needed only for an algorithm of your own.
    """
    checkpoint = find_checkpoint(Path(path))
    name = checkpoint.document["algorithm"]
    if not algorithm and name not in _NAMED:
        raise UsageError(
            f"{path} was trained with {name}, and loading runs no code that a file names. "
            "Pass that class as algorithm=."
        )
    kind = find_algorithm(algorithm or name)
    try:
        return _NAMED.get(name, Agent).from_checkpoint(
            checkpoint, kind, replay, env, env_kwargs, num_envs, replayable
        )
    except CheckpointError:
        if find_checkpoint(Path(path)).id == checkpoint.id:
            raise
    # A run in progress has saved meanwhile, and removed a file of the save that was being read.
    attachment: Any = {"env_kwargs": env_kwargs, "num_envs": num_envs, "replayable": replayable}
    return load(path, env, replay=replay, algorithm=algorithm, **attachment)
