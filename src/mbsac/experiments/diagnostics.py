"""How the critic and the world model fare on evaluation episodes, which they never learn from."""

from typing import NamedTuple

import jax
import numpy as np

from mbsac.agent import Agent
from mbsac.core.returns import current_discount, discounted_sums
from mbsac.learning.collector import transitions_of_log
from mbsac.model.forecast import Forecast, forecast
from mbsac.storage.logs import Log

HORIZON = 20
STARTS = 128


class Forecasts(NamedTuple):
    """Open-loop predictions along the real actions. All is `[starts, horizon, ...]`."""

    predicted: Forecast
    rows: np.ndarray
    valid: np.ndarray
    """False past an episode's end."""


class Probe:
    def __init__(self, agent: Agent, log: Log) -> None:
        self._agent, self.log = agent, log
        self._steps, linked = transitions_of_log(
            agent.layout, log, agent.codec.to_unit(log.actions)
        )
        firsts = np.flatnonzero(~linked)
        episode = np.cumsum(~linked) - 1
        self.first, self.last = firsts[episode], np.append(firsts[1:], len(linked))[episode] - 1
        """The first and the last row of each row's episode."""

    def critic(self) -> tuple[np.ndarray, np.ndarray]:
        """The critic's estimates, and the discounted returns that really followed.

        The critic looks past a time limit. So a cut episode is continued at the mean reward of
        its last tenth, and only its first half is used.
        """
        agent, log, rows = self._agent, self.log, np.arange(len(self.last))
        discount = float(current_discount(agent.config, agent.steps + agent.logged_steps))
        rewards = log.rewards.astype(np.float32)
        for last in np.flatnonzero((rows == self.last) & ~log.terminated):
            tail = log.rewards[last - (last - self.first[last]) // 10 : last + 1]
            rewards[last] += discount / (1 - discount) * tail.mean()
        real = discounted_sums(
            jax.numpy.asarray(rewards), jax.numpy.where(rows < self.last, rows + 1, -1), discount
        )
        estimate = jax.jit(agent.algorithm.value)(agent.learner.state, *self._steps[:2])
        used = log.terminated[self.last] | (2 * rows <= self.first + self.last)
        return np.asarray(estimate)[used], np.asarray(real)[used]

    def forecasts(self, starts: np.ndarray) -> Forecasts:
        wanted = starts[:, None] + np.arange(HORIZON)
        rows = np.minimum(wanted, self.last[starts, None])
        model = self._agent.algorithm.world_model(self._agent.learner.state)
        each = [
            forecast(model, self._steps.observation[row[0]], self._steps.action[row])
            for row in rows
        ]
        return Forecasts(Forecast(*map(np.stack, zip(*each, strict=True))), rows, rows == wanted)

    def spread_forecasts(self) -> Forecasts:
        starts = np.linspace(0, len(self.last) - 1, STARTS).astype(int)
        return self.forecasts(np.unique(starts))

    def errors_by_horizon(self, forecasts: Forecasts) -> tuple[np.ndarray, np.ndarray]:
        """The RMS errors of the model and of predicting no change, in channel deviations."""
        log, (predicted, rows, valid) = self.log, forecasts
        deviation = np.concatenate([log.observations, log.next_observations]).std(0, np.float64)
        used = (deviation > 0) & ~np.isnan(predicted.observations[0, 0])
        reached = valid.any(0)

        def error(guess: np.ndarray) -> np.ndarray:
            squares = (
                ((guess - log.next_observations[rows])[..., used] / deviation[used]) ** 2
            ).sum(-1)
            total = (squares * valid).sum(0)[reached] / max(used.sum(), 1)
            return np.sqrt(total / valid.sum(0)[reached])

        return error(predicted.observations), error(log.observations[rows[:, :1]])

    def foreseen(self, lead: int) -> np.ndarray:
        """For each real termination that has a row `lead` steps before it: whether, from there,
        the model held an ending by then more likely than not.
        """
        ends = np.flatnonzero(self.log.terminated)
        starts = (ends - lead + 1)[ends - lead + 1 >= self.first[ends]]
        return _expects_ending(self.forecasts(starts), lead) if len(starts) else np.zeros(0, bool)

    def false_alarms(self, forecasts: Forecasts, lead: int) -> np.ndarray:
        """For each start whose next `lead` steps did not terminate: whether the model said so."""
        calm = forecasts.valid[:, lead - 1] & ~self.log.terminated[forecasts.rows[:, lead - 1]]
        return _expects_ending(forecasts, lead)[calm]


def _expects_ending(forecasts: Forecasts, lead: int) -> np.ndarray:
    return (1 - forecasts.predicted.termination[:, :lead]).prod(1) < 0.5
