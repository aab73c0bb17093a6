"""Typed access to a JSON object of YuniKorn's. A field that is absent or null has its default."""

import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from clusterctl.formats.schema import MAX_COUNT
from clusterctl.formats.yunikorn.names import LARGEST, to_resources
from clusterctl.model.errors import InputError, Place

_INTEGER = re.compile(r"-?[0-9]{1,19}")
_OLD_RESOURCES = re.compile(r"\[(?:[^\s:]+:[0-9]{1,19} ?)*\]")
_IDS = ("allocationKey", "applicationID", "nodeID", "queuename")
_MEGABYTE = 10**6


def whole_number(value: object) -> int | None:
    """An int64, which JSON may give as a number or as text; None if it is not one."""
    if type(value) is str and _INTEGER.fullmatch(value):
        value = int(value)
    elif isinstance(value, float | Decimal) and -LARGEST <= value <= LARGEST:
        value = int(value) if value == int(value) else None
    return value if type(value) is int and -LARGEST <= value <= LARGEST else None


class Record:
    __slots__ = ("data", "file")

    def __init__(self, data: Mapping[str, Any], file: str | None = None) -> None:
        self.data = data
        self.file = file

    def error(self, cause: str, hint: str | None = None) -> InputError:
        name = next((self.data[key] for key in _IDS if type(self.data.get(key)) is str), None)
        place = Place(self.file) if self.file else None
        return InputError(f"{name[:200]}: {cause}" if name else cause, place, hint)

    def _wrong(self, key: str, expected: str) -> InputError:
        return self.error(f"`{key}` must be {expected}")

    def text(self, key: str) -> str:
        value = self.data.get(key)
        if type(value) is str:
            return value
        if value is None:
            return ""
        raise self._wrong(key, "text")

    def name(self, key: str) -> str:
        if name := self.text(key):
            return name
        raise self.error(f"a record has no `{key}`")

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.data.get(key)
        if value is None:
            return default
        if type(value) is bool:
            return value
        raise self._wrong(key, "true or false")

    def integer(self, key: str, default: int = 0) -> int:
        value = self.data.get(key)
        if value is None or value == "":
            return default
        if (number := whole_number(value)) is None:
            raise self._wrong(key, "a whole number of at most 64 bits")
        return number

    def count(self, key: str, default: int = 0, most: int = MAX_COUNT) -> int:
        if not 0 <= (number := self.integer(key, default)) <= most:
            raise self._wrong(key, f"between 0 and {most:,}")
        return number

    def instant(self, key: str) -> int | None:
        """Unix nanoseconds. Go writes a time that was never set as a negative number."""
        return max(0, self.integer(key)) or None

    def record(self, key: str) -> "Record":
        value = self.data.get(key)
        if value is not None and not isinstance(value, dict):
            raise self._wrong(key, "an object")
        return Record(value or {}, self.file)

    def records(self, key: str) -> list["Record"]:
        """A list of objects. A single object counts as a list of one."""
        value = self.data.get(key)
        items = [] if value is None else value if isinstance(value, list | tuple) else [value]
        if not all(isinstance(item, dict) for item in items):
            raise self._wrong(key, "a list of objects")
        return [Record(item, self.file) for item in items]

    def texts(self, key: str) -> dict[str, str]:
        value = self.data.get(key)
        if value is None:
            return {}
        if not isinstance(value, dict) or not all(type(each) is str for each in value.values()):
            raise self._wrong(key, "an object whose values are text")
        return value

    def resources(self, key: str) -> dict[str, int]:
        """The flat form of the REST API."""
        value = self.data.get(key)
        if type(value) is str and _OLD_RESOURCES.fullmatch(value):
            # Before 1.0 they were text, and memory was in megabytes.
            pairs = (pair.split(":") for pair in value[1:-1].split())
            return to_resources((n, int(q) * (_MEGABYTE if n == "memory" else 1)) for n, q in pairs)
        quantities = []
        for name, given in self.record(key).data.items():
            quantity = whole_number(given)
            if quantity is None or quantity < 0 or not name:
                raise self._wrong(f"{key}.{name}", "a whole number, zero or more")
            quantities.append((name, quantity))
        return to_resources(quantities)
