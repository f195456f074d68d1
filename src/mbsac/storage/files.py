"""Writing files so that a kill or a second process cannot damage them."""

import contextlib
import csv
import io
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mbsac.errors import UsageError

PARTIAL = ".partial"


def write_atomically(path: Path, content: bytes | str) -> None:
    """The file has its old content or the whole of the new, also after a power cut."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_json(path: Path, document: Any) -> None:
    """What JSON cannot hold, such as an object among an environment's arguments, becomes text."""
    write_atomically(path, json.dumps(document, indent=1, default=repr, skipkeys=True) + "\n")


@contextlib.contextmanager
def reading_json(path: Path, format_version: int) -> Iterator[dict[str, Any]]:
    """A file's document. What is wrong with it, also inside the block, is one clear error."""
    try:
        document = json.loads(path.read_bytes())
        if document["format"] != format_version:
            raise ValueError(f"it has the format {document['format']}; upgrade mbsac")
        yield document
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from error


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_atomically(path, text.getvalue())


@contextlib.contextmanager
def locked(folder: Path, patience: float = 0) -> Iterator[None]:
    """Create the folder and be its only writer. The lock ends with the process, however it ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise UsageError(
            f"Cannot make the folder {folder}: {error.strerror}. Choose another."
        ) from error
    lock = FileLock(folder / ".lock", timeout=patience)
    try:
        lock.acquire()
    except Timeout as error:
        raise UsageError(
            f"Another process is writing to {folder}. Wait for it, or choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()
