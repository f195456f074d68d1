"""The sections on whole commands, and on a rig's calls."""

import csv
import sys
import time
from statistics import median

from processes import HERE, ratios
from stepping import MAIN, WARMUP

REPEATS = 3


def _first_update(launcher, library, algo, settings, **variables):
    """Seconds from the start of a process until its first update has finished."""
    began = time.perf_counter()
    contender = launcher.contender(library, 2, **variables)
    contender.build(algo, algo, MAIN, **settings)
    contender.ask("learn", algo, WARMUP + (library != "mbsac"))
    seconds = time.perf_counter() - began
    contender.end()
    return seconds


def _against(peer, turns):
    """`turns` has the seconds of each case, and of the peer."""
    theirs = [turn[peer] for turn in turns]
    for case in [case for case in turns[0] if case != peer]:
        ours = [turn[case] for turn in turns]
        yield {
            "case": case,
            "seconds": f"{median(ours):.2f}",
            "against": peer,
            "its_seconds": f"{median(theirs):.2f}",
            "ratio": ratios(ours, theirs),
        }


def start(launcher):
    def first_updates(repeat):
        once = {"warmup": WARMUP, "initial_updates": 1}
        cases = {
            "SAC": ("mbsac", "sac", once),
            "MSAC": ("mbsac", "msac", once | {"model.initial_updates": 1}),
            "SBX's SAC": ("sbx", "sac", {"learning_starts": WARMUP}),
        }
        turn = {}
        # SBX ships without a cache, so it always starts cold unless it is given these variables.
        for name, case in cases.items():
            cache = {"JAX_COMPILATION_CACHE_DIR": str(launcher.scratch / f"{name}-{repeat}")}
            cache["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
            for state in ("cold", "warm"):
                turn[f"first update of {name}, {state}"] = _first_update(launcher, *case, **cache)
        return turn

    def answers():
        imports = "import jax, mujoco"
        return {
            imports: launcher.seconds([sys.executable, "-c", imports], 2),
            "mbsac --help": launcher.mbsac("--help", cores=2),
            "a usage error": launcher.mbsac("train", MAIN, "--set", "tua=1", cores=2, status=2),
        }

    yield from _against(
        "first update of SBX's SAC, cold", [first_updates(repeat) for repeat in range(REPEATS)]
    )
    yield from _against("import jax, mujoco", [answers() for _ in range(3 * REPEATS)])


def compare(launcher):
    """Four runs of SAC as a study on two cores, and one after the other on one core."""
    shared = "--steps", 1_500, "--eval-every", 500, "--set", "warmup=500"

    def train(seed):
        return launcher.mbsac("train", MAIN, "--algo", "sac", "--seed", seed, *shared, cores=1)

    train(0)  # Fills the compilation cache.
    study = "compare", "--envs", MAIN, "--algos", "sac", "--seeds", 4, "--out", "study", *shared
    turn = {
        "the sum of its runs": sum(map(train, range(4))),
        "mbsac compare": launcher.mbsac(*study, cores=2),
    }
    yield from _against("the sum of its runs", [turn])


def rig(launcher):
    launcher.seconds([sys.executable, HERE / "rig.py", "rig.csv"], 1)
    with (launcher.scratch / "rig.csv").open() as file:
        yield from csv.DictReader(file)
