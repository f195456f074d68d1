"""Scoring an agent on an environment."""

import contextlib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mbsac.agent.agent import Agent, PathLike
from mbsac.config.run import check_count, check_seed
from mbsac.envs.making import EnvLike, Source
from mbsac.envs.plant import Plant
from mbsac.envs.streams import EVALUATION
from mbsac.envs.video import Filmed
from mbsac.training.playing import episode_cap, play


def evaluate(
    agent: Agent,
    env: EnvLike,
    episodes: int = 10,
    seed: int = 0,
    *,
    plan: bool = False,
    env_kwargs: Mapping[str, Any] | None = None,
    max_steps: int | None = None,
    video: PathLike | None = None,
) -> list[float]:
    """The return of each episode of the deterministic policy, or of the planner.

    An episode is cut after `max_steps`: by default its time limit, or else 10,000.
    `video` is an MP4 file to write the first episode to.
    """
    episodes, seed = check_count("episodes", episodes, 1), check_seed(seed)
    decide = agent.decider(plan)
    with contextlib.ExitStack() as stack:
        source = Source(env, env_kwargs or {})
        if video:
            source = Source(stack.enter_context(Filmed(source, Path(video))))
        plant = stack.enter_context(contextlib.closing(Plant(source)))
        agent.codec.check_fits(*plant.facts[:2])
        if agent.collection and plant.shares_instance(agent.collection.plant):
            agent.collection.lose_place()
        cap = episode_cap(plant) if max_steps is None else check_count("max_steps", max_steps, 1)
        streams, returns, cut = plant.streams(seed, EVALUATION), list[float](), 0
        while missing := episodes - len(returns):
            for episode in play(streams, agent.codec, agent.layout, decide, missing, cap):
                returns.append(episode.total_reward)
                cut += not episode.ended
    if cut and max_steps is None:
        logging.getLogger("mbsac").warning("%d episodes were cut after %d steps.", cut, cap)
    return returns
