"""The agent: raw observations in, actions in the environment's own units out."""

import contextlib
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import jax
import numpy as np

from mbsac.agent.batches import predict
from mbsac.agent.saving import restore, save
from mbsac.algorithms import Algorithm, AlgorithmType, find_algorithm, name_of
from mbsac.config.base import Config
from mbsac.config.run import Run, Schedule, check_count, check_num_envs, check_seed, survives_json
from mbsac.config.settings import flatten
from mbsac.core.layout import Layout
from mbsac.core.replay import Transitions
from mbsac.envs.codec import Codec, FlatStep
from mbsac.envs.making import EnvLike, Source
from mbsac.envs.plant import Plant
from mbsac.errors import UsageError
from mbsac.learning.collector import Collector
from mbsac.learning.learner import Filler, Learner
from mbsac.limits import MAX_OBSERVATION_SIZE
from mbsac.model.forecast import Forecast, forecast
from mbsac.runtime.machine import configured_threads, tune_process
from mbsac.storage.checkpoint import Checkpoint
from mbsac.storage.datasets import read_log
from mbsac.storage.run_folder import Evaluation
from mbsac.training.collection import Collection, Controller
from mbsac.training.journal import Journal, OpenEpisode
from mbsac.training.loop import Attendance, Callback, train
from mbsac.training.playing import Decide, Pilot

PathLike = str | os.PathLike[str]


class Agent:
    """An algorithm, with all that it has seen and learned.

    Args:
        env: An id, `module:Id-v0`, `file.py:Name`, an instance, a factory or a vector
            environment. A rig that owns its loop gives the two spaces instead.
        algorithm: A name, `file.py:Name` or a subclass of `Algorithm`. `MSAC`, `SAC` and the
            other named classes set it for you.
        env_kwargs: Arguments for the environment's constructor.
        num_envs: Copies of the environment, each stepped in a process of its own.
        replayable: Whether an open episode may be restored by replaying its actions. By
            default only simulators of Gymnasium and dm_control are, and environments whose
            `metadata["replayable"]` is true.
        settings: Changes to the preset; `docs/settings.md` lists them.
    """

    default_algorithm: ClassVar[str] = "msac"

    def __init__(
        self,
        env: EnvLike | None = None,
        *,
        seed: int = 0,
        preset: str = "default",
        algorithm: str | AlgorithmType | None = None,
        observation_space: gym.Space | None = None,
        action_space: gym.Space | None = None,
        env_kwargs: Mapping[str, Any] | None = None,
        num_envs: int = 1,
        replayable: bool | None = None,
        **settings: Any,
    ) -> None:
        algorithm = algorithm or self.default_algorithm
        kind = find_algorithm(algorithm)
        kind.config_type.resolve(preset, settings)  # Before an expensive environment is made.
        self.algorithm_name, self.preset, self.seed = name_of(algorithm), preset, check_seed(seed)
        with self._attached(env, env_kwargs, num_envs, replayable):
            if self.collection and observation_space is None and action_space is None:
                observation_space, action_space, *_ = self.collection.plant.facts
            elif self.collection or observation_space is None or action_space is None:
                raise UsageError("Give an environment, or else observation_space and action_space.")
            assert observation_space is not None and action_space is not None
            codec = Codec(observation_space, action_space)
            config = kind.config_type.resolve(preset, settings, codec.frame_size)
            self._build(codec, kind, config, None)
        self._compile_exploration()

    @classmethod
    def from_checkpoint(
        cls, checkpoint: Checkpoint, kind: AlgorithmType, replay: bool, *attachment: Any
    ) -> Self:
        """Use `mbsac.load`."""
        agent, document = cls.__new__(cls), checkpoint.document
        agent.algorithm_name, agent.preset = document["algorithm"], document["preset"]
        agent.seed = document["seed"]
        with agent._attached(*attachment):
            restore(agent, checkpoint, kind, replay, agent._build)
            if agent.collection:
                agent.codec.check_fits(*agent.collection.plant.facts[:2])
        if agent.has_replay:
            agent._compile_exploration()
        return agent

    @contextlib.contextmanager
    def _attached(
        self,
        env: EnvLike | None,
        env_kwargs: Mapping[str, Any] | None,
        num_envs: int,
        replayable: bool | None,
    ) -> Iterator[None]:
        """Make the environment, and close it if the agent is then refused: it may be a licence."""
        self.collection: Collection | None = None
        if env is not None:
            plant = Plant(Source(env, env_kwargs or {}), check_num_envs(num_envs))
            self.collection = Collection(plant, self.seed, replayable)
        try:
            yield
        except BaseException:
            self.close()
            raise

    def _build(
        self, codec: Codec, kind: AlgorithmType, config: Config, saved: Filler | None
    ) -> None:
        self.codec, self.layout = codec, Layout(codec.frame_size, codec.action_size, config.history)
        if self.layout.observation_size > MAX_OBSERVATION_SIZE:
            raise UsageError(
                f"With its history, an observation has {self.layout.observation_size:,} numbers, "
                f"past the limit of {MAX_OBSERVATION_SIZE:,}. Shorten the history."
            )
        tune_process()
        self.learner = Learner(kind(config, self.layout), self.seed, saved)
        self.collector, self.journal = Collector(self.learner), Journal()
        self.checkpoint_ids: set[str] = set()
        """The saves that this agent wrote or came from."""
        self.has_replay = True
        self._pilots: dict[int, Pilot] = {}
        self._prediction_rng = np.random.default_rng(self.seed)

    def _compile_exploration(self) -> None:
        """No exploring step may wait for a planner to compile."""
        start = np.zeros(self.layout.observation_size, np.float32)
        self.algorithm.explore(self.learner.snapshot, start, np.random.default_rng(0))

    @property
    def algorithm(self) -> Algorithm[Any, Any]:
        return self.learner.algorithm

    @property
    def config(self) -> Any:
        """The frozen settings."""
        return self.algorithm.config

    @property
    def observation_space(self) -> gym.Space:
        return self.codec.observation_space

    @property
    def action_space(self) -> gym.Space:
        return self.codec.action_space

    @property
    def steps(self) -> int:
        """Live steps so far. Logged steps and evaluation steps are counted apart."""
        return self.learner.steps

    @property
    def logged_steps(self) -> int:
        return self.learner.logged_steps

    @property
    def eval_steps(self) -> int:
        """Environment steps that `learn` has spent on evaluation."""
        return self.journal.eval_steps

    @property
    def updates(self) -> int:
        """Critic updates so far."""
        return self.learner.work.counts["update"]

    @property
    def warming_up(self) -> bool:
        """Whether exploration is still random."""
        return self.learner.warming_up

    @property
    def evaluations(self) -> list[Evaluation]:
        """The evaluations that `learn` has made, as in `eval.csv`."""
        return list(self.journal.evaluations)

    def learn(
        self,
        steps: int,
        *,
        out: PathLike | None = None,
        eval_every: int | None = None,
        eval_episodes: int | None = None,
        eval_env: EnvLike | None = None,
        checkpoint_every: int = Schedule.checkpoint_every,
        checkpoint_minutes: float = Schedule.checkpoint_minutes,
        controller: Controller | None = None,
        callback: Callback | None = None,
        progress: bool = False,
    ) -> Self:
        """Take `steps` more steps, and return when their updates have finished.

        Args:
            out: A run folder to write. It and the `eval_` arguments each turn evaluation on;
                `eval_episodes=0` turns it off.
            eval_env: An environment to evaluate on, in place of the training one.
            controller: From an observation to an action; it replaces the random warm-up.
            callback: Called with the step and the metrics after each step. False stops the run.
            progress: Show a progress bar, or plain lines if the output is no terminal.
        """
        schedule = Schedule(eval_every, eval_episodes, checkpoint_every, checkpoint_minutes)
        total = check_count("The total of steps", self.steps + check_count("steps", steps))
        attendance = Attendance(
            Path(out).absolute() if out else None, callback, controller, eval_env, progress
        )
        self.attend(self.describe_run(total, schedule), attendance)
        return self

    def describe_run(self, steps: int, schedule: Schedule) -> Run:
        """What `config.json` records of this agent."""
        about_env: dict[str, Any] = {"env": None}
        if self.collection:
            plant = self.collection.plant
            kwargs = dict(plant.source.kwargs)
            about_env = {"env": plant.name if survives_json(kwargs) else None, "env_kwargs": kwargs}
            about_env |= {"num_envs": plant.copies, "replayable": self.collection.replayable}
        on_cpu = jax.tree.leaves(self.learner.state)[0].device.platform == "cpu"
        return Run(
            algo=self.algorithm_name,
            preset=self.preset,
            steps=steps,
            seed=self.seed,
            settings=flatten(self.config),
            schedule=schedule,
            threads=configured_threads(),
            device="cpu" if on_cpu else "gpu",
            **about_env,
        )

    def attend(self, run: Run, attendance: Attendance) -> None:
        """`learn`, for a run that is already described."""
        self._need_replay()
        if run.steps > self.steps and not self.collection:
            raise UsageError(
                "This agent has no environment to learn in. Give one when you build or load it, "
                "as in mbsac.load(path, env=...), or call act, observe and update yourself."
            )
        train(self, run, attendance)

    def act(
        self, observation: Any, *, explore: bool = False, plan: bool = False, stream: int = 0
    ) -> Any:
        """The policy's action, an exploring one, or the best that the planner finds."""
        if self.collection:
            self.collection.suspect_use()
        if explore and plan:
            raise UsageError("To plan while exploring, build the agent with planner.horizon set.")
        if explore:
            frame = self.codec.frame(observation, self.steps)
            return self.codec.from_unit(self.collector.explore(stream, frame))
        pilot = self._pilots.setdefault(stream, Pilot(self.codec, self.layout))
        return pilot.act(self.decider(plan), self._see(observation, stream))

    def decider(self, plan: bool) -> Decide:
        """The present policy or planner, on flat arrays. It holds until the next update."""
        return self.algorithm.planner(self.learner.state) if plan else self.learner.policy

    def _see(self, observation: Any, stream: int, again: bool = False) -> np.ndarray:
        """The observation with its history, from the earlier calls of `act` or of `observe`.

        If it equals the one that `act` saw last, it is the next step's, unless `again` is set
        or `observe` has given it.
        """
        frame, pilot = self.codec.frame(observation), self._pilots.get(stream)
        observed = self.collector.continuing(stream, frame).observation
        if not (pilot and pilot.last) or pilot.last[0] is observed:
            return observed
        same = again and np.array_equal(self.layout.newest(pilot.last[0]), frame)
        return pilot.last[0] if same else pilot.see(frame)

    def reset(self) -> None:
        """Start a new episode: forget the history, and leave the one that `learn` has open."""
        self._pilots.clear()
        self.collector.tails.clear()
        episodes = self.journal.episodes
        episodes |= {stream: OpenEpisode(each.number + 1) for stream, each in episodes.items()}
        if self.collection:
            self.collection.lose_place()

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: Any,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        *,
        stream: int = 0,
    ) -> None:
        """Store a step, with the action that was really applied. Each plant is one stream."""
        seen = observation, action, reward, next_observation, terminated
        flat = self.codec.flat_step(*seen, step=self.steps + 1)
        self.observe_flat(flat, flat.terminated or bool(truncated), stream)

    def observe_flat(self, flat: FlatStep, ends_episode: bool, stream: int) -> None:
        """`observe`, for a step that the codec has already checked."""
        self._need_replay()
        transition = Transitions(flat.observation, self.codec.to_unit(flat.action), *flat[2:])
        self.collector.observe(stream, transition, ends_episode)
        self._pilots.pop(stream, None)

    def update(self, seconds: float | None = None, *, wait: bool = True) -> int:
        """Do the learning that is due, and return the number of critic updates that still are.

        Args:
            seconds: Return after about this long, and keep the rest due.
            wait: If false, the updates run in the background, with the same result.
        """
        learner = self.learner
        if seconds is not None and not seconds >= 0:
            raise UsageError(f"seconds must be at least 0, not {seconds}.")
        if learner.rounds_due:
            self._need_replay()
            learner.update(math.inf if seconds is None else seconds)
        if wait:
            learner.wait()
        return 0 if seconds is None else learner.updates_due

    def prepare(self, *, plan: bool = False) -> Self:
        """Compile now what `update`, and `act(plan=True)` if asked, would on their first call."""
        if self.has_replay:
            self.learner.compile()
        if plan:
            self.decider(plan)(np.zeros(self.layout.observation_size, np.float32))
        return self

    def add_data(self, source: Any = None, **fields: Any) -> Self:
        """Store logged steps, in the plant's units. The next `learn` or `update` learns from them.

        Args:
            source: A CSV or `.npz` file, a run folder, a Minari dataset or its id, or a mapping
                of arrays.
            fields: Arrays, if there is no source; for a file, the names of its columns or arrays.
        """
        self._need_replay()
        if self.algorithm.on_policy:
            raise UsageError(
                f"{self.algorithm_name} learns only from its own policy's steps, so it cannot "
                "use logged data. Choose msac, sac, td3 or ddpg."
            )
        log = read_log(source, fields, self.codec)
        self.collector.add_log(log, self.codec.to_unit(log.actions))
        return self

    def imagine(self, observation: Any, actions: Sequence[Any]) -> Forecast:
        """What the world model expects of these actions, one after another, in the plant's units.

        Observations are flat, as `gymnasium.spaces.flatten` orders them.
        """
        model = self.algorithm.world_model(self.learner.state)
        if not self.learner.work.counts["model"]:
            raise UsageError("The world model has learned nothing yet. Call learn or update first.")
        codec, count = self.codec, len(actions)
        # Padding to a power of two keeps each new length from compiling anew.
        padded = np.zeros((1 << max(count - 1, 15).bit_length(), codec.action_size), np.float32)
        for row, action in enumerate(actions):
            padded[row] = codec.to_unit(codec.flat_action(action))
        result = forecast(model, self._see(observation, 0, again=True), padded)
        return Forecast(*(np.array(column)[:count] for column in result))

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """Stable-Baselines3's convention, for one observation or a batch of them.

        The state is None, unless the agent has a history.
        """
        if self.collection:
            self.collection.suspect_use()

        def sample(batch: np.ndarray) -> np.ndarray:
            snapshot, rng = self.learner.snapshot, self._prediction_rng
            return np.array(
                [self.algorithm.explore(snapshot, seen, rng)[0] for seen in batch], "f4"
            )

        decide = self.learner.policy if deterministic else sample
        return predict(self.codec, self.layout, decide, observation, state, episode_start)

    def save(self, path: PathLike, *, replay: bool = True) -> None:
        """Write a checkpoint folder. Without the replay it is small, and can act but not learn."""
        if replay:
            self._need_replay()
        self.checkpoint_ids.add(save(self, Path(path), replay))

    def close(self) -> None:
        """Close the environments that the agent made. It can still act."""
        if self.collection:
            self.collection.plant.close()
        self.collection = None

    def _need_replay(self) -> None:
        if not self.has_replay:
            raise UsageError(
                "This agent was saved or loaded without its replay, so it can only act, and be "
                "saved with replay=False. To go on learning, load a whole checkpoint."
            )
