"""The life of a claim: it is granted, gets a shadow, runs one job after another, and ends."""

from collections import Counter
from collections.abc import Callable

from clusterctl.model.constraints import MACHINE
from clusterctl.model.fields import Instant, Resources
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import excess
from clusterctl.planners.timing.stopping import loses_work
from clusterctl.protocols.claims import TRANSITIONS, Cause, Phase
from clusterctl.protocols.shadows import Exit, is_over
from clusterctl.scheduling.allocator import Allocator
from clusterctl.scheduling.queues import Request
from clusterctl.simulation.backlog import Backlog
from clusterctl.simulation.meter import Meter
from clusterctl.simulation.settings import Settings
from clusterctl.simulation.shadows import IdleShadows
from clusterctl.simulation.timers import Clock, Timer

_RUNNING = (Phase.BUSY, Phase.RETIRING)


class Tenure:
    """A claim in HTCondor's sense. The ledger's `claim` is only its present job."""

    __slots__ = ("claim", "granted", "job", "phase", "shadow", "since", "size", "timer")

    def __init__(self, claim: Claim, job: Job, since: Instant) -> None:
        self.claim, self.job = claim, job
        self.size: Resources = claim.size(job)
        self.phase = Phase.UNCLAIMED
        self.since = self.granted = since
        """Since when its job has waited; once that runs, since when it has run."""
        self.shadow: Instant | None = None
        self.timer: Timer | None = None

    def move(self, cause: Cause) -> None:
        self.phase = TRANSITIONS[self.phase][cause]


class Schedd:
    """It holds every claim in the ledger, and calls `on_change` when one comes or goes."""

    def __init__(
        self,
        allocator: Allocator,
        backlog: Backlog,
        clock: Clock,
        meter: Meter,
        settings: Settings,
        on_change: Callable[[str], None],
    ) -> None:
        self._allocator, self._ledger, self._backlog = allocator, allocator.ledger, backlog
        self._clock, self._meter, self._settings = clock, meter, settings
        self._on_change = on_change
        self._tenures: dict[str, Tenure] = {}
        self._claiming = 0
        self.shadows = IdleShadows(settings, meter)
        self.refusals: Counter[str] = Counter()
        """How many more starts each agent will refuse."""
        self.dying: set[str] = set()
        for claim in self._ledger.claims.values():
            self._adopt(claim)
        for used in self._ledger.cluster.used.values():
            meter.use(used, 1)

    def _adopt(self, claim: Claim) -> None:
        job, now = self._ledger.jobs[claim.job], self._clock.now
        tenure = self._tenures[claim.id] = Tenure(claim, job, now - claim.age(now))
        tenure.phase, tenure.shadow = Phase.BUSY, tenure.since
        if job.runtime is not None:
            tenure.timer = self._clock.at(tenure.since + job.runtime, self._finish, tenure)
        if claim.phase == "terminating":
            self._retire(tenure)

    # Starting

    def begin(self, claim: Claim, since: Instant) -> None:
        """Ask the startd for room that is booked already."""
        tenure = self._tenures[claim.id] = Tenure(claim, self._ledger.jobs[claim.job], since)
        self._claiming += 1
        self._meter.use(tenure.size, 1)
        tenure.timer = self._clock.after(self._settings.claim_latency, self._granted, tenure)
        self._on_change(claim.job)

    def _granted(self, tenure: Tenure) -> None:
        self._claiming -= 1
        self._meter.counters["claims"] += 1
        self._meter.times["claiming"] += self._settings.claim_latency
        tenure.move(Cause.CLAIM)
        tenure.granted = self._clock.now
        self._activate(tenure)

    def _activate(self, tenure: Tenure) -> None:
        now = self._clock.now
        if tenure.shadow is None:
            tenure.shadow = self.shadows.take(now)
        if tenure.shadow is not None:
            self._meter.counters["shadow_reuses"] += 1
            tenure.timer = self._clock.at(now, self._start, tenure)
            return
        tenure.shadow = now
        self._meter.counters["shadows"] += 1
        self._meter.times["spawning"] += self._settings.spawn_time
        tenure.timer = self._clock.after(self._settings.spawn_time, self._start, tenure)

    def _start(self, tenure: Tenure) -> None:
        now, job = self._clock.now, tenure.job
        if self.refusals.get(tenure.claim.agent):
            self.refusals[tenure.claim.agent] -= 1
            self._abandon(tenure, Exit.NOT_STARTED)
            return
        tenure.move(Cause.START)
        self._meter.last_change = now
        self._meter.waits.setdefault(job.id, []).append(now - tenure.since)
        tenure.since, tenure.timer = now, None
        if job.runtime is not None:
            tenure.timer = self._clock.after(job.runtime, self._finish, tenure)

    # Ending well

    def _finish(self, tenure: Tenure) -> None:
        now = self._clock.now
        self._meter.counters["finished"] += 1
        tenure.move(Cause.END)
        if tenure.phase is Phase.IDLE and is_over(
            self._settings.claim_worklife, now - tenure.granted
        ):
            tenure.move(Cause.WORKLIFE)
        self._release(tenure)
        result = Exit.EXITED if tenure.phase is Phase.IDLE else Exit.CLAIM_CLOSING
        self._meter.counters[f"exit_{result}"] += 1
        if result is Exit.EXITED and (request := self._next_for(tenure)):
            self._reuse(tenure, request)
        elif tenure.shadow is not None:
            self.shadows.offer(tenure.shadow, result, now)
        self.shadows.trim(self._backlog.size + self._claiming, now)

    def _next_for(self, tenure: Tenure) -> Request | None:
        """The same user's first waiting job that fits the claim. No negotiator is asked."""
        allocator, node = self._allocator, self._ledger.nodes[tenure.claim.agent]
        self.sync_allocator()
        for request in allocator.heads(allocator.accounts.of(tenure.job)):
            shape = request.shape
            # A static slot is claimed whole, however little its first job asked for.
            if shape.job.gang or (node.slots > 1 and excess(shape.resources, tenure.size)):
                continue
            barred = request.account.limiting(shape.resources) or allocator.kept_from(request)
            if not barred and allocator.seats.fits(shape, node):
                return request
        return None

    def sync_allocator(self) -> None:
        """Tell it when a job placed now would start, so that it keeps clear of windows."""
        start = self._clock.now + self._settings.claim_latency + self._settings.spawn_time
        if self._allocator.seats.advance(start):
            self._allocator.set_windows(self._ledger.cluster.maintenance.values())

    def _reuse(self, tenure: Tenure, request: Request) -> None:
        job, agent, now = request.shape.job, tenure.claim.agent, self._clock.now
        like = request.claim or Claim(self._allocator.new_claim_id(job.id), job.id, agent)
        tenure.claim, tenure.job = like.successor(job, agent, now), job
        tenure.since = self._backlog.since(request)
        self._allocator.withdraw(request, 1)
        self._backlog.served(request, 1)
        self._allocator.place(tenure.claim)
        self._tenures[tenure.claim.id] = tenure
        self._meter.use(tenure.claim.size(job), 1)
        self._meter.counters["claim_reuses"] += 1
        if tenure.shadow is not None and self.shadows.is_spent(tenure.shadow, now):
            tenure.shadow = None
        self._activate(tenure)
        self._on_change(job.id)

    def _release(self, tenure: Tenure) -> None:
        claim = self._allocator.release(tenure.claim.id)
        del self._tenures[claim.id]
        self.dying.discard(claim.id)
        self._meter.use(claim.size(tenure.job), -1)
        self._on_change(claim.job)

    # Ending badly

    def preempt(self, name: str) -> None:
        """Tell a job to stop. It holds its room for as long as its `grace`."""
        tenure = self._tenures[name]
        if tenure.phase is Phase.BUSY and tenure.job.grace:
            self._retire(tenure)
        else:
            self.evict(name)

    def _retire(self, tenure: Tenure) -> None:
        tenure.move(Cause.PREEMPT)
        self.dying.add(tenure.claim.id)
        due = self._clock.now + (tenure.job.grace or 0)
        if tenure.timer and tenure.timer.due <= due:
            return
        if tenure.timer:
            tenure.timer.cancel()
        tenure.timer = self._clock.at(due, self.evict, tenure.claim.id)

    def evict(self, name: str, requeue: bool = True) -> None:
        """End a claim at once. Its job starts again from nothing."""
        tenure = self._tenures[name]
        if tenure.timer:
            tenure.timer.cancel()
        if tenure.claim.phase == "terminating":
            self._release(tenure)
            return
        self._claiming -= tenure.phase is Phase.UNCLAIMED
        if tenure.phase not in _RUNNING:
            self._abandon(tenure, Exit.NOT_STARTED, requeue)
            return
        now, job = self._clock.now, tenure.job
        self._meter.counters["evicted"] += 1
        if job.runtime is not None or loses_work(job):
            self._meter.lost_work += tenure.claim.size(job).get("cpus", 0) * (now - tenure.since)
        tenure.since = now
        gone = job.on_drain == "lose"
        self._meter.counters["dropped"] += gone
        self._abandon(tenure, Exit.REQUEUE, requeue and not gone)

    def _abandon(self, tenure: Tenure, result: Exit, requeue: bool = True) -> None:
        self._release(tenure)
        if requeue:
            self._backlog.add(tenure.job.id, 1, tenure.since, self._own_needs(tenure))
        if tenure.shadow is not None:
            self._meter.counters[f"exit_{result}"] += 1
            self.shadows.offer(tenure.shadow, result, self._clock.now)
        self.shadows.trim(self._backlog.size + self._claiming, self._clock.now)

    def _own_needs(self, tenure: Tenure) -> Claim | None:
        """The claim, if its successor needs something other than any instance of the job."""
        claim, job = tenure.claim, tenure.job
        if job.on_drain == "stay":
            machine = self._ledger.nodes[claim.agent].agent.machine
            claim = claim._replace(require={MACHINE: (machine,)})
        return None if self._ledger.shape_of(claim) is self._ledger.shape(job.id) else claim
