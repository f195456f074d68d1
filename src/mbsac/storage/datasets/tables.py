"""Logged steps from a CSV file with one row a step."""

import csv
import itertools
import math
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from mbsac.envs.codec import Codec
from mbsac.envs.spaces import leaves
from mbsac.errors import UsageError, suggestion
from mbsac.storage.datasets.arrays import log_of_arrays
from mbsac.storage.datasets.fields import ALIASES, AMBIGUOUS, ambiguous_ending, by_field, plain
from mbsac.storage.datasets.spreadsheet import Sheet
from mbsac.storage.logs import Log

BLOCK = 4_096
Columns = dict[str, list[int]]


def log_of_table(path: Path, names: Mapping[str, Any], codec: Codec) -> Log:
    """`names` says which columns hold a field. Other fields go by their usual names."""
    named = {field: _as_list(value) for field, value in by_field(names).items()}
    reward_names = [plain(name) for name in named.get("rewards") or ALIASES["rewards"]]
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            sheet = Sheet(path, file, lambda cell: plain(cell) in reward_names)
            if not sheet.header:
                raise UsageError(
                    f"{path} has no header with a column {reward_names[-1]!r}. "
                    "Name the reward's column: reward=NAME."
                )
            return _read(sheet, _find_columns(sheet, named, codec), codec)
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error
    except csv.Error as error:
        raise UsageError(f"{path} is not a CSV file, or has an unclosed quote: {error}.") from error


def _as_list(names: Any) -> list[str]:
    return (
        [name for name in names.split(",") if name] if isinstance(names, str) else [*(names or ())]
    )


def _cell_names(space: spaces.Space) -> list[str]:
    """A name for each column that an element takes. A Discrete takes one."""
    return [
        plain(f"{name}_{index}" if math.prod(leaf.shape) > 1 else name)
        for name, leaf in leaves(space, "")
        for index in range(math.prod(leaf.shape))
    ]


def _find_columns(sheet: Sheet, named: dict[str, list[str]], codec: Codec) -> Columns:
    header = [plain(cell) for cell in sheet.header]
    spaces_of = {"actions": codec.action_space}
    spaces_of |= dict.fromkeys(("observations", "next_observations"), codec.observation_space)
    columns: Columns = {}
    for field in ALIASES:
        parts = _cell_names(spaces_of[field]) if field in spaces_of else [""]
        names = named.get(field, _usual_names(header, field, parts))
        if sorted(map(plain, names)) == sorted(parts):
            names = parts
        if len(names) != len(parts) and (names or field in ("observations", "actions")):
            raise UsageError(
                f"{sheet.path} needs {len(parts)} columns for {field}, and has {len(names)}. "
                f"Name them{_in_order(parts)}: {field}=NAME,NAME. "
                f"Its columns are: {', '.join(sheet.header)}."
            )
        if names:
            columns[field] = [_column(sheet, header, name) for name in names]
    ends = {"terminated", "truncated"} & columns.keys()
    unclear = [name for name in AMBIGUOUS if name in header]
    if unclear and "terminated" not in ends and [header.index(unclear[0])] not in columns.values():
        raise ambiguous_ending(unclear[0])
    if not (ends or {"episodes", "next_observations"} & (columns.keys() | named.keys())):
        raise UsageError(
            f"{sheet.path} does not say where episodes end. Name the column that numbers them, "
            "episode=NAME, or give an empty name if the log is one unbroken episode."
        )
    return columns


def _in_order(parts: list[str]) -> str:
    return f" in the order {', '.join(parts)}" if re.search("[a-z]", "".join(parts)) else ""


def _usual_names(header: list[str], field: str, parts: list[str]) -> list[str]:
    """Such as `reward`, `obs_0`, `obs_level`, or a Dict's key `level`."""
    bare = {"observations": [""], "actions": [""], "next_observations": ["next_"]}.get(field, [])
    aliases, by_position = "|".join(ALIASES[field]), bool(bare) and not _in_order(parts)
    numbered = [match for name in header if (match := re.fullmatch(rf"({aliases})_?(\d+)", name))]
    if numbered and by_position:
        return [match[0] for match in sorted(numbered, key=lambda match: int(match[2]))]
    for prefix in [*(f"{alias}_" for alias in ALIASES[field]), *bare]:
        if all(plain(prefix + part) in header for part in parts) and (prefix or all(parts)):
            return [plain(prefix + part) for part in parts]
    return [name for name in header if by_position and re.fullmatch(rf"({aliases})_.+", name)]


def _column(sheet: Sheet, header: list[str], name: str) -> int:
    cells, wanted = (sheet.header, name) if name in sheet.header else (header, plain(name))
    if (count := cells.count(wanted)) != 1:
        hint = "" if count else suggestion(name, sheet.header)
        raise UsageError(f"{sheet.path} has {count or 'no'} columns named {name!r}.{hint}")
    return cells.index(wanted)


def _read(sheet: Sheet, columns: Columns, codec: Codec) -> Log:
    label_column = columns.pop("episodes", None)
    numeric = list(itertools.chain.from_iterable(columns.values()))
    blocks, lines, labels = [np.empty((0, len(numeric)))], list[int](), list[str]()
    for block in itertools.batched(sheet.rows(), BLOCK, strict=False):
        blocks.append(sheet.numbers(block, numeric))
        lines += [line for line, _ in block]
        labels += [row[label_column[0]] if label_column else "0" for _, row in block]
    if label_column and "" in labels:
        raise sheet.error(lines[labels.index("")], f"has no {sheet.header[label_column[0]]!r}")
    edges = np.cumsum([len(indices) for indices in columns.values()])[:-1]
    parts = np.split(np.concatenate(blocks), edges, axis=1)
    fields: dict[str, np.ndarray] = dict(zip(columns, parts, strict=True))
    fields["episodes"] = np.array(labels)
    _fold_closing_rows(fields)

    for field, indices in columns.items():
        if np.isnan(fields[field]).any():
            row, column = np.argwhere(np.isnan(fields[field]))[0]
            raise sheet.error(lines[row], f"has no {sheet.header[indices[column]]!r}")
    if len(outside := np.argwhere(codec.far_outside(fields["actions"]))):
        row, column = outside[0]
        raise sheet.error(
            lines[row],
            f"has {fields['actions'][row, column]:g} in the column "
            f"{sheet.header[columns['actions'][column]]!r}, far outside the action's range of "
            f"{codec.low[column]:g} to {codec.high[column]:g}",
        )
    for field in {"observations", "next_observations"} & fields.keys():
        fields[field] = _elements(codec.observation_space, iter(fields[field].T))
    return log_of_arrays(fields, codec)


def _fold_closing_rows(fields: dict[str, np.ndarray]) -> None:
    """An episode may close with a row that holds only its last observation.

    Give such a row the ending of the step before it, and no reward. That step then has a next
    observation, and the row is dropped as every episode's last one is.
    """
    count = len(fields["rewards"])
    terminated, truncated = (
        fields.setdefault(name, np.zeros((count, 1))) for name in ("terminated", "truncated")
    )
    terminated[np.isnan(terminated)], truncated[np.isnan(truncated)] = 0, 0
    if "next_observations" in fields or not count:
        return
    same_episode = fields["episodes"][1:] == fields["episodes"][:-1]
    flagged = (terminated + truncated)[:, 0] > 0
    after_a_step, is_last = np.insert(same_episode, 0, False), np.append(~same_episode, True)
    ends_here = is_last | flagged | np.roll(flagged, 1)
    closing = np.flatnonzero(np.isnan(fields["actions"]).all(1) & after_a_step & ends_here)
    terminated[closing] += terminated[closing - 1]
    truncated[closing] = 1
    terminated[closing - 1] = truncated[closing - 1] = 0
    fields["rewards"][closing] = 0
    fields["actions"][closing] = fields["actions"][closing - 1]


def _elements(space: Any, columns: Iterator[np.ndarray]) -> Any:
    """A batch of the space, from its columns in order."""
    if isinstance(space, spaces.Dict):
        return {key: _elements(part, columns) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_elements(part, columns) for part in space)
    values = np.stack(list(itertools.islice(columns, math.prod(space.shape))), axis=1)
    values = values.reshape(-1, *space.shape)
    return values if isinstance(space, spaces.Box) else list(values.astype(int))
