"""A rig that owns its loop. The tank's simulator stands in for the hardware.

python examples/rig_loop.py
"""

import sys

import numpy as np
from heated_tank import HeatedTank

import mbsac

SAFE_POWER = 5_500.0  # W


def main(steps=4_000, **settings):
    rig = HeatedTank()
    agent = mbsac.MSAC(
        observation_space=rig.observation_space, action_space=rig.action_space, **settings
    )
    agent.prepare()  # Compile now, so that no `update` overruns its time.

    readings, _ = rig.reset(seed=0)
    for _ in range(steps):
        applied = np.minimum(agent.act(readings, explore=True), SAFE_POWER)
        following, reward, terminated, truncated, _ = rig.step(applied)
        agent.observe(readings, applied, reward, following, terminated, truncated)
        agent.update(seconds=0.02)  # The time that is left before the next sample.
        readings = following
        if terminated or truncated:
            agent.save("runs/rig")  # Writes only what is new.
            readings, _ = rig.reset()

    agent.update()  # What is still due.
    agent.save("runs/rig")
    print(f"{agent.steps} steps and {agent.updates} updates are saved in runs/rig.")
    return agent


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
