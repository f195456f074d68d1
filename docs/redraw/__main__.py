"""Redraws all that the docs take from results/ and from the source: python docs/redraw"""

from pathlib import Path

import settings_page
from figures import FIGURES
from tables import filled

from mbsac.reports import drawing

DOCS = Path(__file__).parents[1]

(DOCS / "settings.md").write_text(settings_page.page())
for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
    page.write_text(filled(page))
with drawing.style():
    for name, draw in FIGURES.items():
        draw().savefig(DOCS / "figures" / f"{name}.png", dpi=110)
