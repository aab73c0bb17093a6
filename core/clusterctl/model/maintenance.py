"""Maintenance windows, and the inverse offers that ask frameworks to give resources back."""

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


class Unavailability(NamedTuple):
    """A stretch of time in which resources are gone."""

    start: Instant
    duration: Duration | None = None
    """Left out, it lasts for ever."""

    def overlaps(self, start: Instant, end: Instant) -> bool:
        return self.start < end and (self.duration is None or start < self.start + self.duration)


class Window(NamedTuple):
    """Machines that are to go down together. A window alone cordons nothing."""

    id: Name
    machines: tuple[Name, ...]
    unavailability: Unavailability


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
    answer: Literal["accept", "decline"] | None = None
    answered: Instant | None = None
