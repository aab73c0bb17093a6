"""The schedd's shadows that have outlived their claims, and wait for new ones."""

from collections import deque

from clusterctl.model.fields import Instant
from clusterctl.protocols.shadows import OUTLIVES_CLAIM, Exit, is_over
from clusterctl.simulation.meter import Meter
from clusterctl.simulation.settings import Settings


class IdleShadows:
    """A shadow is known by the instant at which it was spawned."""

    def __init__(self, settings: Settings, meter: Meter) -> None:
        self._worklife = settings.shadow_worklife
        self._outlives = OUTLIVES_CLAIM[settings.shadow_reuse]
        self._meter = meter
        self._idle: deque[tuple[Instant, Instant]] = deque()

    def is_spent(self, shadow: Instant, now: Instant) -> bool:
        return is_over(self._worklife, now - shadow)

    def offer(self, shadow: Instant, result: Exit, now: Instant) -> None:
        """Keep a shadow whose claim is gone, if the policy does."""
        if result in self._outlives and not self.is_spent(shadow, now):
            self._idle.append((shadow, now))

    def take(self, now: Instant) -> Instant | None:
        while self._idle:
            if not self.is_spent(shadow := self._pop(now), now):
                return shadow
        return None

    def trim(self, wanted: int, now: Instant) -> None:
        """Let those exit that no job is left for."""
        while len(self._idle) > wanted:
            self._pop(now)

    def _pop(self, now: Instant) -> Instant:
        shadow, since = self._idle.popleft()
        end = now if self._worklife is None else min(now, shadow + self._worklife)
        self._meter.times["shadows_idle"] += max(0, end - since)
        return shadow
