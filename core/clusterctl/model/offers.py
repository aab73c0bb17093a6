"""Offers of free room to frameworks, and the filters that declining one leaves behind."""

from typing import NamedTuple

from clusterctl.model.fields import AgentId, FrameworkId, Instant, Name, Resources, RoleId
from clusterctl.model.maintenance import Unavailability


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


class OfferFilter(NamedTuple):
    """Keeps what a framework declined from being offered to it again for a while."""

    framework: FrameworkId
    agent: AgentId
    resources: Resources
    until: Instant
