"""One run of a study. Both back ends call `complete`, each in a process of its own."""

import os
import pickle
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from mbsac.config.run import Run
from mbsac.experiments.study_folder import is_finished
from mbsac.storage.files import locked, write_atomically
from mbsac.storage.run_folder import RunFolder

ONE_THREAD = dict.fromkeys(("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_MAY_CHANGE = ("env", "algo", "steps", "replayable", "schedule", "threads")
PATIENCE = 60
"""Seconds to wait for the worker of a killed study, which saves before it ends."""


def complete(run: Run, path: Path) -> None:
    """Start, resume or extend the run. A failure is left in the folder as `error.txt`."""
    from mbsac import runs

    folder = RunFolder(path)
    try:
        with locked(path, PATIENCE):
            folder.error.unlink(missing_ok=True)
        if not folder.config.exists():
            runs.start(run, path)
        elif not is_finished(folder, run.steps):
            changes: Any = {name: getattr(run, name) for name in _MAY_CHANGE}
            runs.resume(path, **changes)
    except Exception:
        write_atomically(folder.error, traceback.format_exc())


def _stop_with_the_study() -> None:
    """The study's process holds the other end of our input, so this sees even its `kill -9`."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    sys.path[:], *job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_the_study, daemon=True).start()
    complete(*job)
