"""The settings that every algorithm has, and those that the off-policy ones share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

from mbsac.config.settings import build, flatten, setting
from mbsac.errors import UsageError
from mbsac.limits import MAX_STEPS

Activation = Literal["relu", "silu", "tanh"]
Optimiser = Literal["adam", "muon"]
MAX_WIDTH = 8192
MAX_BATCH = 65_536


@dataclass(frozen=True)
class Config:
    """A preset lists only the settings in which it differs from the declared defaults."""

    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {"default": {}}

    warmup: int = setting(5_000, "Steps of random actions before learning starts.")
    update_every: int = setting(50, "Steps between rounds of updates.", 1)
    capacity: int = setting(1_000_000, "Transitions that the replay holds.", 1)
    history: int = setting(0, "Past observations and actions that the agent sees.", 0, 256)
    discount: float = setting(0.99, "Discount of future reward.", 0, 0.99999)
    hidden: tuple[int, ...] = setting(
        (256, 256), "Layers of the actor, and of the critics if they have no own.", 1, MAX_WIDTH
    )
    activation: Activation = setting("relu", "Activation of actor and critics.")
    batch_size: int = setting(256, "Transitions in an update.", 1, MAX_BATCH)
    learning_rate: float = setting(3e-4, "The optimiser's step for actor and critics.")
    standardise_observations: bool = setting(True, "Make each channel's unit irrelevant.")
    scale_memory: int = setting(
        0,
        "Steps over which scales follow the data, with far values compressed; 0 is at once.",
        0,
        MAX_STEPS,
    )
    scale_rewards: bool = setting(True, "Make the reward's unit irrelevant.")

    @classmethod
    def preset(cls, name: str, observation_size: int) -> Mapping[str, Any]:
        """The settings of a preset, for observations of the given size."""
        if name not in cls.presets:
            raise UsageError(f"There is no preset {name!r}. Choose {' or '.join(cls.presets)}.")
        return cls.presets[name]

    @classmethod
    def resolve(cls, preset: str, settings: Mapping[str, Any], observation_size: int = 1) -> Self:
        """The preset with the user's settings on top, all checked."""
        return build(cls, {**cls.preset(preset, observation_size), **flatten(settings)})


@dataclass(frozen=True)
class OffPolicyConfig(Config):
    initial_updates: int = setting(0, "Critic updates at the end of the warm-up.")
    updates_per_step: float = setting(1.0, "Critic updates for each environment step.", 0, 1000)
    logged_limit: int = setting(50_000, "Logged steps beyond this many earn no more updates.")
    tau: float = setting(0.005, "Step of the target networks.", 0, 1)
    critics: int = setting(2, "Critics; the smallest estimate counts.", 1, 32)
    critic_hidden: tuple[int, ...] = setting(
        (), "Layers of the critics; without any, they are `hidden`.", 1, MAX_WIDTH
    )
    critic_shortcuts: bool = setting(False, "Residual critics whose layers each see the input.")
    critic_norm: bool = setting(False, "RMS-normalise the critics' hidden layers.")
    actor_norm: bool = setting(False, "RMS-normalise the actor's hidden layers.")
    optimiser: Optimiser = setting("adam", "Optimiser of actor and critics.")
    weight_decay: float = setting(0.0, "Decoupled weight decay of actor and critics.")
    settling_updates: int = setting(
        0,
        "Steps of optimiser and average are divided by 1 + updates / this, up to 20; 0 is off.",
    )
    horizon_growth: float = setting(
        0.0, "1 / (1 - discount) is at most this share of the steps so far, or 100; 0 is off."
    )
    value_scale: float = setting(
        0.0, "A critic's output unit, as a share of reward / (1 - discount); at least one reward."
    )
    recent_share: float = setting(0.0, "Share of samples taken from the newest steps.", 0, 1)
    recent_steps: int = setting(2_000, "How many steps count as newest.", 1)
