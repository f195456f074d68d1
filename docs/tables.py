"""Fills the tables of performance.md from results/speed/."""

import csv
import re
from pathlib import Path

DOCS = Path(__file__).parent
MARKED = re.compile(r"(<!-- table: (.+?) -->\n)(?:\|.*\n)*")


def table(description):
    """`name; heading: column, ...` shows those columns of a results file."""
    name, columns = description.split("; ")
    headings, columns = zip(*(each.split(": ") for each in columns.split(", ")), strict=True)
    with (DOCS.parent / "results" / f"{name}.csv").open() as file:
        rows = list(csv.DictReader(file))
    lines = [headings, ["---"] * len(columns), *([row[each] for each in columns] for row in rows)]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def filled(page):
    return MARKED.sub(lambda match: match[1] + table(match[2]), page.read_text())


if __name__ == "__main__":
    page = DOCS / "performance.md"
    page.write_text(filled(page))
