"""What a queues.yaml says."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from clusterctl.formats.yunikorn.access import Acl, Filter
from clusterctl.model.errors import Place
from clusterctl.model.fields import EMPTY, Resources

QUEUE_NAME = re.compile(r"[a-zA-Z0-9_:#/@-]{1,64}")


class Lines(NamedTuple):
    """Where a record starts in the file, and where each of its keys is."""

    start: int | None = None
    keys: Mapping[str, int | None] = EMPTY

    def of(self, key: str) -> int | None:
        return self.keys.get(key, self.start)


class Limit(NamedTuple):
    """The most that each of some users, or each of some groups, may have in a queue."""

    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    resources: Resources = EMPTY
    applications: int = 0
    lines: Lines = Lines()


class Quota(NamedTuple):
    """What a queue sets for itself, or as a template for the queues that rules create below it."""

    guaranteed: Resources = EMPTY
    max: Resources = EMPTY
    applications: int = 0
    """The most that may run at once; 0 is no limit."""
    properties: Mapping[str, str] = EMPTY
    lines: Lines = Lines()


class Queue(NamedTuple):
    path: str
    """Dot-joined from the root, in lower case."""
    is_parent: bool = False
    children: tuple["Queue", ...] = ()
    quota: Quota = Quota()
    template: Quota | None = None
    acls: tuple[Acl, ...] = ()
    """For submitting and for administering. Either gives access."""
    limits: tuple[Limit, ...] = ()
    lines: Lines = Lines()

    def walk(self) -> Iterator["Queue"]:
        """This queue and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()


class Rule(NamedTuple):
    """A placement rule: one way to choose the queue of an application."""

    name: str
    create: bool = False
    value: str = ""
    parent: "Rule | None" = None
    filter: Filter = Filter()
    lines: Lines = Lines()


class Partition(NamedTuple):
    name: str
    root: Queue
    rules: tuple[Rule, ...] = ()
    preemption: bool = True
    binpacking: bool = False
    weights: Mapping[str, Fraction] = EMPTY
    """How much each resource counts in a node's usage."""
    lines: Lines = Lines()


class Problem(NamedTuple):
    """One thing that is wrong with a configuration, or that will not have its effect."""

    rule: str
    subject: str
    message: str
    fix: str
    place: Place

    def __str__(self) -> str:
        return f"{self.place}: {self.subject}: {self.message}"


class Problems:
    """All that is found in one file, so that one run can report it all."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.errors: list[Problem] = []
        self.warnings: list[Problem] = []

    def error(self, rule: str, subject: str, line: int | None, message: str, fix: str) -> None:
        self.errors.append(Problem(rule, subject, message, fix, Place(self.file, line)))

    def warn(self, subject: str, line: int | None, message: str, fix: str) -> None:
        self.warnings.append(
            Problem("queue-setting", subject, message, fix, Place(self.file, line))
        )
