"""A CSV file as loggers and spreadsheets write it."""

import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from mbsac.errors import UsageError

DELIMITERS = ",;\t|"
HEADER_SEARCH = 100
"""Lines of titles and notes that may stand above the header."""

_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_TIDY = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\u202f": " ", "_": "?"})
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other} '\u2019]\d{{3}})+(\{mark}\d*)?")
    for mark, other in (".,", ",.")
}


class Sheet:
    """The header is the first line with a cell that `is_header_cell` knows."""

    def __init__(self, path: Path, file: TextIO, is_header_cell: Callable[[str], bool]) -> None:
        self.path, self._decimal_mark = path, ""
        top = list(itertools.islice(file, HEADER_SEARCH))
        for skipped, delimiter in itertools.product(range(len(top)), DELIMITERS):
            self._reader = csv.reader(
                itertools.chain(top[skipped:], file), delimiter=delimiter, skipinitialspace=True
            )
            cells = next(csv.reader(top[skipped : skipped + 1], delimiter=delimiter))
            if sum(map(bool, cells)) > 2 and any(map(is_header_cell, cells)):
                self.header = [cell.strip() for cell in next(self._reader)]
                self._skipped, self._delimiter = skipped, delimiter
                return
        self.header = []

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's line number and cells, but for empty rows, comments and repeated headers."""
        width = len(self.header)
        for raw in self._reader:
            cells, line = [cell.strip() for cell in raw], self._skipped + self._reader.line_num
            if any(cells[width:]):
                raise self.error(line, f"has {len(cells)} cells, but the header has {width}")
            comment = bool(cells) and cells[0].startswith("#") and sum(map(bool, cells)) < 3
            if any(cells) and not comment and cells != self.header:
                yield line, cells + [""] * (width - len(cells))

    def numbers(self, rows: Sequence[tuple[int, list[str]]], columns: Sequence[int]) -> np.ndarray:
        """The columns of these rows, with NaN for an empty cell."""
        cells = [[row[column] for column in columns] for _, row in rows]
        self._decimal_mark = self._decimal_mark or self._find_decimal_mark(cells)
        if self._decimal_mark == ".":
            try:
                if np.isfinite(values := np.array(cells, float)).all():
                    return values
            except ValueError:
                pass  # Cell by cell is slower, but reads more and can name the line.
        return np.array(
            [[self._number(line, column, row[column]) for column in columns] for line, row in rows]
        )

    def _find_decimal_mark(self, cells: list[list[str]]) -> str:
        """The first number that can be read in only one way decides."""
        has_comma = False
        for cell in itertools.chain.from_iterable(cells):
            has_comma |= "," in cell
            for mark, other in (".,", ",."):
                if mark in cell and not _GROUPED[other].fullmatch(cell):
                    return mark
        if has_comma and self._delimiter != ";":
            return "?"
        return "," if has_comma else "."

    def _number(self, line: int, column: int, cell: str) -> float:
        text, mark = _TRUTH.get(cell.casefold(), cell).translate(_TIDY), self._decimal_mark
        if mark == "?" and "," in text:
            cause = "could have a decimal comma or a thousands separator; write it without a comma"
        else:
            if mark != "?" and _GROUPED[mark].fullmatch(text):
                text = re.sub(rf"[^-+\d{mark}]", "", text)
            cause = "is not a number"
            try:
                value = float(text.translate({44: 46, 46: 44}) if mark == "," else text or "nan")
                if np.isfinite(value) or not text:
                    return value
            except ValueError:
                if not text:
                    return np.nan
                if re.fullmatch(r"[-+\d.,]+", text):
                    cause += f" with this file's decimal mark {mark!r}"
        raise self.error(line, f"has {cell!r} in the column {self.header[column]!r}, which {cause}")

    def error(self, line: int, cause: str) -> UsageError:
        return UsageError(f"Line {line} of {self.path} {cause}.")
