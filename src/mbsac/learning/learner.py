"""Which updates are due, and running them while the host goes on collecting."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

import jax
import numpy as np

from mbsac.algorithms import Algorithm
from mbsac.core.arrays import to_host
from mbsac.core.policy import Policy
from mbsac.errors import DivergenceError
from mbsac.learning.compiled import Outcome, initial_state, run_phase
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
        self._in_flight: list[tuple[Work, Outcome]] = []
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
    def rounds_due(self) -> int:
        config = self.algorithm.config
        if self.logged_steps:
            # Logged steps earn updates as live ones do, at least a round's worth.
            logged = min(self.logged_steps, getattr(config, "logged_limit", self.logged_steps))
            earned = self.steps + max(logged, config.update_every)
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
                        self._start(phase.name, remaining)
                    elif not self._run_until(deadline, phase.name, remaining, not started):
                        return
                    started = True
            self.work.rounds, self.work.round_is_open = self.work.rounds + 1, False
            # The first round is waited for, so that no untrained policy drives the plant.
            if self.algorithm.on_policy or self.work.rounds == 1:
                self.snapshot = to_host(self.algorithm.snapshot(self.state))

    def compile(self) -> None:
        """Compile now what the first updates would."""
        for phase in self._phases:
            self._start(phase.name, 0)
        self._in_flight.clear()

    def wait(self) -> None:
        """Return when the updates have finished, or raise if one of them diverged."""
        in_flight, self._in_flight = self._in_flight, []
        for before, outcome in in_flight:
            metrics = {name: float(value) for name, value in outcome.metrics.items()}
            if not outcome.healthy:
                self.work = before
                raise DivergenceError(
                    f"Learning diverged at step {self.steps}: {self._culprit(outcome, metrics)} is "
                    "not finite. The agent keeps its last finite state and all its steps. "
                    "Check the scale of the rewards, or lower the learning rate."
                )
            self.metrics |= metrics

    def _open_round(self) -> None:
        if not self.work.round_is_open and not self.algorithm.on_policy:
            self.snapshot = to_host(self.algorithm.snapshot(self.state))
        self.work.round_is_open = True

    def _run_until(self, deadline: float, name: str, remaining: int, at_least_one: bool) -> bool:
        """Run as many of a phase's steps as its last call's pace allows, if any."""
        began = perf_counter()
        pace = self._seconds_a_step.get(name)
        fitting = int((deadline - began) / pace) if pace else int(began < deadline)
        if (count := min(max(fitting, at_least_one), remaining)) < 1:
            return False
        self._start(name, count)
        self.wait()
        self._seconds_a_step[name] = (perf_counter() - began) / count
        return True

    def _start(self, name: str, count: int) -> None:
        first, before = self.work.counts[name], copy.deepcopy(self.work)
        healthy = self._in_flight[-1][1].healthy if self._in_flight else jax.device_put(np.True_)
        arguments = self.store.replay, np.uint32(self.seed), first, first + count, healthy
        # The state is donated: an interrupt between the call and the assignment would lose it.
        with deferred_signals():
            self._state, outcome = run_phase(self.algorithm, name, self._state, *arguments)
            self.work.counts[name] += count
            self._in_flight.append((before, outcome))
            self._policy = None

    def _culprit(self, outcome: Outcome, metrics: dict[str, float]) -> str:
        paths = [path for path, _ in jax.tree.leaves_with_path(self._state)]
        leaf = jax.tree_util.keystr(paths[int(outcome.finite.argmin())], simple=True, separator=".")
        return next((name for name, value in metrics.items() if not math.isfinite(value)), leaf)
