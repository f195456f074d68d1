"""Where an environment runs: in this process, or in one of its own."""

import contextlib
import multiprocessing
import multiprocessing.util
import signal
import traceback
from abc import ABC, abstractmethod
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym

from mbsac.envs.making import Environment, Source, is_shipped, unpack
from mbsac.errors import MbsacError, UsageError


class Facts(NamedTuple):
    """What the loop needs to know of an environment."""

    observation_space: gym.Space
    action_space: gym.Space
    identifier: str | None
    time_limit: int | None
    shipped: bool
    replayable: bool


def facts_of(env: Environment) -> Facts:
    single = isinstance(env, gym.Env)
    return Facts(
        getattr(env, "observation_space" if single else "single_observation_space"),
        getattr(env, "action_space" if single else "single_action_space"),
        env.spec.id if env.spec else None,
        env.spec.max_episode_steps if env.spec else None,
        is_shipped(env),
        single and (is_shipped(env) or bool(env.metadata.get("replayable"))),
    )


class Host(ABC):
    """`send` starts a call, and `receive` returns its result or raises its error."""

    @abstractmethod
    def send(self, method: str, argument: Any = None) -> None: ...

    @abstractmethod
    def receive(self) -> Any: ...

    @abstractmethod
    def close(self) -> None: ...

    def call(self, method: str, argument: Any = None) -> Any:
        self.send(method, argument)
        return self.receive()


class LocalHost(Host):
    def __init__(self, env: gym.Env) -> None:
        self.env = env

    def send(self, method: str, argument: Any = None) -> None:
        self._request = method, argument

    def receive(self) -> Any:
        method, argument = self._request
        if method == "step":
            return unpack(self.env.step(argument), "step", 5)[:4]
        if method == "reset":
            return unpack(self.env.reset(seed=argument), "reset", 2)[0]
        return facts_of(self.env)

    def close(self) -> None:
        self.env.close()


class ProcessHost(Host):
    """Unlike Gymnasium's workers, it outlives Ctrl-C, and its failure costs no other's step."""

    def __init__(self, source: Source) -> None:
        # Forking after JAX has started can deadlock.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, cloudpickle.dumps(source)))
        self._process.start()
        theirs.close()
        # This runs before multiprocessing waits for its children at exit.
        self._stop = multiprocessing.util.Finalize(
            self, _stop, (self._pipe, self._process), None, 0
        )
        self._unanswered = 0

    def send(self, method: str, argument: Any = None) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` reports it.
            self._pipe.send((method, argument))
        self._unanswered += 1

    def receive(self) -> Any:
        try:
            while self._unanswered:  # More than one only after an interruption.
                result = self._pipe.recv()
                self._unanswered -= 1
        except (EOFError, ConnectionError) as error:
            raise MbsacError(
                "An environment's process ended. A script that uses num_envs must keep its work "
                'under `if __name__ == "__main__":`.'
            ) from error
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        self._stop()


def _stop(pipe: Connection, process: BaseProcess) -> None:
    pipe.close()
    process.join(5)
    process.kill()


def _serve(pipe: Connection, source: bytes) -> None:
    """Answer until the other end closes. Signals are the parent's to handle: it saves first."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    host = None
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = pipe.recv()
            try:
                host = host or _single(cloudpickle.loads(source))
                result = host.call(*request)
            except UsageError as error:
                result = error
            except Exception:
                result = RuntimeError(f"The environment failed:\n{traceback.format_exc()}")
            pipe.send(result)
    if host:
        host.close()


def _single(source: Source) -> LocalHost:
    env = source.make()
    if not isinstance(env, gym.Env):
        raise UsageError("This is already a vector environment, so leave num_envs at 1.")
    return LocalHost(env)
