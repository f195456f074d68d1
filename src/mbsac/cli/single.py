"""The commands on one run."""

import contextlib
import itertools
import json as jsonlib
import re
import shlex
import statistics
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import Positional, arg

from mbsac.cli import options
from mbsac.config.run import Run, Schedule, check_count, check_reference
from mbsac.errors import DivergenceError, UsageError


def train(
    env: Annotated[Positional[str], arg(metavar="ENV")],
    algo: Annotated[str, arg(metavar="ALGO")] = "msac",
    preset: Annotated[str, arg(metavar="PRESET")] = "default",
    steps: Annotated[str, arg(metavar="N")] = "100k",
    seed: int = 0,
    out: Annotated[Path | None, arg(metavar="DIR")] = None,
    set: options.Settings = (),
    env_kwargs: options.EnvKwargs = (),
    num_envs: int = 1,
    history: Annotated[int | None, arg(metavar="N")] = None,
    data: options.Data = (),
    columns: options.Columns = (),
    replayable: bool = False,
    eval_every: options.EvalEvery = None,
    eval_episodes: options.EvalEpisodes = None,
    checkpoint_every: options.CheckpointEvery = None,
    checkpoint_minutes: float = Schedule.checkpoint_minutes,
    threads: options.Threads = None,
    device: options.Device = "cpu",
) -> None:
    """Train an agent, and write a run folder.

    Args:
        env: A Gymnasium id, module:Id-v0, or file.py:ClassOrFactory.
        algo: msac, sac, td3, ddpg, ppo, or file.py:Name.
        preset: default, or paper for the MSAC paper's protocol.
        steps: Environment steps, such as 100000, 1e5 or 100k.
        seed: The seed of everything that is random.
        out: The run folder; a new one under runs/ unless given.
        num_envs: Copies of the environment, each in a process of its own.
        history: Past observations and actions that the agent sees, for plants with dead time.
        replayable: Let resume replay the open episode's actions. Never for real hardware.
        checkpoint_minutes: Most minutes between checkpoints.
    """
    saves = checkpoint_every or Schedule.checkpoint_every, checkpoint_minutes
    schedule: Any = eval_every, eval_episodes, *saves
    run = Run(
        env,
        algo,
        preset,
        check_count("The number of steps", steps),
        seed,
        options.assignments(set) | ({} if history is None else {"history": history}),
        options.literals(env_kwargs),
        num_envs,
        replayable or None,
        options.joined(data),
        options.assignments(columns),
        Schedule(*schedule),
        threads,
        device,
    ).checked()
    out = out or _new_folder(env, algo, seed)
    from mbsac import runs

    with _saying_how_it_ended(out):
        runs.start(run, out, progress=True)


def resume(
    folder: Annotated[Positional[Path], arg(metavar="DIR")],
    steps: Annotated[str | None, arg(metavar="N")] = None,
    env: options.Env = None,
    replayable: bool = False,
    new_episode: bool = False,
    threads: options.Threads = None,
) -> None:
    """Continue a run that stopped, or extend one that finished.

    Args:
        folder: The run folder.
        steps: The new total of steps; the run's own unless given.
        replayable: Replay the open episode's actions. Never for real hardware.
        new_episode: Leave the open episode, if the environment keeps failing in it.
    """
    changes: dict[str, Any] = {"threads": threads} if threads is not None else {}
    if steps:
        changes["steps"] = check_count("The number of steps", steps)
    if env:
        # Another environment does not inherit the permission to replay.
        changes |= {"env": check_reference(env), "replayable": None}
    if replayable:
        changes["replayable"] = True
    from mbsac import runs

    with _saying_how_it_ended(folder):
        runs.resume(folder, progress=True, new_episode=new_episode, **changes)


def evaluate(
    folder: Annotated[Positional[Path], arg(metavar="DIR")],
    episodes: Annotated[str, arg(metavar="N")] = "10",
    seed: Annotated[int | None, arg(metavar="N")] = None,
    plan: bool = False,
    video: Annotated[Path | None, arg(metavar="FILE")] = None,
    json: bool = False,
    env: options.Env = None,
    env_kwargs: options.EnvKwargs = (),
) -> None:
    """Play episodes with a trained agent, and print their returns.

    Args:
        folder: A run folder or a checkpoint.
        episodes: Episodes to play.
        seed: The episodes' seed; the run's own unless given.
        plan: Choose each action by tree search in the world model.
        video: Write the first episode to this MP4 file.
        json: Print JSON.
    """
    count = check_count("episodes", episodes, 1)
    import mbsac
    from mbsac import runs

    mbsac.configure(device="cpu")
    agent, run = runs.load_to_act(folder)
    kwargs = dict(run.env_kwargs if run and not env else {}) | options.literals(env_kwargs)
    if not (env := env or (run.env if run else None)):
        raise UsageError(f"{folder} names no environment. Give one with --env.")
    seed = agent.seed if seed is None else seed
    returns = mbsac.evaluate(agent, env, count, seed, plan=plan, env_kwargs=kwargs, video=video)
    mean, deviation = statistics.fmean(returns), statistics.pstdev(returns)
    if json:
        summary = {"return_mean": mean, "return_std": deviation, "returns": returns}
        print(jsonlib.dumps({**summary, "env": env, "step": agent.steps, "seed": seed}))
    else:
        print(f"return {mean:.6g} +- {deviation:.3g} ({count} episodes, step {agent.steps:,})")


def export(
    folder: Annotated[Positional[Path], arg(metavar="DIR")],
    file: Annotated[Positional[Path], arg(metavar="FILE.onnx")],
) -> None:
    """Write the policy as one ONNX graph, after checking it against the agent.

    Args:
        folder: A run folder or a checkpoint.
        file: The file to write.
    """
    if file.suffix.lower() != ".onnx":
        raise UsageError(f"The file's name must end in .onnx, unlike {file}.")
    import mbsac
    from mbsac import runs

    mbsac.configure(device="cpu")
    error = mbsac.export(runs.load_to_act(folder)[0], file)
    print(f"Wrote {file}. Its actions match the agent's to {error:.1e} of their range.")


def _new_folder(env: str, algo: str, seed: int) -> Path:
    parts = (re.sub(r"[^\w-]+", "-", name.rpartition(":")[2]) for name in (env, algo))
    stem = f"runs/{'-'.join(parts)}-{seed}"
    names = itertools.chain([stem], (f"{stem}.{number}" for number in itertools.count(2)))
    return next(Path(name) for name in names if not Path(name).exists())


@contextlib.contextmanager
def _saying_how_it_ended(path: Path) -> Iterator[None]:
    from mbsac.storage.checkpoint import existing_checkpoint
    from mbsac.storage.run_folder import RunFolder

    folder = RunFolder(path.absolute())
    try:
        yield
    except UsageError:
        raise
    except BaseException as error:
        if folder.config.exists() and (saved := existing_checkpoint(folder.checkpoint)):
            print(
                f"{saved.document['steps']:,} steps are saved.",
                _way_on(error, path),
                file=sys.stderr,
            )
        raise
    last = folder.read_evaluations()[-1:]
    cut = " in episodes that were cut short" if last and last[0].cut_episodes else ""
    result = f"Return {last[0].return_mean:.6g}{cut} at step {last[0].step:,}. " if last else ""
    print(f"{result}The run is in {path}.")


def _way_on(error: BaseException, path: Path) -> str:
    quoted = shlex.quote(str(path))
    if isinstance(error, DivergenceError):
        return f"To learn from them with other settings: mbsac train ENV --data {quoted} --set ..."
    repeated = " (with --new-episode if it fails again)" if isinstance(error, Exception) else ""
    return f"To go on: mbsac resume {quoted}{repeated}"
