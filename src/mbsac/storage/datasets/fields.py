"""The fields of logged data, and the names that users know them by."""

import re
from collections.abc import Mapping
from typing import Any

from mbsac.errors import UsageError, suggestion

ALIASES = {
    "observations": ("observations", "observation", "obs"),
    "actions": ("actions", "action", "act"),
    "rewards": ("rewards", "reward"),
    "next_observations": ("next_observations", "next_observation", "next_obs"),
    "terminated": ("terminated", "terminations", "terminals", "terminal"),
    "truncated": ("truncated", "truncations", "timeouts", "timeout"),
    "episodes": ("episodes", "episode", "episode_id"),
}
FIELD_OF = {alias: field for field, aliases in ALIASES.items() for alias in aliases}
AMBIGUOUS = ("done", "dones")


def plain(name: str) -> str:
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def by_field(given: Mapping[str, Any]) -> dict[str, Any]:
    for name in given:
        if name not in FIELD_OF:
            hint = suggestion(name, FIELD_OF) or f" The fields are {', '.join(ALIASES)}."
            raise UsageError(f"Logged data has no field {name!r}.{hint}")
    return {FIELD_OF[name]: value for name, value in given.items()}


def ambiguous_ending(name: str) -> UsageError:
    return UsageError(
        f"{name!r} does not say why an episode ended. Give it as terminated if no reward could "
        "have followed, or as truncated if the episode was only cut off."
    )
