"""What the loop asks of an algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from mbsac.config.base import Config, OffPolicyConfig
from mbsac.core.arrays import Metrics
from mbsac.core.layout import Layout
from mbsac.core.policy import Policy
from mbsac.core.replay import Replay, Rows, row_shapes
from mbsac.core.statistics import refreshed
from mbsac.errors import UsageError
from mbsac.model.world import WorldModel

NO_EXTRAS = np.zeros(0, np.float32)


class Phase(NamedTuple):
    """One kind of learning step. In each round, the phases run in their order.

    `step(state, replay, key, index)` is compiled; `index` counts this phase's earlier steps.
    `due(steps)` is how many must have run in all, `steps` steps after learning started.

    With `fields`, the step gets only these fields of the state, and None for the others.
    An `aside` phase takes a second core, beside the phases that share no field with it.
    """

    name: str
    step: Callable[[Any, Replay, jax.Array, jax.Array], tuple[Any, Metrics]]
    due: Callable[[int], int]
    fields: tuple[str, ...] = ()
    aside: bool = False

    def is_independent_of(self, other: Phase) -> bool:
        return bool(self.fields and other.fields) and set(self.fields).isdisjoint(other.fields)


@dataclass(frozen=True)
class Algorithm[Settings: Config, State](ABC):
    """A frozen config and pure functions over one tree of arrays, which has a field `statistics`.

    Observations are flat and in the user's units. Actions are flat and in [-1, 1].
    """

    config_type: ClassVar[type[Config]] = Config
    on_policy: ClassVar[bool] = False
    """If so, exploration waits for each round's result, and logged data is refused."""

    config: Settings
    layout: Layout

    @abstractmethod
    def init(self, key: jax.Array) -> State:
        """The state before any learning."""

    @abstractmethod
    def update(
        self, state: State, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[State, Metrics]:
        """One learning step. `agent.updates` counts these."""

    @abstractmethod
    def policy(self, state: State) -> Policy:
        """The policy that is evaluated, saved and exported."""

    @abstractmethod
    def explore(
        self, snapshot: Any, observation: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the host: an action for one observation, and the extras to store with it."""

    def snapshot(self, state: State) -> Any:
        """The arrays that `explore` needs. They are copied to the host once a round."""
        return self.policy(state)

    def store(self) -> Rows:
        """The shapes of the replay."""
        return row_shapes(
            self.config.capacity, self.layout.observation_size, self.layout.action_size, 0
        )

    def updates_due(self, steps: int) -> int:
        config = self.config
        if isinstance(config, OffPolicyConfig):
            return config.initial_updates + int(steps * config.updates_per_step)
        return steps

    def phases(self) -> tuple[Phase, ...]:
        return (
            Phase("statistics", self.refresh, lambda steps: steps // self.config.update_every + 1),
            Phase("update", self.update, self.updates_due),
        )

    def refresh(
        self, state: Any, replay: Replay, key: jax.Array, index: jax.Array
    ) -> tuple[Any, Metrics]:
        """Bring the statistics up to date with the replay."""
        return replace(state, statistics=refreshed(self.config, state.statistics, replay)), {}

    def value(self, state: State, observation: jax.Array, action: jax.Array) -> jax.Array:
        """The critic's estimate of the discounted return."""
        raise UsageError(f"{type(self).__name__} has no critic.")

    def world_model(self, state: State) -> WorldModel:
        raise UsageError("This needs a world model: MSAC, with model.enabled=true.")

    def planner(self, state: State) -> Callable[[np.ndarray], np.ndarray]:
        """A function from one observation to the best action that a search finds."""
        raise UsageError("Planning needs a world model: MSAC, with model.enabled=true.")
