"""The training loop. It uses the same `act`, `observe` and `update` that a rig calls."""

import contextlib
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from mbsac.config.run import Run
from mbsac.envs.making import EnvLike, Source
from mbsac.envs.plant import Plant
from mbsac.runtime.signals import deferred_signals
from mbsac.training.collection import Collection, Controller
from mbsac.training.evaluation import Evaluator
from mbsac.training.progress import Display
from mbsac.training.recording import Recorder, recording

if TYPE_CHECKING:
    from mbsac.agent import Agent

Callback = Callable[[int, Mapping[str, float]], bool | None]

LOG_EVERY = 500
CATCH_UP_SECONDS = 1.0


@dataclass(frozen=True)
class Attendance:
    """What a call of `learn` is given, beyond what `config.json` records."""

    out: Path | None = None
    callback: Callback | None = None
    controller: Controller | None = None
    eval_env: EnvLike | None = None
    progress: bool = False


def train(agent: Agent, run: Run, attendance: Attendance) -> None:
    """Train until the agent has taken `run.steps` steps in all."""
    with deferred_signals() as signals, contextlib.ExitStack() as stack:
        loop = Loop(agent, run.steps, attendance, lambda: bool(signals))
        schedule, collection, eval_env = run.schedule, agent.collection, attendance.eval_env
        asked = attendance.out or schedule.eval_every or schedule.eval_episodes or eval_env
        if asked and schedule.eval_episodes != 0 and (collection or eval_env):
            if own := _evaluation_plant(collection, eval_env):
                stack.callback(own.close)
                agent.codec.check_fits(own.facts.observation_space, own.facts.action_space)
            loop.evaluator = Evaluator(agent, collection, own, schedule, loop.interrupted)
        if attendance.out:
            loop.recorder = stack.enter_context(recording(agent, attendance.out, run))
        if attendance.progress:
            display = loop.display = Display(agent.steps, run.steps)
            stack.callback(lambda: display.close(agent.steps))
        loop.run(collection)


def _evaluation_plant(collection: Collection | None, eval_env: EnvLike | None) -> Plant | None:
    """An environment for evaluation alone, or None if it must share the training one."""
    own = Plant(Source(eval_env)) if eval_env else None
    if not collection:
        return own
    own = own or collection.plant.twin()
    return None if own and own.shares_instance(collection.plant) else own


class Loop:
    def __init__(
        self, agent: Agent, target: int, attendance: Attendance, interrupted: Callable[[], bool]
    ) -> None:
        self._agent, self._target, self._attendance = agent, target, attendance
        self.interrupted = interrupted
        self.evaluator: Evaluator | None = None
        self.recorder: Recorder | None = None
        self.display: Display | None = None
        self._returns: dict[str, float] = {}
        self._clock = time.perf_counter()

    def run(self, collection: Collection | None) -> None:
        agent = self._agent
        try:
            self._catch_up()
            if collection and agent.steps < self._target and not self.interrupted():
                collection.resume(agent)
                while self._step(collection) and agent.steps < self._target:
                    pass
                collection.pause()
            if not self.interrupted():
                self._evaluate(due=True, last=True)
            if not self.interrupted():
                agent.journal.finished_at = agent.steps
        finally:
            agent.learner.wait()
            self._count_time()

    def _catch_up(self) -> None:
        """Learn from logged steps, or from a rig's, before the next live one."""
        agent = self._agent
        while agent.learner.rounds_due and not self.interrupted():
            updates_due = agent.update(seconds=CATCH_UP_SECONDS)
            self._attend(updates_due)

    def _step(self, collection: Collection) -> bool:
        """Take one step in each stream, and say whether to go on."""
        agent, before = self._agent, self._agent.steps
        warmup_left = 0 if agent.logged_steps else agent.config.warmup - before
        if self.display and 0 < warmup_left <= collection.streams.count:
            self.display.first_updates(before)
        for episode in collection.step(agent, self._attendance.controller):
            self._returns["episode_return"] = episode.total_reward
            if self.recorder:
                self.recorder.log(
                    {"episode_return": episode.total_reward, "episode_length": episode.length}
                )
        if self.recorder and agent.steps // LOG_EVERY > before // LOG_EVERY:
            self.recorder.log(agent.learner.metrics)
        if self.evaluator and agent.steps < self._target:
            every = self.evaluator.every
            self._evaluate(due=every > 0 and agent.steps // every > before // every, last=False)
        self._attend()
        return self._ask_callback(collection) and not self.interrupted()

    def _ask_callback(self, collection: Collection) -> bool:
        """It may use the training environment, such as to evaluate on it."""
        agent, callback = self._agent, self._attendance.callback
        if not callback:
            return True
        collection.pause()
        answer = callback(agent.steps, agent.learner.metrics | self._returns)
        collection.resume(agent, trust_the_owner=True)
        return answer is None or bool(answer)

    def _evaluate(self, due: bool, last: bool) -> None:
        if not self.evaluator or not (due or self._agent.journal.pending):
            return
        if due:
            self._agent.learner.wait()
        self._count_time()
        if due:
            self.evaluator.request()
        for row in self.evaluator.catch_up(last):
            self._returns["return_mean"] = row.return_mean
            if self.recorder:
                self.recorder.evaluated(row, self.evaluator.latest)
            if self.display:
                self.display.evaluated(row)
        self._clock = time.perf_counter()

    def _attend(self, updates_due: int = 0) -> None:
        if self.recorder:
            self._count_time()
            self.recorder.save_if_due()
        if self.display:
            episode_return = self._returns.get("episode_return", math.nan)
            self.display.tick(self._agent.steps, episode_return, updates_due)

    def _count_time(self) -> None:
        now = time.perf_counter()
        self._agent.journal.train_seconds += now - self._clock
        self._clock = now
