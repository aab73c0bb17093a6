"""Label selectors, in kubectl's syntax."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from clusterctl.model.fields import Labels

Operator = Literal["in", "notin", "exists", "absent", ">", "<"]

# Double quotes extend kubectl's syntax to the attributes of other schedulers, which hold any text.
_BARE = r'[^\s,()=!<>"]+'
_WORD = rf'(?:{_BARE}|"(?:[^"\\]|\\.)*")'
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD})|(?P<key>{_WORD})"
    rf"(?:\s*(?P<sign>==|=|!=|>|<)\s*(?P<value>{_WORD})?"
    rf"|\s+(?P<set>in|notin)\s*\(\s*(?P<values>(?:{_WORD}\s*(?:,\s*{_WORD}\s*)*)?)\))?)"
    r"\s*(?:,|\Z)"
)
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_SIGNS: dict[str, Operator] = {
    "=": "in",
    "==": "in",
    "!=": "notin",
    "in": "in",
    "notin": "notin",
    ">": ">",
    "<": "<",
}


class Requirement(NamedTuple):
    """One test of one label."""

    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether the label may have this value; None stands for a missing label."""
        match self.operator:
            case "in":
                return value in self.values
            case "notin":
                return value not in self.values
            case "exists":
                return value is not None
            case "absent":
                return value is None
        if value is None or not _INTEGER.fullmatch(value):
            return False
        bound = int(self.values[0])
        return int(value) > bound if self.operator == ">" else int(value) < bound

    def __str__(self) -> str:
        key, values = _quote(self.key), ",".join(map(_quote, self.values))
        if self.operator in ("exists", "absent"):
            return key if self.operator == "exists" else f"!{key}"
        if self.operator in (">", "<"):
            return f"{key}{self.operator}{values}"
        if len(self.values) == 1:
            return f"{key}{'=' if self.operator == 'in' else '!='}{values}"
        return f"{key} {self.operator} ({values})"


class Selector(NamedTuple):
    """Requirements that must all hold, such as `zone in (a,b),!spot`. With none, anything does."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        requirements = []
        position, end = 0, len(text.rstrip())
        while position < end:
            match = _REQUIREMENT.match(text, position)
            if not match:
                raise ValueError(
                    f"cannot read the selector at {text[position:].strip()!r};"
                    " write key=value, key!=value, key in (a,b), key or !key"
                )
            requirements.append(_requirement(match))
            position = match.end()
        return cls(tuple(requirements))

    @classmethod
    def of(cls, allowed: Iterable[tuple[str, Iterable[str]]]) -> "Selector":
        """The selector for pairs of a label and its allowed values."""
        return cls(tuple(Requirement(key, "in", tuple(values)) for key, values in allowed))

    def matches(self, labels: Labels) -> bool:
        return all(test.accepts(labels.get(test.key)) for test in self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


def _requirement(match: re.Match[str]) -> Requirement:
    if match["absent"]:
        return Requirement(_unquote(match["absent"]), "absent")
    key = _unquote(match["key"])
    if match["set"]:
        values = map(_unquote, re.findall(_WORD, match["values"]))
        return Requirement(key, _SIGNS[match["set"]], tuple(values))
    if not match["sign"]:
        return Requirement(key, "exists")
    value = _unquote(match["value"] or "")
    if match["sign"] in "<>" and not _INTEGER.fullmatch(value):
        raise ValueError(f"{key}{match['sign']} needs a whole number, not {value!r}")
    return Requirement(key, _SIGNS[match["sign"]], (value,))


def _quote(word: str) -> str:
    return word if re.fullmatch(_BARE, word) else json.dumps(word, ensure_ascii=False)


def _unquote(word: str) -> str:
    return str(json.loads(word, strict=False)) if word.startswith('"') else word
