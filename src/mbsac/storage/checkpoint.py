"""A checkpoint on disk: a manifest, one file of arrays, and immutable segments of the replay.

Renaming the manifest commits a save. `docs/checkpoints.md` has the format.
"""

import json
import re
import uuid
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy

from mbsac.errors import CheckpointError
from mbsac.storage.files import PARTIAL, locked, write_atomically, write_json

FORMAT = 1
MANIFEST = "manifest.json"
REPLAY = "replay"
SEGMENT_BYTES = 8 * 2**20  # A save holds three copies of a segment at once.
SHORT_SEGMENT = 1_024
_FILE_NAME = re.compile(r"(state|replay/\d+)-[0-9a-f]{16}\.safetensors")

Arrays = dict[str, np.ndarray]


class RowSource(NamedTuple):
    """The rows from `start` up to `stop`, and how to `read` any span of them."""

    start: int
    stop: int
    row_bytes: int
    read: Callable[[int, int], Arrays]


class Checkpoint:
    """A committed save. `document` is what the agent wrote beside its arrays."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format"] != FORMAT:
                raise CheckpointError(
                    f"{folder} has the checkpoint format {manifest['format']}, and this release "
                    f"reads {FORMAT}. Upgrade mbsac."
                )
            self.id: str = manifest["id"]
            self.document: dict[str, Any] = manifest["agent"]
            self.state: dict[str, Any] = manifest["state"]
            self.segments: list[dict[str, Any]] | None = manifest["replay"]
        except (FileNotFoundError, NotADirectoryError) as error:
            raise CheckpointError(
                f"There is no checkpoint in {folder}. Give a run folder, or a path that "
                "agent.save wrote."
            ) from error
        except CheckpointError:
            raise
        except (ValueError, KeyError, TypeError) as error:
            raise damaged(folder / MANIFEST, "is no whole manifest") from error

    @property
    def has_replay(self) -> bool:
        """Deleting the replay's folder is one way to make a checkpoint small."""
        return self.segments == [] or (bool(self.segments) and (self.folder / REPLAY).exists())

    def arrays(self) -> Arrays:
        return self._read(self.state)

    def rows(self) -> Iterator[tuple[int, Arrays]]:
        """Each segment's first row number, and its columns."""
        for segment in self.segments or []:
            yield segment["start"], self._read(segment)

    def _read(self, entry: dict[str, Any]) -> Arrays:
        path = self.folder / entry["file"]
        if not (_FILE_NAME.fullmatch(entry["file"]) and path.is_file()):
            raise damaged(path, "is missing")
        content = path.read_bytes()
        if zlib.crc32(content) != entry["crc32"]:
            raise damaged(path, "is cut short or changed")
        return safetensors.numpy.load(content)


def damaged(path: Path, cause: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint is damaged: {path} {cause}. Copy the whole folder again."
    )


def find_checkpoint(path: Path) -> Checkpoint:
    """In the folder itself, or in a run folder."""
    inside = path / "checkpoint"
    return Checkpoint(inside if inside.is_dir() and not (path / MANIFEST).exists() else path)


def existing_checkpoint(folder: Path) -> Checkpoint | None:
    return Checkpoint(folder) if (folder / MANIFEST).exists() else None


def write_checkpoint(
    folder: Path,
    document: dict[str, Any],
    arrays: Arrays,
    rows: RowSource | None,
    ancestors: Collection[str],
) -> str:
    """Save, and return the save's id. An ancestor's segments are kept and not written again."""
    identifier = uuid.uuid4().hex[:16]

    def write(name: str, arrays: Arrays) -> dict[str, Any]:
        # safetensors scrambles an array that is not in C order.
        ordered = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        content, file = safetensors.numpy.save(ordered), f"{name}-{identifier}.safetensors"
        (folder / file).parent.mkdir(exist_ok=True)
        write_atomically(folder / file, content)
        return {"file": file, "crc32": zlib.crc32(content)}

    with locked(folder):
        old, segments = existing_checkpoint(folder), None
        try:
            if rows:
                segments = _reusable(old, rows) if old and old.id in ancestors else []
                size = max(SEGMENT_BYTES // rows.row_bytes, 1)
                for start in range(
                    segments[-1]["stop"] if segments else rows.start, rows.stop, size
                ):
                    stop = min(start + size, rows.stop)
                    entry = write(f"{REPLAY}/{start}", rows.read(start, stop))
                    segments.append({**entry, "start": start, "stop": stop})
            manifest = {"format": FORMAT, "id": identifier, "state": write("state", arrays)}
            write_json(folder / MANIFEST, {**manifest, "agent": document, "replay": segments})
        finally:
            _remove_unlisted(folder)
    return identifier


def _reusable(old: Checkpoint, rows: RowSource) -> list[dict[str, Any]]:
    """A short last segment is written again with the new rows, so frequent saves add no files."""
    segments = [segment for segment in old.segments or [] if segment["stop"] > rows.start]
    if not all((old.folder / segment["file"]).exists() for segment in segments):
        return []
    if segments and segments[-1]["stop"] - segments[-1]["start"] < SHORT_SEGMENT:
        return segments if segments[-1]["stop"] == rows.stop else segments[:-1]
    return segments


def _remove_unlisted(folder: Path) -> None:
    """Remove what earlier saves, whole or broken off, have left. Other files are the user's."""
    current = existing_checkpoint(folder)
    listed = (
        {entry["file"] for entry in [current.state, *(current.segments or [])]} if current else ()
    )
    for path in [*folder.iterdir(), *folder.glob(f"{REPLAY}/*")]:
        name = path.relative_to(folder).as_posix()
        unfinished = path.name.startswith(".") and path.suffix == PARTIAL
        if unfinished or (_FILE_NAME.fullmatch(name) and name not in listed):
            path.unlink()
