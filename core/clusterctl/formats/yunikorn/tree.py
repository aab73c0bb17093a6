"""YAML values that know their lines, and a reader that notes each fault and goes on."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from yaml.events import AliasEvent, ScalarEvent, SequenceEndEvent, SequenceStartEvent

from clusterctl.formats import events
from clusterctl.formats.events import MAX_DEPTH, Event, Stream, is_null
from clusterctl.formats.yunikorn.queues import Lines, Problems
from clusterctl.model.errors import InputError, Place, suggest

_T = TypeVar("_T")

_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "on", "y"), True),
    **dict.fromkeys(("false", "no", "off", "n"), False),
}


class Value(NamedTuple):
    data: "str | list[Value] | dict[str, Value] | None"
    line: int | None
    """For the value of a key, the line of the key."""
    is_literal: bool = False
    """A `|` block, whose lines are lines of the file."""

    def get(self, key: str) -> "Value":
        absent = Value(None, self.line)
        return self.data.get(key, absent) if isinstance(self.data, dict) else absent


class _OneLine(Stream):
    def __init__(self, source: Stream, line: int) -> None:
        super().__init__(source.file, source.next)
        self._line = line

    def place(self, event: Event) -> Place:
        return Place(self.file, self._line)


def parse_values(text: str, problems: Problems, only_line: int | None = None) -> list[Value]:
    """The documents of a text. `only_line` is where it stands, if it is a quoted string."""
    try:
        with events.parse(text, problems.file) as source:
            stream = _OneLine(source, only_line) if only_line else source
            return [_value(start, stream, problems, 0) for start in stream.documents()]
    except InputError as error:
        place = Place(problems.file, only_line) if only_line else error.place
        raise InputError(error.cause, place, error.hint) from None


def _value(event: Event, stream: Stream, problems: Problems, depth: int) -> Value:
    line = stream.place(event).line
    if type(event) is ScalarEvent:
        return Value(None if is_null(event) else event.value, line, event.style == "|")
    if depth > MAX_DEPTH or type(event) is AliasEvent:
        raise stream.error(event, f"values are nested more than {MAX_DEPTH} deep")
    if type(event) is SequenceStartEvent:
        items = []
        while type(item := stream.next()) is not SequenceEndEvent:
            items.append(_value(item, stream, problems, depth + 1))
        return Value(items, line)
    pairs: dict[str, Value] = {}
    while type(key := stream.next()) is ScalarEvent:
        at = stream.place(key).line
        if key.value in pairs:
            message = f"the key {key.value!r} is given twice"
            problems.error("queue-syntax", key.value, at, message, "remove one")
        pairs[key.value] = _value(stream.next(), stream, problems, depth + 1)._replace(line=at)
    stream.expect_end(key)
    return Value(pairs, line)


class Fields:
    """One mapping of the file. A field that is wrong is noted, and reads as if left out."""

    def __init__(
        self, value: Value, subject: str, problems: Problems, known: Collection[str] | None = None
    ) -> None:
        self.subject = subject
        self.problems = problems
        self.values = value.data if isinstance(value.data, dict) else {}
        self.lines = Lines(value.line, {key: each.line for key, each in self.values.items()})
        if not isinstance(value.data, dict | None):
            self.refuse("", "expected keys and values here", "check the indentation and dashes")
        for key in self.values:
            if known is not None and key not in known:
                self.refuse(key, f"unknown key {key!r}", suggest(key, known) or "remove it")

    def refuse(self, key: str, message: str, fix: str, rule: str = "queue-syntax") -> None:
        self.problems.error(rule, self.subject, self.lines.of(key), message, fix)

    def warn(self, key: str, message: str, fix: str) -> None:
        self.problems.warn(self.subject, self.lines.of(key), message, fix)

    def has(self, key: str) -> bool:
        return key in self.values and self.values[key].data is not None

    def mapping(self, key: str, known: Collection[str] | None = None) -> "Fields":
        value = self.values.get(key, Value(None, self.lines.start))
        return Fields(value, self.subject, self.problems, known)

    def items(self, key: str) -> list[Value]:
        data = self.values[key].data if key in self.values else None
        if not isinstance(data, list | None):
            self.refuse(key, f"`{key}` must be a list", "start each entry with a dash")
        return data if isinstance(data, list) else []

    def text(self, key: str) -> str:
        data = self.values[key].data if key in self.values else None
        if not isinstance(data, str | None):
            self.refuse(key, f"`{key}` must be a single value", "quote it if it is text")
        return data if isinstance(data, str) else ""

    def texts(self, key: str) -> tuple[str, ...]:
        entries = [item.data for item in self.items(key)]
        if not all(isinstance(entry, str) for entry in entries):
            self.refuse(key, f"`{key}` must be a list of names", "write one name after each dash")
        return tuple(entry for entry in entries if isinstance(entry, str))

    def parsed(
        self, key: str, parse: Callable[[str], _T], fix: str, rule: str = "queue-syntax"
    ) -> _T | None:
        if not self.has(key) or (not (text := self.text(key)) and self.values[key].data != ""):
            return None
        try:
            return parse(text)
        except ValueError as error:
            self.refuse(key, f"{key}: {error}", fix, rule)
            return None

    def flag(self, key: str, default: bool = False) -> bool:
        flag = self.parsed(key, _boolean, "write true or false")
        return default if flag is None else flag

    def count(self, key: str) -> int:
        return self.parsed(key, _count, "write a whole number, or 0 for no limit") or 0


def _boolean(text: str) -> bool:
    if text.lower() not in _BOOLEANS:
        raise ValueError(f"{text!r} is neither true nor false")
    return _BOOLEANS[text.lower()]


def _count(text: str) -> int:
    if not re.fullmatch(r"\+?[0-9]{1,19}", text):
        raise ValueError(f"{text!r} is not a count")
    return int(text)
