"""Evaluating during training, within a budget where steps are the user's to pay for."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from mbsac.config.run import Schedule
from mbsac.envs.plant import Plant
from mbsac.envs.streams import EVALUATION, Streams
from mbsac.storage.logs import Log, log_of_steps
from mbsac.storage.run_folder import Evaluation
from mbsac.training.collection import Collection
from mbsac.training.journal import Pending
from mbsac.training.playing import Episode, episode_cap, play

if TYPE_CHECKING:
    from mbsac.agent import Agent

DEFAULT_EVERY, DEFAULT_EPISODES = 5_000, 10
BUDGET_SHARE = 0.2
KEPT_STEPS = 5_000


class Evaluator:
    """Without an environment of its own, it waits until a training episode has ended."""

    def __init__(
        self,
        agent: Agent,
        collection: Collection | None,
        own: Plant | None,
        schedule: Schedule,
        interrupted: Callable[[], bool],
    ) -> None:
        self._agent, self._collection, self._own = agent, collection, own
        self._interrupted = interrupted
        self.every = DEFAULT_EVERY if schedule.eval_every is None else schedule.eval_every
        self._episodes = schedule.eval_episodes or DEFAULT_EPISODES
        plant = own or (collection.plant if collection else None)
        assert plant is not None
        self._cap = episode_cap(plant)
        asked = schedule.eval_every or schedule.eval_episodes
        self._budgeted = not (asked or plant.facts.shipped)
        self.latest: Log | None = None
        """Steps of the newest evaluation. Nothing has learned from them."""

    def request(self) -> None:
        """Keep the present policy for evaluation, unless that has been done."""
        agent, journal = self._agent, self._agent.journal
        newest = (journal.pending or journal.evaluations)[-1:]
        if not newest or newest[0].step != agent.steps:
            journal.pending.append(
                Pending(agent.steps, journal.train_seconds, agent.learner.policy)
            )

    def catch_up(self, last: bool) -> list[Evaluation]:
        """Evaluate what is pending, if an environment is free. After the last step, one is."""
        journal, rows = self._agent.journal, []
        while journal.pending and (streams := self._free_streams(last)):
            pending = journal.pending[0]
            episodes = self._play(streams, pending, last and len(journal.pending) == 1)
            if self._interrupted():
                break
            del journal.pending[0]
            if episodes:
                rows.append(self._summarise(pending, episodes))
                journal.evaluations.append(rows[-1])
        return rows

    def _free_streams(self, last: bool) -> Streams | None:
        if self._own:
            return self._own.streams(self._agent.seed, EVALUATION)
        assert self._collection is not None
        streams = self._collection.streams
        if last:
            self._collection.lose_place()
            streams.abandon()
        return streams.borrow(self._agent.seed)

    def _play(self, streams: Streams, pending: Pending, last: bool) -> list[Episode]:
        agent, journal = self._agent, self._agent.journal
        # Half of the budget is kept for the last evaluation.
        budget = pending.step * BUDGET_SHARE / (1 if last else 2) if self._budgeted else math.inf

        def may_step() -> bool:
            allowed = journal.eval_steps + streams.count <= budget and not self._interrupted()
            journal.eval_steps += streams.count * allowed
            return allowed

        episodes: list[Episode] = []
        while missing := self._episodes - len(episodes):
            expected = max([journal.longest_episode] + [len(each.steps) for each in episodes])
            fits = journal.eval_steps + streams.count * expected <= budget
            if self._interrupted() or not (fits or (last and not episodes)):
                break
            episodes += play(
                streams, agent.codec, agent.layout, pending.policy, missing, self._cap, may_step
            )
        whole = [each for each in episodes if each.ended or len(each.steps) == self._cap]
        return whole or [each for each in episodes if each.steps]

    def _summarise(self, pending: Pending, episodes: list[Episode]) -> Evaluation:
        returns = [episode.total_reward for episode in episodes]
        lengths = [len(episode.steps) for episode in episodes]
        kept = np.searchsorted(np.cumsum(lengths), KEPT_STEPS) + 1
        self.latest = log_of_steps(self._agent.codec, [each.steps for each in episodes[:kept]])
        return Evaluation(
            pending.step,
            float(np.mean(returns)),
            float(np.std(returns)),
            round(pending.train_seconds, 2),
            self._agent.journal.eval_steps,
            len(episodes),
            sum(not episode.ended for episode in episodes),
            float(np.mean(lengths)),
        )
