"""Three plants in physical units whose optimal controllers are known, and MSAC's score on them.

    python benchmarks/plants.py --seeds 100 101 102

Each plant is linear with a quadratic cost, so the Riccati recursion gives the best possible
controller. The score is the share of the way from a random policy's return to that one's.
A stricter one starts from holding the command at its operating point, which the agent is not told.
"""

import argparse

import gymnasium as gym
import numpy as np

import mbsac

EPISODE_STEPS = 50
EPISODES = 100


class LinearPlant(gym.Env):
    """The state and the input are deviations from an operating point. The agent sees neither:
    it gets absolute readings of the first states, and gives an absolute command.
    """

    history = 0
    disturbance = 0.0

    def __init__(self):
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(self.readings),), np.float64)
        self.action_space = gym.spaces.Box(*self.command_range, (1,), np.float64)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.time = self.np_random.uniform(-1, 1, len(self.spread)) * self.spread, 0
        return self._read(), {}

    def step(self, action):
        deviation = action[0] - self.command
        cost = self.state**2 @ self.state_cost + self.input_cost * deviation**2
        noise = self.disturbance * self.np_random.standard_normal(len(self.state))
        self.state = np.dot(self.dynamics, self.state) + np.multiply(self.gain, deviation) + noise
        self.time += 1
        return self._read(), -cost, False, self.time == EPISODE_STEPS, {}

    def _read(self):
        return self.readings + self.state[: len(self.readings)]

    def optimal_commands(self):
        """The optimal feedback at each time. It ignores the actuator's limits, so no controller
        that keeps to them can do better.
        """
        a, b, q = np.array(self.dynamics), np.array(self.gain), np.diag(self.state_cost)
        cost_to_go, feedback = np.zeros_like(q), []
        for _ in range(EPISODE_STEPS):
            feedback.insert(0, b @ cost_to_go @ a / (self.input_cost + b @ cost_to_go @ b))
            cost_to_go = q + a.T @ cost_to_go @ (a - np.outer(b, feedback[0]))
        return lambda: [self.command - feedback[self.time] @ self.state]


class Oven(LinearPlant):
    """Air and element temperatures in kelvin, heater power in watts, steps of 10 s."""

    readings, command, command_range = (450.0, 520.0), 1500.0, (0.0, 4000.0)
    dynamics, gain = ((0.93, 0.05), (0.15, 0.85)), (0.0, 0.007)
    spread, state_cost, input_cost = (15.0, 15.0), (1.0, 0.0), 3e-5


class GustyCart(LinearPlant):
    """Position in metres and speed in metres a second, under random gusts; force in newtons."""

    readings, command, command_range = (2.5, 0.0), 0.0, (-400.0, 400.0)
    dynamics, gain = ((1.0, 0.1), (0.0, 0.9)), (0.0, 0.002)
    spread, state_cost, input_cost = (0.5, 0.3), (100.0, 1.0), 3e-4
    disturbance = np.array([0.0, 0.15])


class DosingPipe(LinearPlant):
    """A concentration in mol/L, dosed in mL/min through a pipe that takes three steps."""

    readings, command, command_range = (0.02,), 60.0, (0.0, 120.0)
    dynamics = ((0.95, 4e-5, 0, 0), (0, 0, 1, 0), (0, 0, 0, 1), (0, 0, 0, 0))
    gain = (0.0, 0.0, 0.0, 1.0)
    spread, state_cost, input_cost = (0.008, 0, 0, 0), (1e4, 0, 0, 0), 5e-5
    history = 3


def mean_return(env, act):
    total = 0.0
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=episode)
        for _ in range(EPISODE_STEPS):
            observation, reward, *_ = env.step(act(observation))
            total += reward
    return total / EPISODES


def score(plant, seed, steps):
    agent = mbsac.MSAC(plant, seed=seed, history=plant.history).learn(steps)
    env = plant()
    env.action_space.seed(0)
    optimal_command = env.optimal_commands()

    def learned_command(observation):
        if env.time == 0:
            agent.reset()
        return agent.act(observation)

    random = mean_return(env, lambda _: env.action_space.sample())
    optimal = mean_return(env, lambda _: optimal_command())
    learned = mean_return(env, learned_command)
    steady = mean_return(env, lambda _: [env.command])
    shares = [(learned - start) / (optimal - start) for start in (random, steady)]
    return random, steady, optimal, learned, *shares


def main():
    plants = {plant.__name__: plant for plant in (Oven, GustyCart, DosingPipe)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plants", nargs="+", choices=plants, default=plants)
    parser.add_argument("--seeds", nargs="+", type=int, default=[100, 101, 102])
    parser.add_argument("--steps", type=int, default=10_000)
    arguments = parser.parse_args()
    print("plant,seed,steps,random,steady,optimal,msac,from_random,from_steady")
    for name in arguments.plants:
        for seed in arguments.seeds:
            figures = (f"{figure:.5g}" for figure in score(plants[name], seed, arguments.steps))
            print(name, seed, arguments.steps, *figures, sep=",", flush=True)


if __name__ == "__main__":
    main()
