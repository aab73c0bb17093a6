"""Offers of free room to frameworks, and the filters that declining one leaves behind."""

from collections.abc import Mapping
from typing import NamedTuple

from clusterctl.model.fields import AgentId, FrameworkId, Instant, Name, Resources, RoleId
from clusterctl.model.maintenance import Unavailability
from clusterctl.model.roles import Framework


class Offer(NamedTuple):
    """Resources of one agent, held for one framework until it answers."""

    id: Name
    framework: FrameworkId
    agent: AgentId
    resources: Resources
    role: RoleId | None = None
    """The role that it is for, if not the framework's."""
    made: Instant | None = None
    unavailability: Unavailability | None = None
    """The maintenance window of the agent's machine."""
    expires: Instant | None = None
    """When it times out. Left out, it never does."""

    def role_in(self, frameworks: Mapping[str, Framework]) -> str | None:
        return self.role or frameworks[self.framework].role

    def has_expired(self, now: Instant) -> bool:
        return self.expires is not None and self.expires <= now


class OfferFilter(NamedTuple):
    """Keeps what a framework declined from being offered to it again for a while."""

    framework: FrameworkId
    agent: AgentId
    resources: Resources
    """It stops any offer that has no more than this."""
    until: Instant
