"""Maintenance windows, and the inverse offers that ask frameworks to give resources back."""

from collections.abc import Container, Iterable, Mapping
from typing import Literal, NamedTuple

from clusterctl.model.fields import (
    EMPTY,
    AgentId,
    Duration,
    FrameworkId,
    Instant,
    Name,
    Resources,
)

Answer = Literal["accept", "decline"]


class Unavailability(NamedTuple):
    """A stretch of time in which resources are gone."""

    start: Instant
    duration: Duration | None = None
    """Left out, it lasts for ever."""

    def overlaps(self, start: Instant, end: Instant) -> bool:
        return self.start < end and not self.is_over(start)

    def is_over(self, now: Instant) -> bool:
        return self.duration is not None and self.start + self.duration <= now


class Window(NamedTuple):
    """Machines that are to go down together. A window alone cordons nothing."""

    id: Name
    machines: tuple[Name, ...]
    unavailability: Unavailability
    down: tuple[Name, ...] = ()
    """Those of its machines that have been taken down. The others are draining."""
    addresses: Mapping[str, str] = EMPTY
    """The IP addresses of those of its machines that have no agent to tell it."""

    def problem(self) -> str | None:
        if not self.machines:
            return "it has no machines"
        if strangers := {*self.down, *self.addresses} - {*self.machines}:
            return f"{min(strangers)!r} is not one of its `machines`"
        return None

    def without(self, machines: Iterable[str]) -> "Window":
        gone = set(machines)
        return self._replace(
            machines=tuple(name for name in self.machines if name not in gone),
            down=tuple(name for name in self.down if name not in gone),
            addresses={name: ip for name, ip in self.addresses.items() if name not in gone},
        )


class InverseOffer(NamedTuple):
    """A request that a framework give resources back."""

    id: Name
    framework: FrameworkId
    unavailability: Unavailability
    agent: AgentId | None = None
    """Left out, the resources may come from anywhere."""
    resources: Resources = EMPTY
    """Empty means all."""
    claims: tuple[Name, ...] = ()
    """The particular claims that are meant, if any."""
    answer: Answer | None = None
    """Left out, it is outstanding. An answer is advice, and frees nothing."""
    answered: Instant | None = None
    refused_until: Instant | None = None
    """It is not sent again before this; by default, 5 seconds after the answer."""


def windows_by_machine(windows: Mapping[str, Window]) -> dict[str, Window]:
    return {machine: window for window in windows.values() for machine in window.machines}


class ScheduleProblem(NamedTuple):
    window: str
    cause: str
    hint: str | None = None


def schedule_problem(windows: Iterable[Window], known: Container[str]) -> ScheduleProblem | None:
    """The first thing that Mesos would refuse. Host names ignore case, unless both are `known`."""
    seen: dict[str, list[tuple[str, str]]] = {}
    for window in windows:
        if cause := window.problem():
            return ScheduleProblem(window.id, f"window {window.id!r}: {cause}")
        for name in window.machines:
            spellings = seen.setdefault(name.casefold(), [])
            for other, holder in spellings:
                if other != name and other in known and name in known:
                    continue
                if holder == window.id:
                    cause = f"the machine {name!r} is listed twice in window {holder!r}"
                    return ScheduleProblem(window.id, cause, "remove one")
                cause = f"the machine {name!r} is in two windows, {holder!r} and {window.id!r}"
                return ScheduleProblem(window.id, cause, "cancel it in one of them")
            spellings.append((name, window.id))
    return None
