"""What is scripted to happen to a cluster over time."""

from typing import NamedTuple

from clusterctl.model.fields import AgentId, Duration, Name


class Event(NamedTuple):
    """One thing that happens."""

    at: Duration
    """How long after `now`; a bare number is seconds."""
    do: Name
    agent: AgentId | None = None
    schedd: str | None = None
