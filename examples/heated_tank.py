"""A process-control plant in physical units: hold a stirred tank at its set point.

python examples/heated_tank.py
mbsac train examples/heated_tank.py:HeatedTank --steps 6k
"""

import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import mbsac

SECONDS_A_STEP, STEPS_AN_EPISODE = 20.0, 60
WATER = 4_186.0  # J/(kg K)
MASS, INLET = 10.0, 288.0  # kg, K


class HeatedTank(gym.Env):
    """Cold water flows through at a rate that differs between episodes."""

    # It repeats itself given a seed, and moves no hardware, so a resumed run may replay actions.
    metadata = {"replayable": True}
    observation_space = spaces.Dict(
        temperature=spaces.Box(273, 373, (), np.float64),  # K
        set_point=spaces.Box(273, 373, (), np.float64),  # K
        flow=spaces.Box(0, 0.1, (), np.float64),  # kg/s
    )
    action_space = spaces.Box(0, 6_000, (1,), np.float64)  # Heater power, W

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.temperature, self.set_point = self.np_random.uniform(300, 325, 2)
        self.flow, self.steps = self.np_random.uniform(0.01, 0.03), 0
        return self.readings(), {}

    def step(self, action):
        heat = action[0] - self.flow * WATER * (self.temperature - INLET)
        self.temperature += SECONDS_A_STEP * heat / (MASS * WATER)
        self.steps += 1
        reward = -abs(self.temperature - self.set_point)
        return self.readings(), reward, False, self.steps == STEPS_AN_EPISODE, {}

    def readings(self):
        return {"temperature": self.temperature, "set_point": self.set_point, "flow": self.flow}


def thermostat(readings):
    """The controller that the plant has today."""
    return [6_000.0 if readings["temperature"] < readings["set_point"] else 0.0]


def main(steps=6_000, **settings):
    agent = mbsac.MSAC(HeatedTank, **settings).learn(steps, progress=True)
    error = -np.mean(mbsac.evaluate(agent, HeatedTank)) / STEPS_AN_EPISODE
    print(f"The mean error is {error:.2f} K, the approach to the set point included.")

    readings = {"temperature": 300.0, "set_point": 320.0, "flow": 0.02}
    forecast = agent.imagine(readings, [[6_000.0]] * 3)
    column = list(HeatedTank.observation_space).index("temperature")
    print("At full power from 300 K, the model expects", forecast.observations[:, column], "K.")
    return agent


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
