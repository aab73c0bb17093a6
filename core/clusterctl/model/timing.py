"""When a drain happens, and how long its claims get."""

from typing import Literal, NamedTuple

from clusterctl.model.fields import Duration, Instant

Mode = Literal["graceful", "quick", "fast"]
"""Batch work gets its retirement and vacate time, only its vacate time, or nothing.

Other claims get their grace period, except in `fast`.
"""


class Timing(NamedTuple):
    """What the operator says about time. None of it changes which moves a plan makes."""

    mode: Mode = "graceful"
    start: Instant | None = None
    """When the first wave's window opens; by default the cluster's `now`."""
    duration: Duration | None = None
    """How long each wave's window lasts. The next wave waits for it to close."""
    service_time: Duration = 0
    """How long a wave's machines are away once they are empty."""
    deadline: Instant | None = None
    """When everything must be over, the last service included."""
    empty_by: Instant | None = None
    """When the last machine must be empty."""

    def begins(self, now: Instant) -> Instant:
        """A window may have opened in the past, but no eviction can start there."""
        return now if self.start is None else max(now, self.start)
