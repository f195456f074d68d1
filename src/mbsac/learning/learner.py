"""Which updates are due, and running them while the host goes on collecting."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from time import perf_counter
from typing import Any, NamedTuple

import jax
import numpy as np

from mbsac.algorithms import Algorithm
from mbsac.algorithms.base import Phase
from mbsac.core.arrays import to_host
from mbsac.core.policy import Policy
from mbsac.errors import DivergenceError
from mbsac.learning.compiled import Outcome, initial_state, run_phase, run_phase_aside
from mbsac.learning.store import Store
from mbsac.runtime.signals import deferred_signals

Filler = Callable[[str, Any], Any]
"""Gives the saved tree of a name, which has the structure and shapes of the given one."""


@dataclass
class Work:
    """How far learning has come. A round is all that `update_every` steps make due."""

    rounds: int = 0
    round_is_open: bool = False
    counts: dict[str, int] = field(default_factory=dict)


class Call(NamedTuple):
    """Steps of a phase, which may still be running."""

    phase: Phase
    steps: int
    before: Work
    outcome: Outcome


class Learner:
    """Exploration uses a snapshot that is taken as a round starts. So the round can run while the
    next steps are collected, and the result does not depend on which finishes first.
    """

    def __init__(self, algorithm: Algorithm, seed: int, saved: Filler | None = None) -> None:
        self.algorithm, self.seed = algorithm, seed
        self.store = Store(algorithm.store())
        self._phases = algorithm.phases()
        if saved:
            shapes = initial_state.eval_shape(algorithm, np.uint32(seed))
            self._state = jax.device_put(saved("state", shapes), may_alias=False)
            self.snapshot = saved("snapshot", jax.eval_shape(algorithm.snapshot, shapes))
        else:
            self._state = initial_state(algorithm, np.uint32(seed))
            self.snapshot = to_host(algorithm.snapshot(self._state))
        self.steps = self.logged_steps = 0
        self.work = Work(counts={phase.name: 0 for phase in self._phases})
        self.metrics: dict[str, float] = {}
        """Means over the newest finished call of each phase."""
        self._in_flight: list[Call] = []
        self._compiled: set[str] = set()
        self._seconds_a_step: dict[str, float] = {}
        self._policy: Policy | None = None

    @property
    def state(self) -> Any:
        """The next update donates it, so keep no reference."""
        self.wait()
        return self._state

    @property
    def policy(self) -> Policy:
        """A copy on the host."""
        if self._policy is None:
            self._policy = to_host(self.algorithm.policy(self.state))
        return self._policy

    @property
    def warming_up(self) -> bool:
        return self.steps + self.logged_steps < self.algorithm.config.warmup

    @property
    def _earning_logged_steps(self) -> int:
        limit = getattr(self.algorithm.config, "logged_limit", self.logged_steps)
        return min(self.logged_steps, limit)

    @property
    def rounds_due(self) -> int:
        config = self.algorithm.config
        if self.logged_steps:
            # Logged steps earn updates as live ones do, at least a round's worth.
            earned = self.steps + max(self._earning_logged_steps, config.update_every)
        else:
            earned = self.steps - config.warmup if self.steps else -1
        return max(earned // config.update_every + 1 - self.work.rounds, 0)

    @property
    def updates_due(self) -> int:
        steps = (self.work.rounds + self.rounds_due - 1) * self.algorithm.config.update_every
        return self.algorithm.updates_due(steps) - self.work.counts["update"] if steps >= 0 else 0

    def update(self, seconds: float = math.inf) -> None:
        """Start the work that is due. With a time limit, finish what fits, and at least a step."""
        deadline, started = perf_counter() + seconds, False
        while self.rounds_due:
            self._open_round()
            for phase in self._phases:
                due = phase.due(self.work.rounds * self.algorithm.config.update_every)
                while (remaining := due - self.work.counts[phase.name]) > 0:
                    if seconds == math.inf:
                        self._start(phase, remaining)
                    elif not self._run_until(deadline, phase, remaining, not started):
                        return
                    started = True
            self.work.rounds, self.work.round_is_open = self.work.rounds + 1, False
            # The first round is waited for, so that no untrained policy drives the plant.
            if self.algorithm.on_policy or self.work.rounds == 1:
                self.snapshot = to_host(self.algorithm.snapshot(self.state))

    def compile(self) -> None:
        """Compile now what the first updates would."""
        for phase in self._phases:
            self._start(phase, 0)
        self._in_flight.clear()

    def wait(self) -> None:
        """Return when the updates have finished, or raise if one of them diverged."""
        in_flight, self._in_flight = self._in_flight, []
        for index, call in enumerate(in_flight):
            metrics = {name: float(value) for name, value in call.outcome.metrics.items()}
            if not call.outcome.healthy:
                self.work = call.before
                for later in in_flight[index:]:
                    self.work.counts[later.phase.name] += later.steps * bool(later.outcome.healthy)
                raise DivergenceError(
                    f"Learning diverged at step {self.steps}: {self._culprit(call, metrics)} is "
                    "not finite. The agent keeps its last finite state and all its steps. "
                    "Check the scale of the rewards, or lower the learning rate."
                )
            self.metrics |= metrics

    def _open_round(self) -> None:
        if not self.work.round_is_open and not self.algorithm.on_policy:
            self.snapshot = to_host(self.algorithm.snapshot(self.state))
        self.work.round_is_open = True

    def _run_until(self, deadline: float, phase: Phase, remaining: int, at_least_one: bool) -> bool:
        """Run as many of a phase's steps as its last call's pace allows, if any."""
        began = perf_counter()
        pace = self._seconds_a_step.get(phase.name)
        fitting = int((deadline - began) / pace) if pace else int(began < deadline)
        if (count := min(max(fitting, at_least_one), remaining)) < 1:
            return False
        self._start(phase, count)
        self.wait()
        self._seconds_a_step[phase.name] = (perf_counter() - began) / count
        return True

    def _start(self, phase: Phase, count: int) -> None:
        first, before = self.work.counts[phase.name], copy.deepcopy(self.work)
        needed = [call for call in self._in_flight if not phase.is_independent_of(call.phase)]
        healthy = needed[-1].outcome.healthy if needed else jax.device_put(np.True_)
        replay = replace(self.store.replay, logged=np.int32(self._earning_logged_steps))
        arguments = (
            *(self.algorithm, phase.name, self._part(phase), replay),
            *(np.uint32(self.seed), first, first + count, healthy),
        )
        # Compiling stays on this thread, where Ctrl-C can stop it.
        aside = phase.aside and phase.name in self._compiled
        # The state is donated: an interrupt between the call and the assignment would lose it.
        with deferred_signals():
            new, outcome = (run_phase_aside if aside else run_phase)(*arguments)
            changed = {name: getattr(new, name) for name in phase.fields}
            self._state = replace(self._state, **changed) if changed else new
            self.work.counts[phase.name] += count
            self._in_flight.append(Call(phase, count, before, outcome))
            self._policy = None
        self._compiled.add(phase.name)

    def _part(self, phase: Phase) -> Any:
        """The state as a phase gets it."""
        if not phase.fields:
            return self._state
        others = {each.name for each in fields(self._state)} - set(phase.fields)
        return replace(self._state, **dict.fromkeys(others))

    def _culprit(self, call: Call, metrics: dict[str, float]) -> str:
        path, _ = jax.tree.leaves_with_path(self._part(call.phase))[call.outcome.culprit]
        leaf = jax.tree_util.keystr(path, simple=True, separator=".")
        return next((name for name, value in metrics.items() if not math.isfinite(value)), leaf)
