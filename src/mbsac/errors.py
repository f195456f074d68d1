"""The errors that mbsac raises on purpose. Each message names the cause and the fix."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class MbsacError(Exception):
    """A failure that one message explains, so the command line prints no traceback."""


class UsageError(MbsacError, ValueError):
    """Something that the caller gave is wrong. The command line exits with 2."""


class CheckpointError(UsageError):
    """A checkpoint is missing, damaged, or from a newer release."""


class NonFiniteError(MbsacError, ArithmeticError):
    """The environment or an update produced NaN or infinity. The last good state is kept."""


class DivergenceError(NonFiniteError):
    """It was an update. Resuming would only repeat it."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt `word`, or nothing if none is close."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def import_extra(module: str, extra: str, then: str = "") -> ModuleType:
    """Import an optional dependency, or name the extra that installs it, and any next command."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs mbsac's {extra!r} extra ({error}). "
            f"In the mbsac checkout, run: pip install '.[{extra}]'{then and ' && '}{then}"
        ) from error
