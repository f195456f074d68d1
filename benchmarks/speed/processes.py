"""Starting what is timed on chosen cores, and the statistics of its times."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).parent


def spread(values):
    """The median, with the smallest and the largest."""
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def ratios(ours, theirs):
    """Each ratio is of two measurements that were taken one after the other."""
    return spread([one / other for one, other in zip(ours, theirs, strict=True)])


class Launcher(contextlib.ExitStack):
    """Its processes run in a scratch folder, and end with it."""

    def __init__(self, peers):
        super().__init__()
        self._peers = str(Path(peers).absolute())
        self.scratch = Path(self.enter_context(tempfile.TemporaryDirectory()))

    def python(self, library):
        return sys.executable if library == "mbsac" else self._peers

    def options(self, cores, **variables):
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        return {
            "cwd": self.scratch,
            "env": os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONWARNINGS": "ignore"} | variables,
            "preexec_fn": lambda: os.sched_setaffinity(0, allowed),
            "text": True,
        }

    def seconds(self, words, cores, status=0, **variables):
        """The wall time of a command that must end with `status`."""
        began = time.perf_counter()
        options = self.options(cores, **variables)
        result = subprocess.run(list(map(str, words)), capture_output=True, **options)
        if result.returncode != status:
            raise SystemExit(f"{words} ended with {result.returncode}:\n{result.stderr}")
        return time.perf_counter() - began

    def mbsac(self, *words, cores, status=0):
        return self.seconds([sys.executable, "-m", "mbsac", *words], cores, status)

    def contender(self, library, cores, **variables):
        return self.enter_context(Contender(self, library, cores, variables))


class Contender(subprocess.Popen):
    """A process that keeps one library's agents, and sleeps while the others are timed."""

    def __init__(self, launcher, library, cores, variables):
        super().__init__(
            [launcher.python(library), HERE / "contender.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            **launcher.options(cores, **variables),
        )
        self._library = library

    def ask(self, request, *arguments):
        """The result of a function of `contender.py`."""
        print(json.dumps([request, *arguments]), file=self.stdin, flush=True)
        if not (answer := self.stdout.readline()):
            raise SystemExit(f"{self._library} failed at {request}{arguments}.")
        return json.loads(answer)

    def build(self, name, algo, env, **settings):
        self.ask("build", name, self._library, algo, env, settings)

    def end(self):
        self.stdin.close()
        self.wait()
