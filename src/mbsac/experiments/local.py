"""The back end for this machine: one single-threaded process a core."""

import contextlib
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

from mbsac.config.run import Run
from mbsac.experiments import worker


class LocalBackend:
    def __init__(self) -> None:
        self.slots = os.process_cpu_count() or 1
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock, self._closed = threading.Lock(), False

    def execute(self, run: Run, path: Path) -> str | None:
        """Return when the run's process has ended, with the cause if it died."""
        path.mkdir(parents=True, exist_ok=True)
        with self._lock, (path / "log.txt").open("ab") as log:
            if self._closed:
                return None
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=os.environ | worker.ONE_THREAD,
                bufsize=0,
                start_new_session=True,  # Ctrl-C reaches it once, through `close`.
            )
            assert process.stdin is not None
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(pickle.dumps((sys.path, run, path)))
            self._running.add(process)
        status = process.wait()
        with self._lock:
            self._running.remove(process)
            process.stdin.close()
        if status == 0 or self._closed:
            return None
        return f"The process ended with the status {status}; log.txt has its output."

    def close(self) -> None:
        """Tell the runs to save and stop."""
        with self._lock:
            self._closed = True
            for process in self._running:
                assert process.stdin is not None
                process.stdin.close()
