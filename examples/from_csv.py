"""Start from last month's log, and get a policy before the first live step.

python examples/from_csv.py
"""

import csv
import sys
from pathlib import Path

import numpy as np
from heated_tank import STEPS_AN_EPISODE, HeatedTank, thermostat

import mbsac

LOG = Path("runs/tank.csv")


def write_log(batches):
    """A log as the plant's historian would give it, under the old thermostat."""
    tank = HeatedTank()
    LOG.parent.mkdir(exist_ok=True)
    with LOG.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["Batch", "Temperature", "Set point", "Flow", "Heater (W)", "Reward"])
        for batch in range(batches):
            readings, _ = tank.reset(seed=batch)
            for _ in range(STEPS_AN_EPISODE):
                power = thermostat(readings)
                following, reward, *_ = tank.step(power)
                writer.writerow([batch, *readings.values(), *power, reward])
                readings = following


def main(batches=50, **settings):
    write_log(batches)
    agent = mbsac.MSAC(HeatedTank, **settings)
    # The observations' columns are found by the Dict's keys. The others have names of their own.
    agent.add_data(LOG, actions="Heater (W)", episode="Batch")
    agent.learn(0, progress=True)
    error = -np.mean(mbsac.evaluate(agent, HeatedTank)) / STEPS_AN_EPISODE
    print(f"From {agent.logged_steps} logged steps and no live one, the error is {error:.2f} K.")
    return agent


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
