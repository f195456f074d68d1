"""An agent's training episodes, which go on across calls of `learn` and across processes."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mbsac.envs.plant import Plant
from mbsac.envs.streams import TRAINING, Step
from mbsac.errors import NonFiniteError
from mbsac.training.journal import OpenEpisode, checksum

if TYPE_CHECKING:
    from mbsac.agent import Agent

Controller = Callable[[Any], Any]

MAX_REPLAYED_STEPS = 100_000
"""A longer episode is not replayed, since each save holds its actions."""

_log = logging.getLogger("mbsac")


class Collection:
    def __init__(self, plant: Plant, seed: int, replayable: bool | None) -> None:
        self.plant, self.streams = plant, plant.streams(seed, TRAINING)
        self.replayable = plant.facts.replayable if replayable is None else replayable
        self.replayable &= plant.is_separable
        self._left_as: Any = None
        self._suspect = False

    def pause(self) -> None:
        """Note how the environments are left, in the episodes that the journal has open."""
        self._left_as, self._suspect = self.plant.fingerprint(), False

    def lose_place(self) -> None:
        """The environments are no longer where the journal says, or may soon not be."""
        self._left_as = None

    def suspect_use(self) -> None:
        """The agent has acted, so the owner of an instance may have stepped it unseen."""
        self._suspect = self.plant.source.is_instance

    def resume(self, agent: Agent, trust_the_owner: bool = False) -> None:
        """Bring the environments to where the journal says that they are, or start anew."""
        left_as, self._left_as = self._left_as, None
        if left_as == self.plant.fingerprint() and (trust_the_owner or not self._suspect):
            return
        agent.collector.forget_draws()
        streams, episodes = self.streams, agent.journal.episodes
        streams.abandon()
        for stream in range(streams.count):
            streams.episodes[stream] = episodes.setdefault(stream, OpenEpisode()).number
        broken = [stream for stream in range(streams.count) if episodes[stream].length]
        if broken and self.replayable:
            broken = self._replay(agent, broken)
        for stream in broken:
            streams.abandon(stream)
            agent.collector.tails.pop(stream, None)
            episodes[stream] = OpenEpisode(episodes[stream].number + 1)
            streams.episodes[stream] = episodes[stream].number
        if broken:
            cause = "could not be replayed" if self.replayable else "is not marked replayable"
            _log.warning(
                "The environment %s, so a new episode starts at step %d. No step is lost, but "
                "the run will differ from one that never stopped.",
                *(cause, agent.steps),
            )

    def _replay(self, agent: Agent, open_streams: list[int]) -> list[int]:
        """Repeat each open episode until an observation differs, and return where one did."""
        codec, episodes = agent.codec, agent.journal.episodes
        broken = [stream for stream in open_streams if len(episodes[stream].actions) == 0]
        replaying, index = set(open_streams) - set(broken), 0
        while replaying:
            observations, actions = self.streams.observations(), [None] * self.streams.count
            for stream in sorted(replaying):
                episode = episodes[stream]
                if checksum(codec.frame(observations[stream])) != episode.checksums[index]:
                    broken.append(stream)
                elif index < len(episode.actions):
                    actions[stream] = codec.shaped_action(episode.actions[index])
            replaying, index = {step.stream for step in self.streams.step(actions)}, index + 1
        return broken

    def step(self, agent: Agent, controller: Controller | None) -> list[OpenEpisode]:
        """Take one step in each stream, and return the episodes that ended."""
        observations = self.streams.observations()
        if controller and agent.warming_up:
            actions = [agent.codec.admissible(controller(seen)) for seen in observations]
        else:
            actions = [
                agent.act(seen, explore=True, stream=stream)
                for stream, seen in enumerate(observations)
            ]
        ended, failure = [], None
        for step in self.streams.step(actions):
            try:
                ended += self._store(agent, step)
                agent.update(wait=False)
            except NonFiniteError as error:
                failure = failure or error  # The other streams' steps are paid for too.
        if failure:
            raise failure
        return ended

    def _store(self, agent: Agent, step: Step) -> list[OpenEpisode]:
        """Give the step to the agent and to the journal, and return its episode if it ended."""
        journal, ends = agent.journal, step.terminated or step.truncated
        flat = agent.codec.flat_step(*step[1:-1], step=agent.steps + 1)
        agent.observe_flat(flat, ends, step.stream)
        episode = journal.episodes[step.stream]
        if episode.length < MAX_REPLAYED_STEPS:
            episode.checksums = episode.checksums or [checksum(flat.observation)]
            episode.checksums.append(checksum(flat.next_observation))
            episode.actions.append(flat.action)
        else:
            episode.actions, episode.checksums = [], []
        episode.length += 1
        episode.total_reward += flat.reward
        journal.longest_episode = max(journal.longest_episode, episode.length)
        if not ends:
            return []
        journal.episodes[step.stream] = OpenEpisode(episode.number + 1)
        return [episode]
