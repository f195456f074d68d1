"""The one place where episodes start and end. A stream is one environment's run of episodes."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv, utils

from mbsac.envs.hosts import Host
from mbsac.envs.spaces import batched

TRAINING, EVALUATION = 0, 1


class Step(NamedTuple):
    stream: int
    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: bool
    truncated: bool


class Streams(ABC):
    """Alternate `observations` and `step`. Each episode's seed follows from its number."""

    def __init__(self, count: int, seed: int, purpose: int) -> None:
        self.count, self._entropy = count, (seed, purpose)
        self.episodes = [0] * count
        """How many each stream has started."""
        self._current: list[Any] = [None] * count

    @abstractmethod
    def observations(self) -> list[Any]:
        """Each stream's observation, after starting an episode where none is open."""

    @abstractmethod
    def step(self, actions: Sequence[Any]) -> Iterator[Step]:
        """Apply an action to each stream. If one fails, the others' steps still come first."""

    @abstractmethod
    def borrow(self, seed: int) -> Streams | None:
        """Streams for evaluation, on environments that are between episodes, if there are any."""

    def abandon(self, stream: int | None = None) -> None:
        """Give up the open episode of one stream, or of all."""
        for index in range(self.count) if stream is None else (stream,):
            self._current[index] = None

    def _next_seed(self, stream: int) -> int:
        sequence = np.random.SeedSequence([*self._entropy, stream, self.episodes[stream]])
        return int(sequence.generate_state(1)[0] >> 1)


class SeparateStreams(Streams):
    """One host for each stream. An episode starts only when its first observation is needed."""

    def __init__(self, hosts: Sequence[Host], seed: int, purpose: int) -> None:
        super().__init__(len(hosts), seed, purpose)
        self.hosts = hosts

    def observations(self) -> list[Any]:
        closed = [stream for stream, current in enumerate(self._current) if current is None]
        for stream in closed:
            self.hosts[stream].send("reset", self._next_seed(stream))
        for stream in closed:
            self._current[stream] = _own(self.hosts[stream].receive())
            self.episodes[stream] += 1
        return list(self._current)

    def step(self, actions: Sequence[Any]) -> Iterator[Step]:
        """A stream whose action is None stands still."""
        moving = [stream for stream, action in enumerate(actions) if action is not None]
        for stream in moving:
            self.hosts[stream].send("step", _own(actions[stream]))
        failure = None
        for stream in moving:
            observation, self._current[stream] = self._current[stream], None
            try:
                following, reward, terminated, truncated = self.hosts[stream].receive()
            except Exception as error:
                failure = failure or error
                continue
            following, ends = _own(following), (bool(terminated), bool(truncated))
            self._current[stream] = None if any(ends) else following
            yield Step(stream, observation, actions[stream], reward, following, *ends)
        if failure:
            raise failure

    def borrow(self, seed: int) -> Streams | None:
        idle = [host for host, now in zip(self.hosts, self._current, strict=True) if now is None]
        return SeparateStreams(idle[:1], seed, EVALUATION) if idle else None


class VectorStreams(Streams):
    """A user's vector environment, under any of Gymnasium's three ways to reset."""

    def __init__(self, env: VectorEnv, seed: int, purpose: int) -> None:
        super().__init__(env.num_envs, seed, purpose)
        self.env = env
        # Vector environments share their metadata with their class, so it can be another's.
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(env.unwrapped, "autoreset_mode", declared))
        self._ended = np.zeros(self.count, bool)

    def observations(self) -> list[Any]:
        if any(current is None for current in self._current):
            seeds = [self._next_seed(stream) for stream in range(self.count)]
            takes_list = isinstance(self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv)
            seed: Any = seeds if takes_list else seeds[0]
            self._current = self._split(self.env.reset(seed=seed)[0])
            self.episodes = [episodes + 1 for episodes in self.episodes]
            self._ended[:] = False
        elif self._mode == AutoresetMode.DISABLED and self._ended.any():
            self._current = self._split(
                self.env.reset(options={"reset_mask": self._ended.copy()})[0]
            )
            self._ended[:] = False
        return list(self._current)

    def step(self, actions: Sequence[Any]) -> Iterator[Step]:
        before, batch = self._current, batched(self.env.single_action_space, actions)
        self._current = [None] * self.count
        observations, rewards, terminated, truncated, info = self.env.step(batch)
        self._current = self._split(observations)
        # Under NEXT_STEP, the call after an episode's end is a reset and no transition.
        resetting = self._ended & (self._mode == AutoresetMode.NEXT_STEP)
        self._ended = np.logical_or(terminated, truncated)
        following = list(self._current)
        for stream in map(int, np.flatnonzero(~resetting)):
            if self._ended[stream] and self._mode == AutoresetMode.SAME_STEP:
                following[stream] = _own(info["final_obs"][stream])
            ends = bool(terminated[stream]), bool(truncated[stream])
            yield Step(
                stream, before[stream], actions[stream], rewards[stream], following[stream], *ends
            )

    def borrow(self, seed: int) -> Streams | None:
        unused = all(current is None for current in self._current)
        return VectorStreams(self.env, seed, EVALUATION) if unused else None

    def _split(self, observations: Any) -> list[Any]:
        return list(utils.iterate(self.env.observation_space, _own(observations)))


def _own(value: Any) -> Any:
    """Environments change their arrays in place, and write into the action."""
    return value.copy() if isinstance(value, np.ndarray) else copy.deepcopy(value)
