"""A queues.yaml, bare or in its ConfigMap: all that is wrong with it, or what it says."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from clusterctl.formats.documents import Document
from clusterctl.formats.yunikorn.queues import Partition, Problem, Problems
from clusterctl.formats.yunikorn.reader import read_partitions
from clusterctl.formats.yunikorn.tree import Value, parse_values
from clusterctl.formats.yunikorn.validation import validate
from clusterctl.model.errors import InputError, Notice, Place
from clusterctl.model.words import counted

DEFAULT_CONFIG = """
partitions:
  - name: default
    placementrules: [{name: tag, value: namespace, create: true}]
    queues: [{name: root, submitacl: "*"}]
"""
"""What an empty configuration means."""

_KEY = "queues.yaml"


class Review(NamedTuple):
    config: tuple[Partition, ...]
    """Not to be used if there are errors."""
    errors: tuple[Problem, ...]
    """Why YuniKorn would refuse the file, in the order of its lines."""
    warnings: tuple[Problem, ...]
    """Settings that it accepts, but that have no effect there or here."""

    @property
    def notices(self) -> list[Notice]:
        return [Notice(w.rule, w.subject, f"{w}; {w.fix}") for w in self.warnings]


def review(document: Document) -> Review:
    """Validate a configuration as YuniKorn does, but without stopping at the first error."""
    problems = Problems(document.file)
    values = parse_values(document.as_yaml(), problems) or parse_values(DEFAULT_CONFIG, problems)
    embedded = list(_embedded(values))
    # Of the ConfigMaps `yunikorn-defaults` and `yunikorn-configs`, the second wins.
    value = _unwrap(embedded[-1], problems) if embedded else values[0]
    partitions = read_partitions(value, problems)
    validate(partitions, problems)
    return Review(partitions, _in_order(problems.errors), _in_order(problems.warnings))


def accepted(document: Document) -> Review:
    """The review of a configuration that must be valid."""
    result = review(document)
    if not result.errors:
        return result
    first, *others = result.errors
    more = f" ({counted(len(others), 'more error')}: `clusterctl check` lists them all)"
    hint = first.fix + (more if others else "")
    raise InputError(f"{first.subject}: {first.message}", first.place, hint)


def _in_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.place.line or 0))


def _embedded(values: Iterable[Value]) -> Iterator[Value]:
    maps: list[Value] = []
    for value in values:
        items = value.get("items").data
        maps += items if isinstance(items, list) else [value]
    for each in sorted(
        maps, key=lambda m: m.get("metadata").get("name").data == "yunikorn-configs"
    ):
        if isinstance(data := each.get("data").data, dict) and _KEY in data:
            yield data[_KEY]


def _unwrap(text: Value, problems: Problems) -> Value:
    """The YAML inside a string, with the lines that it has in the file."""
    if not isinstance(text.data, str | None):
        cause = f"`{_KEY}` must hold text"
        raise InputError(cause, Place(problems.file, text.line), f"write `{_KEY}: |`")
    if text.is_literal:
        values = parse_values("\n" * (text.line or 0) + (text.data or ""), problems)
    else:
        values = parse_values(text.data or "", problems, only_line=text.line)
    return (values or parse_values(DEFAULT_CONFIG, problems))[0]
