"""Declaring a setting once, and reading it from Python, the command line or a file."""

import dataclasses
import math
import numbers
import typing
from collections.abc import Iterator, Mapping
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from mbsac.errors import UsageError, suggestion


def setting[T](default: T, meaning: str, low: float = 0, high: float = math.inf) -> T:
    """A dataclass field with its documentation and, for numbers, its inclusive range."""
    return dataclasses.field(
        default=default, metadata={"meaning": meaning, "low": low, "high": high}
    )


def parse_count(value: object) -> int:
    """Read 100000, 100_000, 1e5, 100k or 0.1M as a whole number that is not negative."""
    text = str(value).strip().lower()
    factor = {"k": 10**3, "m": 10**6}.get(text[-1:], 1)
    try:
        number = Decimal(text[:-1] if factor > 1 else text)
        if 0 <= number < 2**63 and number * factor == int(number * factor):
            return int(number * factor)
    except InvalidOperation:
        pass
    raise UsageError(f"{value!r} is not a count. Write it like 100000, 100_000, 1e5 or 100k.")


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Turn `name=value` words into a mapping."""
    for assignment in assignments:
        if "=" not in assignment:
            raise UsageError(f"{assignment!r} has no value. Write it as name=value.")
    pairs = (assignment.split("=", 1) for assignment in assignments)
    return {name.strip(): value for name, value in pairs}


def declared(config_type: type, prefix: str = "") -> Iterator[tuple[str, Any, Mapping[str, Any]]]:
    """Each setting's dotted name, type and metadata."""
    hints = typing.get_type_hints(config_type)
    for field in dataclasses.fields(config_type):
        if dataclasses.is_dataclass(hints[field.name]):
            yield from declared(hints[field.name], f"{prefix}{field.name}.")
        else:
            yield prefix + field.name, hints[field.name], field.metadata


def flatten(settings: Any, prefix: str = "") -> dict[str, Any]:
    """A config, or nested mappings of settings, as one mapping with dotted names."""
    if not isinstance(settings, Mapping):
        settings = dataclasses.asdict(settings)
    flat: dict[str, Any] = {}
    for name, value in settings.items():
        if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
            flat |= flatten(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat


def build[T](config_type: type[T], settings: Mapping[str, Any]) -> T:
    """Make a config from values or their text. Unnamed settings keep their declared defaults."""
    known = {name: (kind, metadata) for name, kind, metadata in declared(config_type)}
    values = {}
    for given, value in flatten(settings).items():
        name = given.replace("-", "_")
        if name not in known:
            hint = suggestion(name, known) or f" The settings are: {', '.join(known)}."
            raise UsageError(f"There is no setting {given!r}.{hint}")
        values[name] = _checked(name, value, *known[name])
    return _assemble(config_type, values, "")


def _assemble(config_type: Any, values: dict[str, Any], prefix: str) -> Any:
    hints = typing.get_type_hints(config_type)
    arguments = {}
    for name in (field.name for field in dataclasses.fields(config_type)):
        if dataclasses.is_dataclass(hints[name]):
            arguments[name] = _assemble(hints[name], values, f"{prefix}{name}.")
        elif prefix + name in values:
            arguments[name] = values[prefix + name]
    return config_type(**arguments)


def _checked(name: str, value: Any, kind: Any, metadata: Mapping[str, Any]) -> Any:
    low, high = metadata.get("low", -math.inf), metadata.get("high", math.inf)
    try:
        converted = _convert(value, kind)
        parts = converted if isinstance(converted, tuple) else (converted,)
        if all(low <= part <= high for part in parts if isinstance(part, numbers.Real)):
            return converted
    except ValueError, TypeError, KeyError:
        pass
    raise UsageError(f"The setting {name} must be {describe(kind, metadata)}, not {value!r}.")


def _convert(value: Any, kind: Any) -> Any:
    if typing.get_origin(kind) is Literal:
        return {choice: choice for choice in typing.get_args(kind)}[value]
    if typing.get_origin(kind) is tuple:
        parts = value.strip("()[], ").split(",") if isinstance(value, str) else value
        return tuple(_convert(part, typing.get_args(kind)[0]) for part in parts)
    if kind is bool:
        return {"true": True, "1": True, "false": False, "0": False}[str(value).lower()]
    if kind is int:
        return parse_count(value)
    if kind is float and not math.isfinite(float(value)):
        raise ValueError(value)
    return kind(value)


def describe(kind: Any, metadata: Mapping[str, Any]) -> str:
    """The values that a setting takes, in words."""
    if typing.get_origin(kind) is Literal:
        return " or ".join(typing.get_args(kind))
    if kind is bool:
        return "true or false"
    low, high = metadata.get("low", -math.inf), metadata.get("high", math.inf)
    span = f"from {low:g} to {high:g}" if high < math.inf else f"of at least {low:g}"
    if typing.get_origin(kind) is tuple:
        return f"a list of numbers {span}, such as 256,256"
    return f"{'a whole number' if kind is int else 'a number'} {span}"
