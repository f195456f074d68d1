"""The sections on environment steps a second."""

import csv
from itertools import pairwise
from statistics import median

from processes import ratios, spread

MAIN = "Walker2d-v5"
ENVS = ("Pendulum-v1", MAIN, "Humanoid-v5")
REPEATS = 5
WARMUP = 100
STEADY = {"warmup": WARMUP, "initial_updates": 0}
STEADY_MODEL = STEADY | {"model.initial_updates": 0}
WIDE = {"rollout": 5, "actor_rollout": 5, "rollout_targets": 0, "batch_size": 128}
WIDE |= {"optimiser": "adam", "hidden": (128, 128), "actor_norm": False}
WIDE |= {"critic_hidden": (128, 128), "critic_shortcuts": False}
WIDE |= {"model.members": 4, "model.hidden": (128,) * 3, "model.shortcuts": False}
WIDE |= {"model.local_noise": False, "model.calibrate": False, "model.averaging": 1}

OURS = {
    "sac": ("sac", "default", STEADY),
    "td3": ("td3", "default", STEADY),
    "ddpg": ("ddpg", "default", STEADY),
    "ppo": ("ppo", "default", {}),
    "msac": ("msac", "default", STEADY_MODEL),
    "msac wide": ("msac", "default", STEADY_MODEL | WIDE),
    "msac paper": ("msac", "paper", STEADY_MODEL),
}


def _slice(name, cores=1):
    """The steps of one measurement: whole rounds, for about a second."""
    return 2_048 if name == "ppo" else 100 * cores


def _warming(name):
    """Enough steps to compile everything."""
    return _slice(name) if name == "ppo" else WARMUP + 100


def _ready(contender, name, env):
    algo, preset, settings = OURS[name]
    contender.build(name, algo, env, preset=preset, **settings)
    contender.ask("learn", name, _warming(name))


def _by_command(launcher, name, env, cores):
    """Steps a second of `mbsac train`, from its own log. The first two slices warm it up."""
    (algo, preset, settings), every = OURS[name], _slice(name, cores)
    out = launcher.scratch / f"{name}-{env}-{cores}"
    launcher.mbsac(
        *("train", env, "--algo", algo, "--preset", preset, "--out", out),
        *("--steps", 5 * every, "--eval-every", every, "--eval-episodes", 1),
        *("--set", *(f"{key}={value}" for key, value in settings.items())),
        cores=cores,
    )
    with (out / "eval.csv").open() as file:
        clock = [float(row["train_seconds"]) for row in csv.DictReader(file)]
    return [every / (later - earlier) for earlier, later in pairwise(clock[-4:])]


def _entrants(name, ours, sbx, sb3, env):
    """SBX as it ships, the other peer (SB3's PPO, or SBX with 50 updates a call), and ours."""
    shipped, batched = {"learning_starts": WARMUP}, {"train_freq": 50, "gradient_steps": 50}
    names, algo = [name], "sac" if name == "msac" else name
    if name == "ppo":
        peers = [(sbx, name, {}), (sb3, name, {})]
    elif name == "msac":
        peers = [(sbx, algo, shipped)]
        names += ["msac wide"] * (env == MAIN) + ["msac paper"]
    else:
        peers = [(sbx, name, shipped), (sbx, f"{name} batched", shipped | batched)]
    for contender, label, settings in peers:
        contender.build(label, algo, env, **settings)
        contender.ask("learn", label, _warming(name))
    for each in names:
        _ready(ours, each, env)
    return names, [peer[:2] for peer in peers] + [(ours, each) for each in names]


def _race(launcher, algos, env, cores, matrix_rate, ours, sbx, sb3):
    for algo in algos:
        names, entrants = _entrants(algo, ours, sbx, sb3, env)
        turns = [
            [contender.ask("learn", label, _slice(algo, cores)) for contender, label in entrants]
            for _ in range(REPEATS if env == MAIN else 3)
        ]
        rates = list(zip(*turns, strict=True))
        shipped, *other = rates[: -len(names)]
        for name, own in zip(names, rates[-len(names) :], strict=True):
            operations = ours.ask("limit", "operations_a_step", name)
            by_command = env == MAIN and median(_by_command(launcher, name, env, cores))
            yield {
                "env": env,
                "cores": cores,
                "algo": name,
                "steps_a_second": round(median(own)),
                "by_command": round(by_command) if by_command else "",
                "sbx": round(median(shipped)),
                "to_sbx": ratios(own, shipped),
                "other_peer": round(median(other[0])) if other else "",
                "to_other_peer": ratios(own, other[0]) if other else "",
                "mflop_a_step": round(operations / 1e6),
                "gflops": round(matrix_rate / 1e9),
                "share_of_limit": f"{median(own) * operations / matrix_rate:.0%}",
                "limit_to_sbx": f"{matrix_rate / operations / median(shipped):.2f}",
            }


def steps(launcher, algos):
    core_rate = launcher.contender("mbsac", 1).ask("limit", "matrix_rate")
    for cores in (1, 2):
        contenders = [
            launcher.contender(library, cores) for library in ("mbsac", "sbx", "stable_baselines3")
        ]
        for env in ENVS:
            yield from _race(launcher, algos, env, cores, cores * core_rate, *contenders)


def profile(launcher):
    ours, parts = launcher.contender("mbsac", 1), ("products", "other_xla", "environment", "python")
    for name, env in [*((name, MAIN) for name in OURS), ("ppo", ENVS[-1])]:
        _ready(ours, name, env)
        shares = [f"{share:.0%}" for share in ours.ask("limit", "shares", name)]
        yield {"env": env, "algo": name} | dict(zip(parts, shares, strict=True))


def replay(launcher):
    """Each agent has a process of its own, whose peak includes filling, learning and a save."""
    sizes = {"1k": 1_000, "10k": 10_000, "1M": 1_000_000}
    for algo in ("sac", "msac"):
        contenders, stored = {label: launcher.contender("mbsac", 1) for label in sizes}, {}
        for label, contender in contenders.items():
            settings = OURS[algo][2] | {"logged_limit": 0}
            if label == "1k":
                settings["capacity"] = 1_000
            # An earlier process fills the compilation cache, since compiling has its own peak.
            warming = launcher.contender("mbsac", 1)
            for each, count in ((warming, 1_000), (contender, sizes[label])):
                each.build(label, algo, MAIN, **settings)
                stored[label] = each.ask("fill", label, count)
                each.ask("learn", label, 50)
            warming.end()
        turns = [
            [contenders[label].ask("learn", label, _slice(algo)) for label in ("10k", "1M")]
            for _ in range(REPEATS)
        ]
        peak = {}
        for label, contender in contenders.items():
            contender.ask("save", label, label)
            peak[label] = contender.ask("peak_bytes")
            contender.end()
        yield {
            "algo": algo,
            "speed_1M_to_10k": spread([large / small for small, large in turns]),
            "peak_mb_1k": round(peak["1k"] / 1e6),
            "peak_mb_1M": round(peak["1M"] / 1e6),
            "stored_mb_1M": round(stored["1M"] / 1e6),
            "growth_to_stored": f"{(peak['1M'] - peak['1k']) / stored['1M']:.2f}",
        }
