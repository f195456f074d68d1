import os
import signal
from pathlib import Path

import pytest
from hypothesis import settings

# Set before JAX starts, and inherited by the commands that tests run.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")
os.environ["PJRT_NPROC"] = os.environ["OMP_NUM_THREADS"] = "1"
# Most of the tests' time is compiling, and this halves it.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=0 --xla_cpu_parallel_codegen_split_count=1"
)
# Ray keeps to the loopback address, and reports nothing.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
# In a background job, Ctrl-C is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _compilation_cache():
    from mbsac.runtime.machine import tune_process

    tune_process()


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=["msac", "sac", "td3", "ddpg", "ppo"])
def algo(request):
    return request.param


@pytest.fixture(params=["msac", "sac", "td3", "ddpg"])
def off_policy(request):
    return request.param


@pytest.fixture
def cli(capsys):
    """Run a command in this process, and return its status and output."""
    from mbsac.cli import main

    def run(*words):
        handler, status = signal.getsignal(signal.SIGTERM), 0
        try:
            main([str(word) for word in words])
        except SystemExit as ending:
            status = ending.code
        finally:
            signal.signal(signal.SIGTERM, handler)
        return status, "".join(capsys.readouterr())

    return run
