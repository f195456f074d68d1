"""Importing what the user names as `path/to/file.py:Name`."""

import functools
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from mbsac.errors import UsageError, suggestion


def import_from_file(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    module = _run(Path(file).resolve())
    if not hasattr(module, name):
        raise UsageError(f"{file} defines no {name!r}.{suggestion(name, dir(module))}")
    return getattr(module, name)


@functools.cache
def _run(path: Path) -> ModuleType:
    """Run a file once. It can import its neighbours, as it could if it were run as a script."""
    name = f"{path.stem}_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.path.append(str(path.parent))
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
