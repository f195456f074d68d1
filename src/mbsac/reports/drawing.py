"""The look that all figures share."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter

PAGE_INCHES = 10.8
_PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#5d3a9b", "#555555")
GREY = "#8a93a3"


def style() -> contextlib.AbstractContextManager[None]:
    settings: Any = {
        "text.parse_math": False,  # Users' names may hold dollar signs.
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#eceef2",
        "legend.frameon": False,
    }
    return mpl.rc_context(settings)


def colour(index: int) -> str:
    """The first eight stay apart for colour-blind readers too."""
    return _PALETTE[index % len(_PALETTE)]


def dashes(index: int) -> str:
    return ("-", "--", ":", "-.")[index // len(_PALETTE) % 4]


def panels(
    titles: Sequence[str], columns: int = 3, height: float = 3.0
) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = math.ceil(len(titles) / columns)
    size = (PAGE_INCHES if columns > 1 else 7, height * rows + 0.3)
    figure = Figure(figsize=size, layout="constrained")
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(len(titles))]
    for panel, title in zip(axes, titles, strict=True):
        panel.set_title(shortened(title))
    return figure, axes


def shortened(name: str) -> str:
    return name if len(name) <= 44 else f"{name[:30]}...{name[-11:]}"


def label_steps(panel: Axes) -> None:
    panel.set_xlabel("environment steps")
    panel.xaxis.set_major_formatter(EngFormatter(sep=""))


def legend(figure: Figure, names: Sequence[str]) -> None:
    """Above the panels, with each name in the colour of its index."""
    lines = [Line2D([], [], color=colour(i), ls=dashes(i), lw=2) for i in range(len(names))]
    figure.legend(lines, [*map(shortened, names)], loc="outside upper left", ncols=5)
