"""Reading logged steps from wherever the user has them."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mbsac.envs.codec import Codec
from mbsac.errors import UsageError, import_extra
from mbsac.limits import MAX_FILE_BYTES
from mbsac.storage.checkpoint import find_checkpoint
from mbsac.storage.datasets.arrays import log_of_arrays
from mbsac.storage.datasets.fields import AMBIGUOUS, FIELD_OF, by_field
from mbsac.storage.datasets.replays import log_of_checkpoint, log_of_minari
from mbsac.storage.datasets.tables import log_of_table
from mbsac.storage.logs import Log

_KINDS = "a .csv or .npz file, a run folder, a Minari dataset (minari:ID), or arrays"


def read_log(source: Any, fields: Mapping[str, Any], codec: Codec) -> Log:
    """`fields` are arrays if there is no source, and else the file's names for the fields."""
    log = _read(source, fields, codec)
    if not len(log.rewards):
        raise UsageError(
            "The data holds no whole step. A step needs the observation that followed it: "
            "in the episode's next row, or in next_observations."
        )
    return log


def _read(source: Any, fields: Mapping[str, Any], codec: Codec) -> Log:
    if source is None or isinstance(source, Mapping):
        return log_of_arrays({**(source or {}), **by_field(fields)}, codec)
    if hasattr(source, "iterate_episodes"):
        return log_of_minari(source, codec)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(f"Logged data must be {_KINDS}, not {type(source).__name__}.")
    path = Path(source).expanduser()
    if str(source).startswith("minari:") or (path / "data" / "metadata.json").is_file():
        return log_of_minari(_open_minari(str(source), path), codec)
    if path.is_dir():
        return log_of_checkpoint(find_checkpoint(path), codec)
    if not path.is_file():
        raise UsageError(f"There is no file {source}. Logged data is {_KINDS}.")
    if path.suffix.lower() == ".npz":
        return _read_npz(path, by_field(fields), codec)
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        raise UsageError(f"Cannot read {source}. Logged data is {_KINDS}.")
    _check_size(path, path.stat().st_size)
    return log_of_table(path, fields, codec)


def _open_minari(name: str, path: Path) -> Any:
    minari = import_extra("minari", "minari")
    try:
        if name.startswith("minari:"):
            return minari.load_dataset(name.removeprefix("minari:"))
        return minari.MinariDataset(path / "data")
    except (FileNotFoundError, ValueError) as error:
        raise UsageError(f"Cannot open {name}: {error}") from error


def _read_npz(path: Path, names: Mapping[str, str], codec: Codec) -> Log:
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with np.load(path, allow_pickle=False) as arrays:
            if missing := [name for name in names.values() if name not in arrays]:
                raise UsageError(f"There is no array {missing[0]!r}. It has: {', '.join(arrays)}.")
            usual = {*FIELD_OF, *AMBIGUOUS} - {*names.values()}
            found = {name: arrays[name] for name in arrays if name in usual}
            return log_of_arrays(found | {key: arrays[name] for key, name in names.items()}, codec)
    except (zipfile.BadZipFile, ValueError) as error:
        raise UsageError(f"{path}: {error}") from error


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UsageError(
            f"{path} holds {size / 2**30:.1f} GiB, past the limit of {MAX_FILE_BYTES // 2**30}. "
            "Give its newest part."
        )
