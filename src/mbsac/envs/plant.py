"""The environment that an agent trains on, with all its copies."""

import itertools
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv

from mbsac.envs.hosts import Facts, Host, LocalHost, ProcessHost, facts_of
from mbsac.envs.making import Source, layers
from mbsac.envs.streams import SeparateStreams, Streams, VectorStreams
from mbsac.errors import UsageError


class Plant:
    """It closes the environments that it made, and leaves an instance to its owner."""

    def __init__(self, source: Source, copies: int = 1) -> None:
        self.source, self.copies = source, copies
        self._hosts: list[Host] = []
        self.env = source.make() if copies == 1 else None
        if self.env is not None:
            self._hosts += [LocalHost(self.env)] if isinstance(self.env, gym.Env) else []
            self.facts: Facts = facts_of(self.env)
        elif source.is_instance:
            raise UsageError("For num_envs above 1, give an id or a factory, not an instance.")
        else:
            self._hosts += [ProcessHost(source) for _ in range(copies)]
            self.facts = self._hosts[0].call("facts")

    @property
    def name(self) -> str | None:
        """What makes this environment again from the command line, with its version."""
        given = self.source.env
        if not isinstance(given, str):
            return self.facts.identifier if self.facts.shipped and _is_stock(self.env) else None
        module, _, identifier = given.rpartition(":")
        if module.endswith(".py") or not self.facts.identifier:
            return given
        return given.removesuffix(identifier) + self.facts.identifier

    @property
    def is_separable(self) -> bool:
        """Whether each copy can be reset and stepped alone."""
        return bool(self._hosts)

    def streams(self, seed: int, purpose: int) -> Streams:
        if isinstance(self.env, VectorEnv):
            return VectorStreams(self.env, seed, purpose)
        return SeparateStreams(self._hosts, seed, purpose)

    def twin(self) -> Plant | None:
        """A second instance, only of simulators that are known to allow one."""
        return Plant(self.source) if self.facts.shipped and not self.source.is_instance else None

    def shares_instance(self, other: Plant) -> bool:
        return self.env is not None and self.env.unwrapped is getattr(other.env, "unwrapped", None)

    def fingerprint(self) -> Any:
        """Changes when the owner of an instance resets or steps it, as far as that shows."""
        envs = getattr(self.env.unwrapped, "envs", [self.env]) if self.env is not None else []
        return [
            (
                vars(layer).get("_elapsed_steps"),
                (generator := vars(layer).get("_np_random")) and str(generator.bit_generator.state),
            )
            for layer in itertools.chain.from_iterable(map(layers, envs))
        ]

    def close(self) -> None:
        if self.env is None:
            for host in self._hosts:
                host.close()
        elif not self.source.is_instance:
            self.env.close()


def _is_stock(env: Any) -> bool:
    """Whether its id alone would make it."""
    if not (env and env.spec and (stock := gym.registry.get(env.spec.id))):
        return False
    parts = ("kwargs", "max_episode_steps", "additional_wrappers")
    return all(repr(getattr(env.spec, part)) == repr(getattr(stock, part)) for part in parts)
