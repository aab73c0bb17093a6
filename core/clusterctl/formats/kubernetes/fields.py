"""Typed access to the fields of an API object. A field that is absent or null is empty.

Whatever is wrong with a field is a `ValueError`; `Record.error` says in which object.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from clusterctl.model.clock import parse_instant
from clusterctl.model.fields import EMPTY, Instant, Labels

Json = Mapping[str, Any]

_WHOLE = re.compile(r"(-?[0-9]{1,19})(?:\.0+)?")
_FLAGS = {"true": True, "yes": True, "false": False, "no": False}


def mapping(parent: Json, *path: str) -> Json:
    for key in path:
        value = parent.get(key)
        if value is None:
            return EMPTY
        if type(value) is not dict:
            raise ValueError(f"{key} must be a mapping")
        parent = value
    return parent


def _sequence(parent: Json, key: str) -> Sequence[Any]:
    value = parent.get(key)
    if value is None:
        return ()
    if type(value) is not list:
        raise ValueError(f"{key} must be a list")
    return value


def mappings(parent: Json, key: str) -> Sequence[Json]:
    items = _sequence(parent, key)
    for item in items:
        if type(item) is not dict:
            raise ValueError(f"each item of {key} must be a mapping")
    return items


def as_text(value: object, key: str) -> str:
    """YAML that was typed by hand leaves numbers and booleans unquoted."""
    if isinstance(value, dict | list):
        raise ValueError(f"{key} must be a single value")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value)


def text(parent: Json, key: str) -> str:
    value = parent.get(key, "")
    return value if type(value) is str else as_text(value, key)


def required(parent: Json, key: str) -> str:
    if value := text(parent, key):
        return value
    raise ValueError(f"{key} is missing")


def choice(parent: Json, key: str, *allowed: str) -> str:
    """One of some words; by default the first."""
    word = text(parent, key) or allowed[0]
    if word not in allowed:
        raise ValueError(f"{key} is {word!r}, not one of {', '.join(allowed)}")
    return word


def texts(parent: Json, key: str) -> tuple[str, ...]:
    return tuple(as_text(item, key) for item in _sequence(parent, key))


def labels(parent: Json, key: str = "labels") -> Labels:
    found = mapping(parent, key)
    for value in found.values():
        if type(value) is not str:
            return {name: as_text(value, name) for name, value in found.items()}
    return found


def integer(parent: Json, key: str, default: int = 0, least: int = 0) -> int:
    value = parent.get(key)
    if value is None:
        return default
    if type(value) is not int and (whole := _WHOLE.fullmatch(as_text(value, key))):
        value = int(whole[1])
    if type(value) is not int or not least <= value < 2**32:
        raise ValueError(f"{key} must be a whole number from {least:,} up, not {value!r:.40}")
    return value


def flag(parent: Json, key: str) -> bool:
    value = parent.get(key)
    if value is None or type(value) is bool:
        return bool(value)
    word = as_text(value, key).lower()
    if word not in _FLAGS:
        raise ValueError(f"{key} must be true or false")
    return _FLAGS[word]


def instant(parent: Json, key: str) -> Instant | None:
    stamp = text(parent, key)
    return parse_instant(stamp) if stamp else None


def condition(status: Json, name: str) -> Json:
    for each in mappings(status, "conditions"):
        if each.get("type") == name:
            return each
    return EMPTY


def holds(found: Json) -> bool:
    """Whether a condition is true."""
    return found.get("status") in ("True", True)
