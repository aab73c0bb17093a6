"""The objects in Mesos's JSON, read so that a wrong shape is told by where it is."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any

from clusterctl.model.clock import DAY, SECOND
from clusterctl.model.errors import InputError, Place
from clusterctl.model.fields import Instant, Resources
from clusterctl.model.resources import PORTS, UNIT, Ranges, in_order, parse_amount

_INT64 = 2**63
_LATEST = 100_000 * DAY // SECOND


class Message:
    """One JSON object. A missing or null field reads as empty, as in protobuf."""

    __slots__ = ("fields", "file", "path")

    def __init__(self, fields: Any, file: str, path: str = "") -> None:
        self.file = file
        self.path = path
        if fields is not None and type(fields) is not dict:
            raise self.fault("", "is not an object")
        self.fields: dict[str, Any] = fields or {}

    def fault(self, key: str, cause: str) -> InputError:
        subject = f"`{self._below(key)}`" if key or self.path else "the body"
        hint = "save the master's answer again, unedited"
        return InputError(f"{subject} {cause}", Place(self.file), hint)

    def _below(self, key: str) -> str:
        return ".".join(filter(None, (self.path, key)))

    def child(self, key: str) -> "Message":
        return Message(self.fields.get(key), self.file, self._below(key))

    def children(self, key: str) -> Iterator["Message"]:
        path = self._below(key)
        for index, fields in enumerate(self.items(key)):
            yield Message(fields, self.file, f"{path}[{index}]")

    def items(self, key: str) -> list[Any]:
        value = self.fields.get(key)
        if value is not None and type(value) is not list:
            raise self.fault(key, "is not a list")
        return value or []

    def text(self, key: str) -> str:
        """Text, or an id in either of its forms."""
        value = self.fields.get(key)
        if type(value) is dict:
            value = value.get("value")
        if value is not None and type(value) is not str:
            raise self.fault(key, "is not text")
        return value or ""

    def name(self, key: str) -> str:
        if name := self.text(key):
            return name
        raise self.fault(key, "is missing")

    def role(self, key: str = "role") -> str | None:
        """None for `*`, which is no role."""
        return self.checked_role(self.text(key), key)

    def checked_role(self, role: object, key: str) -> str | None:
        if type(role) is not str or (role and not all(role.split("/"))):
            raise self.fault(key, "does not name a role")
        return None if role in ("", "*") else role

    def instant(self, key: str) -> Instant | None:
        """From seconds with a fraction."""
        value = self.fields.get(key)
        if value is not None and (type(value) not in (int, Decimal) or not 0 <= value < _LATEST):
            raise self.fault(key, "is not a time in seconds")
        return int(value * SECOND) if value else None

    def nanoseconds(self, key: str) -> int | None:
        """From `{"nanoseconds": N}`, where N may be quoted."""
        if self.fields.get(key) is None:
            return None
        value: Any = self.child(key).fields.get("nanoseconds")
        if type(value) is str and re.fullmatch(r"-?[0-9]{1,19}", value):
            value = int(value)
        if type(value) not in (int, Decimal) or not -_INT64 <= value < _INT64:
            raise self.fault(f"{key}.nanoseconds", "is not a 64-bit whole number")
        return int(value)

    def resources(self, key: str) -> Resources:
        """From the flat map of `/state`, or from a list of Resource messages."""
        if type(self.fields.get(key)) is not list:
            pairs = list(self.child(key).fields.items())
        else:
            pairs = [(each.name("name"), each.resource_value()) for each in self.children(key)]
        amounts: dict[str, int] = {}
        for name, value in pairs:
            try:
                amount = _amount(name, str(value.get("value") if type(value) is dict else value))
            except ValueError as error:
                raise self.fault(f"{key}.{name}", f"is not an amount: {error}") from None
            amounts[name] = joined(amounts[name], amount) if name in amounts else amount
        return {name: amounts[name] for name in in_order(amounts) if amounts[name] and name}

    def resource_value(self) -> object:
        """The value of a Resource message, as the flat map would give it."""
        if "ranges" in self.fields:
            spans = (each.fields for each in self.child("ranges").children("range"))
            return "[" + ", ".join(f"{span.get('begin')}-{span.get('end')}" for span in spans) + "]"
        if "set" in self.fields:
            return "{" + ", ".join(map(str, self.child("set").items("item"))) + "}"
        return self.child("scalar").fields.get("value")


@lru_cache(maxsize=65536)
def _amount(name: str, text: str) -> int:
    """Sets, and ranges other than ports, count as how many items they have."""
    if text.startswith("{"):
        return UNIT * len({item.strip() for item in text.strip("{}").split(",")} - {""})
    if text.startswith("["):
        return Ranges.parse(text) if name == PORTS else int(Ranges.parse(text))
    # Before 0.28, sums of floats left specks such as -2.8e-17.
    return 0 if re.fullmatch(r"-?[0-9.]+E-([7-9]|[0-9]{2,})", text) else parse_amount(name, text)


def joined(one: int, other: int) -> int:
    """The sum of two amounts, which stays a set of ports if both are."""
    if isinstance(one, Ranges) and isinstance(other, Ranges):
        return one.union(other)
    return one + other
