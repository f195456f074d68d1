"""From what the user names to a Gymnasium environment."""

import importlib
import inspect
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from mbsac.config.run import check_reference, is_file_reference
from mbsac.errors import UsageError, import_extra, suggestion
from mbsac.runtime.imports import import_from_file

Environment = gym.Env | VectorEnv
EnvLike = str | Environment | Callable[..., Environment]

_OLD_GYM = (
    "It follows the old Gym's interface. Port it to Gymnasium, where reset(seed=, options=) "
    "returns (observation, info) and step returns five values, or wrap it with shimmy."
)


@dataclass(frozen=True)
class Source:
    """An id, `module:Id-v0`, `file.py:Name`, a factory or an instance, with its arguments."""

    env: EnvLike
    kwargs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def is_instance(self) -> bool:
        return isinstance(self.env, Environment)

    def make(self, **more: Any) -> Environment:
        env, kwargs = self.env, {**self.kwargs, **more}
        if isinstance(env, str) and is_file_reference(env := check_reference(env)):
            env = import_from_file(env)
        if isinstance(env, str):
            env = _make_registered(env, kwargs)
        elif callable(env) and not isinstance(env, Environment):
            env = _call(env, kwargs)
        elif kwargs:
            raise UsageError("An environment that is already built takes no arguments.")
        return _checked(env)


def _call(factory: Callable[..., Any], kwargs: Mapping[str, Any]) -> Any:
    try:
        inspect.signature(factory).bind(**kwargs)
    except TypeError as error:
        name = getattr(factory, "__name__", "the environment")
        raise UsageError(
            f"Cannot build {name}{inspect.signature(factory)}: {error}. "
            "Arguments go in env_kwargs, or after --env-kwargs as name=value."
        ) from error
    return factory(**kwargs)


def check_registered(name: str) -> str:
    """Import the module that an id names, and return the id without it."""
    module, _, identifier = name.rpartition(":")
    if identifier.startswith("dm_control/"):
        for needed in ("dm_control", "shimmy"):
            import_extra(needed, "dm-control", then="pip install --no-deps dm_control")
    try:
        if module:
            importlib.import_module(module)
    except ImportError as error:
        raise UsageError(f"Cannot make {name}: {error}.") from error
    if not any(identifier in (known, known.rpartition("-v")[0]) for known in gym.registry):
        raise UsageError(
            f"There is no environment {identifier!r}.{suggestion(identifier, gym.registry)} "
            "Give a Gymnasium id, module:Id-v0, or file.py:ClassName."
        )
    return identifier


def _make_registered(name: str, kwargs: Mapping[str, Any]) -> gym.Env:
    identifier = check_registered(name)
    try:
        if "mujoco" in str(getattr(gym.registry.get(identifier), "entry_point", "")):
            # Left alone, MuJoCo writes its warnings to a file in the working folder.
            importlib.import_module("mujoco").set_mju_user_warning(_log_mujoco_warning)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*is out of date")
            return gym.make(identifier, **{"disable_env_checker": True, **kwargs})
    except (gym.error.Error, ImportError) as error:
        raise UsageError(f"Cannot make {name}: {error}") from error
    except TypeError as error:
        if "argument" not in str(error):
            raise
        raise UsageError(f"Cannot make {name}: {str(error).split(' was raised')[0]}.") from error


def _log_mujoco_warning(message: str) -> None:
    level = logging.DEBUG if "deprecated" in message else logging.WARNING
    logging.getLogger("mbsac").log(level, "MuJoCo: %s", message)


def _checked(env: Any) -> Environment:
    name = type(env).__name__
    if not isinstance(env, Environment):
        hint = _OLD_GYM if hasattr(env, "step") else "Give an id, an instance or a factory."
        raise UsageError(f"{name} is not a gymnasium.Env. {hint}")
    try:
        inspect.signature(env.unwrapped.reset).bind(seed=0)
    except TypeError as error:
        raise UsageError(f"{name}.reset takes no seed. {_OLD_GYM}") from error
    for space in ("observation_space", "action_space"):
        if not hasattr(env, space):
            raise UsageError(f"{name} has no {space}. Set it in __init__.")
    return env


def unpack(result: Any, method: str, size: int) -> Any:
    """What `reset` or `step` returned, if it has Gymnasium's form."""
    if not (isinstance(result, tuple) and len(result) == size):
        raise UsageError(f"The environment's {method} did not return {size} values. {_OLD_GYM}")
    return result


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outside in, then the environment."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def is_shipped(env: Environment) -> bool:
    """Whether this is a simulator of Gymnasium or dm_control, whose steps cost nothing."""
    return isinstance(env, gym.Env) and all(
        type(layer).__module__.startswith(("gymnasium.", "shimmy.dm_control"))
        for layer in layers(env)
    )
