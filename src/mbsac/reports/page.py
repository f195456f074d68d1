"""An HTML page that needs no other file. All text that goes into it is escaped here."""

import base64
import io
import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mbsac.storage.files import write_atomically

DOTS_PER_INCH = 130
_STYLE = """
body { font: 15px/1.55 system-ui, sans-serif; color: #1d2433; background: #fff;
       max-width: 1040px; margin: 2.5rem auto; padding: 0 1.2rem; overflow-wrap: anywhere }
h1 { font-size: 1.7rem; margin-bottom: .3rem }
h2 { font-size: 1.2rem; margin: 2.4rem 0 .4rem; padding-top: .9rem; border-top: 1px solid #dde1e8 }
p { color: #465063; max-width: 52rem }
p.alert { color: #7a2a0b; background: #fdf1e7; padding: .6rem .9rem; border-radius: 4px }
img { display: block; max-width: 100%; height: auto; margin: .8rem 0 }
table { border-collapse: collapse; margin: .8rem 0; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem 1.4rem .3rem 0 }
th { border-bottom: 1.5px solid #1d2433 } td { border-bottom: 1px solid #e8ebf0 }
summary { cursor: pointer; color: #2456a6; margin: .6rem 0 }
"""


def number(value: Any) -> str:
    """Four digits or the whole part, whichever is longer."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


class Page:
    def __init__(self, folder: Path, title: str) -> None:
        self._folder, self._title = folder, escape(title)
        self._parts: list[str] = []
        self._pictures: dict[str, bytes] = {}

    def heading(self, text: str) -> None:
        self._parts.append(f"<h2>{escape(text)}</h2>")

    def text(self, text: str) -> None:
        self._parts.append(f"<p>{escape(text)}</p>")

    def alert(self, text: str) -> None:
        self._parts.append(f'<p class="alert">{escape(text)}</p>')

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Any]], folded: str = "") -> None:
        """A `folded` table shows only that text until it is opened."""

        def line(tag: str, cells: Sequence[Any]) -> str:
            return f"<tr>{''.join(f'<{tag}>{escape(str(cell))}</{tag}>' for cell in cells)}</tr>"

        table = f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"
        summary = f"<summary>{escape(folded)}</summary>"
        self._parts.append(f"<details>{summary}{table}</details>" if folded else table)

    def figure(self, name: str, figure: Figure, description: str) -> None:
        picture = io.BytesIO()
        figure.savefig(picture, format="png", dpi=DOTS_PER_INCH)
        self._pictures[f"{name}.png"] = picture.getvalue()
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        width = round(96 * figure.get_figwidth())
        self._parts.append(f'<img alt="{escape(description)}" width="{width}" src="{source}">')

    def write(self) -> Path:
        (self._folder / "figures").mkdir(exist_ok=True)
        for name, picture in self._pictures.items():
            write_atomically(self._folder / "figures" / name, picture)
        head = (
            '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
            '<meta name="viewport" content="width=device-width, initial-scale=1">'
            f"<title>{self._title}</title><style>{_STYLE}</style><h1>{self._title}</h1>"
        )
        path = self._folder / "report.html"
        write_atomically(path, "\n".join([head, *self._parts, "</html>\n"]))
        return path
