"""Tasks that a world model finds hard: random dynamics, and channels that mean nothing."""

import gymnasium as gym
import numpy as np

ACTION_NOISE, SENSOR_NOISE = 0.2, 0.05
NOISE_CHANNELS = 50


class NoisyHalfCheetah(gym.Wrapper):
    """Gaussian noise on each action and on each measurement."""

    def __init__(self) -> None:
        super().__init__(gym.make("HalfCheetah-v5"))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        observation, info = self.env.reset(seed=seed, options=options)
        return self.np_random.normal(observation, SENSOR_NOISE), info

    def step(self, action: np.ndarray) -> tuple:
        applied = self.np_random.normal(action, ACTION_NOISE).clip(-1, 1)
        observation, *rest = self.env.step(applied)
        return self.np_random.normal(observation, SENSOR_NOISE), *rest


class DistractedHopper(gym.ObservationWrapper):
    """Channels of standard normal noise come before Hopper's own."""

    def __init__(self) -> None:
        super().__init__(gym.make("Hopper-v5"))
        size = NOISE_CHANNELS + self.env.observation_space.shape[0]
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float64)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return np.concatenate([self.np_random.standard_normal(NOISE_CHANNELS), observation])
