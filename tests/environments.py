"""Environments for the tests. Most have four observations and one action."""

import contextlib
import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Reach(gym.Env):
    """Move to a target. Standing still returns about -13, and the best policy -0.7."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = spaces.Box(-1, 1, (1,))
    metadata = {"replayable": True, "render_modes": []}

    def __init__(self, length=20):
        self.length, self.steps, self.resets = length, 0, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.target = self.np_random.uniform(-1, 1, 2)
        self.time, self.resets = 0, self.resets + 1
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + 0.25 * self.push(action), -2, 2)
        self.time, self.steps = self.time + 1, self.steps + 1
        return self.observe(), self.reward(), False, self.time == self.length, {}

    def push(self, action):
        return float(action[0])

    def observe(self):
        return np.array([self.position, self.target, 0, 0])

    def reward(self):
        return -abs(self.position - self.target)


class Rig(Reach):
    """Has not opted in to replaying."""

    metadata = {}


class OddUnits(Reach):
    """Huge, tiny, constant and late channels, and an action in watts."""

    action_space = spaces.Box(0, 50, (1,), np.float64)

    def __init__(self, reward_unit=1.0, silent_steps=0):
        super().__init__()
        self.reward_unit, self.silent_steps = reward_unit, silent_steps

    def push(self, action):
        return action[0] / 25 - 1

    def observe(self):
        late = 1e3 * self.np_random.normal() if self.steps > 600 else 0
        paying = 7 * (self.steps >= self.silent_steps)
        return np.array([1e6 * (self.position + 5), 1e-6 * self.target, paying, late])

    def reward(self):
        return self.reward_unit * super().reward() * (self.steps > self.silent_steps)


class Delayed(Reach):
    """An action takes effect three steps later."""

    def reset(self, **arguments):
        self.pipe = [0.0] * 3
        return super().reset(**arguments)

    def push(self, action):
        self.pipe.append(2 * float(action[0]))
        return self.pipe.pop(0)


class Counter(Reach):
    """Counts its steps, pays 1 for each, and ends with the given flags."""

    def __init__(self, length=5, terminates=False, truncates=True, visible=True):
        super().__init__(length)
        self.flags, self.visible = (terminates, truncates), visible

    def step(self, action):
        observation, _, _, ended, info = super().step(action)
        return observation, 1, ended and self.flags[0], ended and self.flags[1], info

    def observe(self):
        return np.array([self.time, self.length, 0, 0], float) * self.visible


class Cliff(Reach):
    """A corridor that pays 1 a step, drifts right, and ends past 1."""

    def step(self, action):
        self.position += 0.15
        observation, _, _, truncated, info = super().step(action)
        return observation, 1.0, self.position > 1, truncated, info


class Faulty(Reach):
    """Goes wrong at one step. With `once`, a file, it does so in the first process only."""

    def __init__(self, fault, at=137, once=None):
        super().__init__()
        self.fault, self.at, self.once = fault, at, once and Path(once)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.steps == self.at and not (self.once and self.once.exists()):
            if self.once:
                self.once.touch()
            if self.fault == "raise":
                raise RuntimeError("the licence server is down")
            if self.fault == "observation":
                observation[1] = np.nan
            elif self.fault == "reward":
                reward = np.inf
            else:
                os.kill(os.getpid(), getattr(signal, self.fault))
        return observation, reward, *rest


class Brittle(Reach):
    """Always fails at the same point of a run's first episode."""

    def reset(self, *, seed=None, options=None):
        if not Path("first-seed").exists():
            Path("first-seed").write_text(str(seed))
        self.doomed = Path("first-seed").read_text() == str(seed)
        return super().reset(seed=seed)

    def step(self, action):
        if self.doomed and self.time == 7:
            raise RuntimeError("the solver failed")
        return super().step(action)


class Watched(Reach):
    """If WATCHED names a file that does not exist, the first process to get to step 277 writes its
    id there, and waits to be killed.
    """

    def step(self, action):
        if self.steps == 277 and "WATCHED" in os.environ:
            with contextlib.suppress(FileExistsError):
                with Path(os.environ["WATCHED"]).open("x") as signpost:
                    signpost.write(str(os.getpid()))
                time.sleep(300)
        return super().step(action)


class InPlace(Reach):
    """Returns one array, changes it in place, and writes into the action."""

    def observe(self):
        self.array = getattr(self, "array", np.zeros(4))
        self.array[:] = super().observe()
        return self.array

    def push(self, action):
        value, action[0] = float(action[0]), 99
        return value


class Nested(Reach):
    """A nested Dict whose keys come in a new order at each step, and actions of shape (2, 2)."""

    observation_space = spaces.Dict(
        [
            ("tank", spaces.Dict(level=spaces.Box(-2, 2, ()), grid=spaces.Box(-2, 2, (2, 3)))),
            ("mode", spaces.Discrete(3, start=1)),
        ]
    )
    action_space = spaces.Box(-1, 1, (2, 2))

    def push(self, action):
        assert self.action_space.contains(action)
        return float(action.mean())

    def observe(self):
        tank = [("level", self.position), ("grid", np.full((2, 3), self.target, np.float32))]
        order = 1 if self.time % 2 else -1
        return dict([("tank", dict(tank[::order])), ("mode", 1 + self.time % 3)][::order])


class Spaces(gym.Env):
    """Gives random elements of any spaces, and checks the actions."""

    def __init__(
        self, observations=Reach.observation_space, actions=Reach.action_space, reward=0.5
    ):
        self.observation_space, self.action_space, self.reward = observations, actions, reward

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), self.reward, False, False, {}


class OnlyOne(Rig):
    """Holds a licence: a second instance, or a copy, is an error."""

    alive = 0

    def __init__(self):
        assert not OnlyOne.alive
        OnlyOne.alive += 1
        super().__init__(length=30)

    def __reduce_ex__(self, protocol):
        raise TypeError("cannot be copied")

    def close(self):
        OnlyOne.alive -= 1


class Visible(Reach):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def render(self):
        return np.full((32, 48, 3), 10 * self.time, np.uint8)


if "Reach-v0" not in gym.registry:
    gym.register("Reach-v0", Reach)
