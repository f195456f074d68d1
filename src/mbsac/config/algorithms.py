"""The settings and presets of MSAC and the baselines."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from mbsac.config.base import MAX_BATCH, MAX_WIDTH, Activation, Config, OffPolicyConfig, Optimiser
from mbsac.config.settings import setting
from mbsac.errors import UsageError
from mbsac.limits import MAX_STEPS

Presets = Mapping[str, Mapping[str, Any]]

PAPER_PROTOCOL = {"warmup": 50_000, "standardise_observations": False, "scale_rewards": False}
STEPS_TO_CHOOSE = 100
WIDE_OBSERVATION, CHANNELS_OF_WIDE = 100, 56


@dataclass(frozen=True)
class SACConfig(OffPolicyConfig):
    presets: ClassVar[Presets] = {"default": {}, "paper": PAPER_PROTOCOL}

    temperature: float = setting(
        1.0, "Initial weight of entropy; in units of the reward's RMS if rewards are scaled."
    )
    tune_temperature: bool = setting(True, "Tune the temperature to the target entropy.")
    temperature_learning_rate: float = setting(3e-4, "Adam's step for the temperature.")
    target_entropy: float = setting(-1.0, "Target entropy for each action dimension.", -20, 0.69)
    temperature_fall: float = setting(
        0.0, "The temperature's ceiling falls as this power of the learning rate; 0 is off.", 0, 4
    )
    actor_follows_targets: bool = setting(False, "The actor learns from the target critics.")
    policy_averaging: float = setting(
        1.0,
        "First step of the running average that is the user's policy; 1 is off.",
        1e-6,
        1,
    )

    def __post_init__(self) -> None:
        if self.tune_temperature and self.temperature == 0:
            raise UsageError("A temperature of 0 cannot be tuned. Set tune_temperature=false too.")


@dataclass(frozen=True)
class ModelConfig:
    enabled: bool = setting(True, "Learn a world model. Without it, all that needs it is off.")
    members: int = setting(1, "Networks in the ensemble.", 1, 64)
    hidden: tuple[int, ...] = setting((256, 256), "Layers of each member.", 1, MAX_WIDTH)
    activation: Activation = setting("relu", "Activation of the model.")
    norm: float = setting(0.0, "The RMS to which hidden layers are normalised; 0 is off.", 0, 10)
    shortcuts: bool = setting(False, "Residual layers that each see the input too.")
    batch_size: int = setting(256, "Sequences in an update, for each member.", 4, MAX_BATCH)
    optimiser: Optimiser = setting("adam", "Optimiser of the members.")
    learning_rate: float = setting(3e-4, "The optimiser's step.")
    settling_updates: int = setting(
        0, "The steps of optimiser and average are divided by 1 + updates / this; 0 is off."
    )
    weight_decay: float = setting(0.0, "Decoupled weight decay of the members.")
    ample_steps: int = setting(
        0, "With fewer steps than this, weight decay is multiplied by this / steps, up to 25."
    )
    averaging: float = setting(
        1.0, "First step of the running average of the members that predicts; 1 is off.", 1e-6, 1
    )
    initial_updates: int = setting(1_000, "Model updates at the end of the warm-up.")
    updates_per_step: float = setting(1.0, "Model updates for each environment step.", 0, 1000)
    local_noise: bool = setting(False, "Let each deviation depend on observation and action.")
    calibrate: bool = setting(False, "Widen the noise where errors on new steps exceed it.")
    noise_gradient: bool = setting(False, "Let the actor's gradient see where the noise is large.")
    termination_hidden: tuple[int, ...] = setting(
        (64, 64), "Layers of the termination classifier.", 1, MAX_WIDTH
    )


@dataclass(frozen=True)
class PlannerConfig:
    horizon: int = setting(
        0, "H of Eq. 11: plan over H + 1 rewards at every step; 0 is off.", 0, 50
    )
    objective: Literal["value", "rewards"] = setting(
        "value", "`rewards` is Eq. 11 as written; `value` adds the discount and the critic."
    )
    branches: int = setting(8, "Actions sampled at each node.", 2, 256)
    rounds: int = setting(4, "Rounds of selection, expansion and backup.", 1, 256)
    width: int = setting(4, "Nodes expanded in each round after the first.", 1, 256)
    exploration: float = setting(1.0, "Weight of the bonus for seldom visited branches.")


@dataclass(frozen=True)
class MSACConfig(SACConfig):
    presets: ClassVar[Presets] = {
        "default": {
            "warmup": 2_000,
            "initial_updates": 1_000,
            "discount": 0.9975,
            "horizon_growth": 0.0133,
            "scale_memory": 20_000,
            "hidden": (96, 96),
            "critic_hidden": (64, 64, 64),
            "activation": "silu",
            "actor_norm": True,
            "critic_norm": True,
            "critic_shortcuts": True,
            "batch_size": 45,
            "optimiser": "muon",
            "learning_rate": 2e-3,
            "settling_updates": 5_000,
            "weight_decay": 0.05,
            "tau": 0.01,
            "value_scale": 0.25,
            "recent_share": 0.3,
            "temperature": 0.1,
            "temperature_learning_rate": 1e-3,
            "temperature_fall": 1.0,
            "actor_follows_targets": True,
            "policy_averaging": 0.002,
            "curiosity": 5_000,
            "rollout": 16,
            "actor_rollout": 16,
            "rollout_targets": 3,
            "doubt": 3.0,
            "start_share": 0.07,
            "imagined_share": 0.75,
            "imagined_step": "last",
            "imagined_depth": 100,
            "model.members": 2,
            "model.hidden": (64,) * 6,
            "model.activation": "silu",
            "model.norm": 2.0,
            "model.shortcuts": True,
            "model.batch_size": 128,
            "model.optimiser": "muon",
            "model.learning_rate": 1e-2,
            "model.settling_updates": 30_000,
            "model.weight_decay": 0.02,
            "model.ample_steps": 50_000,
            "model.averaging": 0.01,
            "model.local_noise": True,
            "model.calibrate": True,
            "model.noise_gradient": True,
        },
        "paper": {
            **PAPER_PROTOCOL,
            "overshoot": 3,
            "rollout": 3,
            "imagined_share": 0.5,
            "planner.horizon": 3,
        },
    }

    channels: int = setting(0, "Most channels to use, chosen from the warm-up; 0 is all.")
    curiosity: int = setting(
        0,
        "Steps over which the bonus for unusual states fades, once rewards vary; 0 is off.",
        0,
        MAX_STEPS,
    )
    overshoot: int = setting(1, "Steps that the model's loss is unrolled for; 1 is off.", 1, 50)
    rollout: int = setting(0, "N of Eq. 9: imagined steps in the critic's target; 0 is off.", 0, 50)
    actor_rollout: int = setting(
        0, "Imagined steps that the actor's gradient flows through; 0 is Eq. 10.", 0, 50
    )
    doubt: float = setting(
        0.0, "Distrust states with this many times the members' usual disagreement; 0 is off."
    )
    rollout_targets: int = setting(
        0, "Imagined steps of each rollout at which the critics learn too.", 0, 49
    )
    start_share: float = setting(0.0, "Share of a batch that is episodes' first steps.", 0, 1)
    imagined_share: float = setting(0.0, "Share of a batch that is imagined; 0 is off.", 0, 0.99)
    imagined_step: Literal["any", "last"] = setting("any", "Which step of a rollout is kept.")
    imagined_depth: int = setting(3, "Most model steps between a kept transition and real data.", 1)
    imagined_capacity: int = setting(8_192, "Imagined transitions that are kept.", 1, 10**6)
    model: ModelConfig = field(default_factory=ModelConfig)
    planner: PlannerConfig = field(default_factory=PlannerConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.imagined_capacity < self.batch_size:
            raise UsageError("The setting imagined_capacity must be at least batch_size.")
        if self.start_share + self.imagined_share >= 1:
            raise UsageError("The settings start_share and imagined_share must add up to under 1.")
        if self.channels and self.warmup < STEPS_TO_CHOOSE:
            raise UsageError(
                f"Choosing {self.channels} channels takes a warmup of at least {STEPS_TO_CHOOSE}. "
                "To use them all, set channels=0."
            )

    @property
    def horizons(self) -> tuple[int, int]:
        """Imagined steps of the actor and of the critic."""
        return (self.actor_rollout, self.rollout) if self.model.enabled else (0, 0)

    @classmethod
    def preset(cls, name: str, observation_size: int) -> Mapping[str, Any]:
        settings = super().preset(name, observation_size)
        if name == "default" and observation_size > WIDE_OBSERVATION:
            return {**settings, "channels": CHANNELS_OF_WIDE}
        return settings


@dataclass(frozen=True)
class TD3Config(OffPolicyConfig):
    presets: ClassVar[Presets] = {"default": {"warmup": 10_000}, "paper": PAPER_PROTOCOL}

    exploration_noise: float = setting(0.1, "Deviation of the noise on actions in [-1, 1].")
    target_noise: float = setting(0.2, "Deviation of the noise on the target's action.")
    target_noise_clip: float = setting(0.5, "Largest noise on the target's action.")
    policy_delay: int = setting(2, "Critic updates for each update of actor and targets.", 1)


@dataclass(frozen=True)
class DDPGConfig(TD3Config):
    """TD3 without its three additions, as retuned by TD3's authors."""

    presets: ClassVar[Presets] = {
        name: {**settings, "critics": 1, "target_noise": 0, "policy_delay": 1}
        | {"learning_rate": 1e-3}
        for name, settings in TD3Config.presets.items()
    }


_PPO = {"warmup": 0, "update_every": 2_048, "activation": "tanh", "batch_size": 64}


@dataclass(frozen=True)
class PPOConfig(Config):
    presets: ClassVar[Presets] = {
        "default": {**_PPO, "hidden": (64, 64)},
        "paper": {**_PPO, "warmup": PAPER_PROTOCOL["warmup"]},
    }

    epochs: int = setting(10, "Passes over each rollout.", 1, 1000)
    gae_lambda: float = setting(0.95, "Lambda of generalised advantage estimation.", 0, 1)
    clip: float = setting(0.2, "How far the probability ratio may leave 1.")
    value_weight: float = setting(0.5, "Weight of the value loss.")
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.")
    gradient_clip: float = setting(0.5, "Largest norm of the gradient; 0 is off.")
    initial_deviation: float = setting(0.6, "Initial deviation of actions in [-1, 1].", 1e-6)
    decay_steps: int = setting(
        1_000_000, "Steps over which the learning rate falls to a twentieth; 0 is off."
    )

    def __post_init__(self) -> None:
        if not self.batch_size <= self.update_every <= self.capacity:
            raise UsageError("PPO needs batch_size <= update_every <= capacity.")


CONFIGS: Mapping[str, type[Config]] = {
    "msac": MSACConfig,
    "sac": SACConfig,
    "td3": TD3Config,
    "ddpg": DDPGConfig,
    "ppo": PPOConfig,
}
