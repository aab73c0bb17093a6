"""The work that waits: the allocator's requests, with the time at which each was made."""

from collections.abc import Callable

from clusterctl.model.fields import Instant
from clusterctl.model.jobs import Claim
from clusterctl.scheduling.allocator import Allocator
from clusterctl.scheduling.queues import Request
from clusterctl.simulation.meter import Meter


class Backlog:
    def __init__(
        self, allocator: Allocator, meter: Meter, on_arrival: Callable[[str], None]
    ) -> None:
        self._allocator = allocator
        self._meter = meter
        self._on_arrival = on_arrival
        self.size = 0
        self.of_job: dict[str, dict[Request, Instant]] = {}
        """Oldest first. A job is listed only while it waits."""

    def add(self, job: str, count: int, since: Instant, like: Claim | None = None) -> None:
        """Queue instances; given a claim with needs of its own, one that has the same."""
        if like:
            like = like._replace(id=self._allocator.new_claim_id(job))
        request = self._allocator.submit(job, count, like, age=since)
        self.of_job.setdefault(job, {})[request] = since
        self.size += count
        self._meter.queue(count)
        self._on_arrival(job)

    def since(self, request: Request) -> Instant:
        return self.of_job[request.shape.job.id][request]

    def served(self, request: Request, count: int) -> None:
        """Note instances that the allocator has taken off a request."""
        self.size -= count
        self._meter.queue(-count)
        if not request.count:
            job = request.shape.job.id
            del self.of_job[job][request]
            if not self.of_job[job]:
                del self.of_job[job]
