"""The options that several commands share, each declared once."""

import ast
import itertools
from typing import Annotated, Any, Literal

from tyro.conf import UseAppendAction, arg

from mbsac.config.settings import parse_assignments


def _count(meaning: str) -> Any:
    return arg(metavar="N", help=meaning, help_behavior_hint="")


def _words(metavar: str, meaning: str) -> Any:
    return arg(metavar=f"{metavar} ...", help=meaning, help_behavior_hint="")


Words = Annotated[tuple[list[str], ...], UseAppendAction]
"""An option that takes several words, and may be given several times."""

Settings = Annotated[Words, _words("NAME=VALUE", "Settings; docs/settings.md lists them.")]
EnvKwargs = Annotated[Words, _words("NAME=VALUE", "Arguments of the environment's constructor.")]
Data = Annotated[Words, _words("SOURCE", "Logged steps: .csv, .npz, a run folder, or minari:ID.")]
Columns = Annotated[Words, _words("FIELD=NAME", "A log's columns, such as observations=T,level.")]
Envs = Annotated[Words, _words("ENV", "The environments.")]
Algos = Annotated[Words, _words("ALGO", "The algorithms, or, with a study, the variants to run.")]
EvalEvery = Annotated[
    str | None, _count("Steps between evaluations; 5k unless given. 0 is the last step only.")
]
EvalEpisodes = Annotated[
    str | None, _count("Episodes of an evaluation; 10 unless given. 0 turns evaluation off.")
]
CheckpointEvery = Annotated[str | None, _count("Most steps between checkpoints; 10k unless given.")]
Threads = Annotated[int | None, _count("CPU threads; all cores unless given.")]
Device = Annotated[Literal["cpu", "gpu"], arg(help="Where the updates run.")]
Env = Annotated[
    str | None, arg(metavar="ENV", help="An environment in place of the one that the run names.")
]


def joined(words: Words) -> tuple[str, ...]:
    return tuple(itertools.chain.from_iterable(words))


def assignments(pairs: Words) -> dict[str, str]:
    return parse_assignments(list(joined(pairs)))


def literals(pairs: Words) -> dict[str, Any]:
    """Values as Python reads them, such as 3, 0.5, True or [1, 2]. Anything else stays text."""

    def literal(text: str) -> Any:
        try:
            return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
        except ValueError, SyntaxError:
            return text

    return {name: literal(text) for name, text in assignments(pairs).items()}
