"""The text of settings.md, from the dataclasses that declare the settings."""

from mbsac.config.algorithms import CONFIGS, WIDE_OBSERVATION
from mbsac.config.settings import declared, describe, flatten

INTRODUCTION = f"""\
# Settings

<!-- Written by `python docs/redraw`. -->

Give a setting as `--set name=value` on the command line, or as a keyword in Python. In Python, a
dotted name goes in a mapping: `MSAC(env, model={{"members": 2}})`. Settings count over the preset.

A `paper` cell is empty where that preset has the default's value. For observations of more than
{WIDE_OBSERVATION} numbers, MSAC's default changes {{wide}}.
"""


def text(value):
    return ",".join(map(str, value)) if isinstance(value, tuple) else str(value).lower()


def page():
    msac = CONFIGS["msac"]
    wide = msac.preset("default", WIDE_OBSERVATION + 1).items() - msac.preset("default", 1).items()
    changes = ", ".join(f"`{name}` to {text(value)}" for name, value in sorted(wide))
    lines = [INTRODUCTION.replace("{wide}", changes)]
    for algo, kind in CONFIGS.items():
        default, paper = (flatten(kind.resolve(preset, {})) for preset in ("default", "paper"))
        lines += [f"## {algo.upper()}\n", "| setting | default | paper | meaning | takes |"]
        lines.append("| --- | --- | --- | --- | --- |")
        for name, annotation, metadata in declared(kind):
            changed = text(paper[name]) if paper[name] != default[name] else ""
            takes = describe(annotation, metadata).removesuffix(", such as 256,256")
            cells = f"`{name}`", text(default[name]), changed, metadata["meaning"], takes
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)
