"""Times mbsac beside SBX and Stable-Baselines3, on an idle Linux machine with two cores or more.

    make bench                      # all sections, about 45 minutes
    make bench SECTIONS="start rig"

Each section prints its table, and writes it to results/speed/SECTION.csv.
"""

import argparse
import csv
from functools import partial
from pathlib import Path

import commands
import stepping
from processes import Launcher
from rich.console import Console
from rich.table import Table

RESULTS = Path(__file__).parents[2] / "results" / "speed"
SECTIONS = {
    "steps": partial(stepping.steps, algos=("sac", "td3", "ddpg")),
    "ppo": partial(stepping.steps, algos=("ppo",)),
    "msac": partial(stepping.steps, algos=("msac",)),
    "profile": stepping.profile,
    "replay": stepping.replay,
    "start": commands.start,
    "compare": commands.compare,
    "rig": commands.rig,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peers", required=True, help="the Python that has the peers")
    parser.add_argument("sections", nargs="*", help=f"some of: {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(SECTIONS):
        parser.error(f"There is no section {unknown.pop()}. Choose from {', '.join(SECTIONS)}.")
    RESULTS.mkdir(parents=True, exist_ok=True)
    for name in arguments.sections or SECTIONS:
        with Launcher(arguments.peers) as launcher, Console().status(f"Timing: {name}"):
            rows = list(SECTIONS[name](launcher))
        with (RESULTS / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
        table = Table(*rows[0], title=name)
        for row in rows:
            table.add_row(*map(str, row.values()))
        Console(width=160).print(table)


main()
