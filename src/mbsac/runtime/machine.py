"""Threads, the device, the allocator and the compilation cache."""

import ctypes
import functools
import os
import platform
from typing import Literal

from mbsac.errors import UsageError

Device = Literal["cpu", "gpu"]

CACHE_BYTES = 2**30
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def configure(threads: int | None = None, device: Device | None = None) -> None:
    """Choose the CPU threads and the device. Call it before JAX has computed anything."""
    if threads is not None:
        if threads < 1:
            raise UsageError(f"The number of threads must be at least 1, not {threads}.")
        # XLA sizes its pool by this; it ignores OMP_NUM_THREADS.
        os.environ["PJRT_NPROC"] = str(threads)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if device is None:
        return
    import jax

    if device == "cpu":
        jax.config.update("jax_platforms", "cpu")
    try:
        jax.config.update("jax_default_device", jax.devices(device)[0])
    except RuntimeError as error:
        raise UsageError(
            "JAX finds no GPU. Use --device cpu, or, on a machine with an NVIDIA GPU, "
            "run in the mbsac checkout: pip install '.[gpu]'"
        ) from error


def configured_threads() -> int | None:
    return int(threads) if (threads := os.environ.get("PJRT_NPROC")) else None


@functools.cache
def tune_process() -> None:
    """Keep compiled code between runs, and scratch memory between calls."""
    import jax
    import platformdirs

    if jax.config.values["jax_compilation_cache_dir"] is None:
        # Whoever can write this folder can run code, so it is the user's own.
        folder = platformdirs.user_cache_path("mbsac") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each compiled call maps its scratch memory anew, and faults it in page by page.
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_TRIM_THRESHOLD, 128 * 2**20)
