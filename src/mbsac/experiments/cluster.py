"""The back end for a Ray cluster whose nodes share the study's folder."""

import os
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mbsac.config.run import Run, is_file_reference
from mbsac.config.study import Study
from mbsac.errors import UsageError, import_extra
from mbsac.experiments import worker
from mbsac.storage.files import locked, write_atomically

RETRIES = 5
PROBE_SECONDS = 120


class RayBackend:
    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        ray = self._ray = import_extra("ray", "ray")
        self._closed, self._tasks = False, list[Any]()
        try:
            ray.init(address=address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise UsageError(f"Cannot join a Ray cluster at {address}: {error}") from error
        self.slots = max(int(ray.cluster_resources().get("CPU", 1)), 1)
        # A process serves one run, since XLA's threads are set once. Ray reruns a crashed task
        # from its start, and `complete` then resumes from the checkpoint.
        self._complete = ray.remote(num_cpus=1, max_calls=1, max_retries=RETRIES)(_complete)

    def check_nodes(self, study: Study, folder: Path) -> None:
        """Every node that can take a run must see the folder, its locks, and the user's files."""
        ray, token = self._ray, folder / f".probe-{uuid.uuid4().hex}"
        strategies = import_extra("ray.util.scheduling_strategies", "ray")
        names = {name for job in study.jobs for name in (job.run.env or "", job.run.algo)}
        files = [name.rpartition(":")[0] for name in names if is_file_reference(name)]
        files += {path for job in study.jobs for path in job.run.data if Path(path).is_absolute()}
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        if not nodes:
            raise UsageError("The Ray cluster has no node with a CPU.")
        write_atomically(token, version("mbsac"))
        try:
            for node in nodes:
                there = strategies.NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
                task = ray.remote(num_cpus=0, scheduling_strategy=there)(probe).remote(token, files)
                try:
                    fault = ray.get(task, timeout=PROBE_SECONDS)
                except ray.exceptions.RayError as error:
                    fault = f"cannot run mbsac: {str(error).strip().splitlines()[-1]}"
                if fault:
                    raise UsageError(f"The Ray node {node['NodeManagerAddress']} {fault}")
        finally:
            token.unlink()

    def execute(self, run: Run, path: Path) -> str | None:
        """Return when the run has ended, with the cause if Ray gave up on it."""
        if self._closed:
            return None
        self._tasks.append(task := self._complete.remote(run, path))
        try:
            self._ray.get(task)
        except self._ray.exceptions.RayError as error:
            return None if self._closed else f"Ray gave up on the run: {type(error).__name__}"
        return None

    def close(self) -> None:
        """Cancelling interrupts a run as Ctrl-C does, so it saves."""
        self._closed = True
        for task in self._tasks:
            self._ray.cancel(task)


def _complete(run: Run, path: Path) -> None:
    os.environ.update(worker.ONE_THREAD)
    worker.complete(run, path)


def probe(token: Path, files: list[str]) -> str | None:
    """On a node: what keeps it from taking runs, if anything. The study holds the folder's lock."""
    folder = token.parent
    if not token.exists():
        return f"does not see {folder}. Put --out on storage that every node mounts at that path."
    if token.read_text() != version("mbsac"):
        return f"has mbsac {version('mbsac')}, not {token.read_text()}. Install one version on all."
    if missing := [file for file in files if not Path(file).exists()]:
        return f"does not see {missing[0]}. Put it on storage that every node mounts at that path."
    try:
        write_atomically(token, token.read_text())
        with locked(folder):
            return f"does not see this machine's file locks in {folder}. Mount it with locking on."
    except UsageError:
        return None
    except OSError as error:
        return f"cannot write to {folder}: {error.strerror}."
