"""Instants and stretches of time, as tables and results give them."""

from typing import Any

from clusterctl.model.clock import SECOND, format_duration, format_instant, seconds
from clusterctl.model.maintenance import Unavailability


def moment(instant: int) -> str:
    """A time for people, to the second, in a form that options accept: `2026-03-02T09:00Z`."""
    return format_instant(instant // SECOND * SECOND).replace(":00Z", "Z")


def span(when: Unavailability) -> str:
    length = "onwards" if when.duration is None else f"for {format_duration(when.duration)}"
    return f"{moment(when.start)} {length}"


def when_document(when: Unavailability) -> dict[str, Any]:
    duration = None if when.duration is None else seconds(when.duration)
    return {"start": format_instant(when.start), "duration": duration}
