"""A snapshot run forward in time: arrivals, allocation cycles, outages and preemption."""

from collections import Counter
from collections.abc import Callable, Mapping
from math import log
from random import Random
from typing import NamedTuple

from clusterctl.formats.snapshot import Places
from clusterctl.model.allocations import Waiting
from clusterctl.model.cluster import Cluster
from clusterctl.model.fields import Duration, Instant, Resources
from clusterctl.model.jobs import Claim
from clusterctl.model.maintenance import Window
from clusterctl.model.resources import total
from clusterctl.model.scenario import Event
from clusterctl.model.verdicts import DEFAULT_EFFORT, Effort, Progress, Verdict, no_progress
from clusterctl.model.words import counted
from clusterctl.placement.ledger import Ledger
from clusterctl.planners.allocate.room import UNKNOWN
from clusterctl.planners.allocate.waiting import explain_waiting
from clusterctl.protocols.shadows import Exit
from clusterctl.scheduling.allocator import Allocator
from clusterctl.simulation import preemptor
from clusterctl.simulation.backlog import Backlog
from clusterctl.simulation.meter import Meter, Sample, Waits
from clusterctl.simulation.schedd import Schedd
from clusterctl.simulation.script import Cue, read_script
from clusterctl.simulation.settings import Settings
from clusterctl.simulation.timers import Clock

_COUNTERS = (
    *("claims", "claim_reuses", "shadows", "shadow_reuses"),
    *("submitted", "started", "finished", "evicted", "dropped", "running", "waiting"),
    *(f"exit_{result}" for result in Exit),
    *("cycles", "events"),
)
_TIMES = ("claiming", "spawning", "shadows_idle", "scheduler_blocked")
_EVENTS_PER_REPORT = 4096


class Simulation(NamedTuple):
    verdict: Verdict
    settings: Settings
    duration: Duration
    limit: int | None
    """The effort, if it ran out before the run ended."""
    counters: Mapping[str, int]
    overhead: Mapping[str, Duration]
    waits: Waits
    job_waits: Mapping[str, Waits]
    lost_work: int
    """Thousandths of a cpu, times nanoseconds."""
    capacity: Resources
    samples: list[Sample]
    preemptions: list[preemptor.Happening]
    unplaced: list[Waiting]
    """What still waits when nothing more can happen. Empty if the run was stopped."""
    open_ended: list[str]
    """Batch jobs that run and have no `runtime`: they will free their room, nobody knows when."""


def simulate(
    cluster: Cluster,
    settings: Settings | None = None,
    *,
    effort: int = DEFAULT_EFFORT,
    places: Places | None = None,
    progress: Progress = no_progress,
) -> Simulation:
    """Run until nothing more can happen. It fails if work is then still waiting."""
    simulator = Simulator(cluster, settings or Settings.for_cluster(cluster), effort)
    return simulator.run(read_script(cluster, "simulate", places), progress)


class Simulator:
    def __init__(self, cluster: Cluster, settings: Settings, effort: int = DEFAULT_EFFORT) -> None:
        self._cluster, self._settings, self._limit = cluster, settings, effort
        self._effort = Effort(effort)
        self.clock = clock = Clock(cluster.now)
        self.meter = meter = Meter(clock)
        self.allocator = allocator = Allocator(Ledger(cluster))
        self.backlog = backlog = Backlog(allocator, meter, self._arrived)
        self.schedd = schedd = Schedd(allocator, backlog, clock, meter, settings, self._changed)
        self.preemptor = None
        if settings.preemptor != "off":
            self.preemptor = preemptor.Preemptor(
                allocator, backlog, schedd, clock, meter, settings, self._effort, self._want_cycle
            )
        self._cycle_is_set = False
        self._outages: Counter[str] = Counter()
        self._serviced: set[str] = set()
        self._daemons: dict[str, list[Claim]] = {}
        """The `stay` claims of the agents that are down."""

    def run(self, script: list[Cue], progress: Progress = no_progress) -> Simulation:
        self._set_scene(script)
        until, counters = self._settings.until, self.meter.counters
        end = None if until is None else self._cluster.now + until
        while self._effort.left > 0 and self.clock.step(end):
            self._effort.spend()
            counters["events"] += 1
            if not counters["events"] % _EVENTS_PER_REPORT:
                progress("simulating", counters["finished"], counters["submitted"])
        due = self.clock.next_due
        if due is not None and (end is None or due <= end):
            return self._report(self.clock.now, limit=self._limit)
        return self._report(self.meter.last_change if end is None else end, ended=due is None)

    def _set_scene(self, script: list[Cue]) -> None:
        now = self._cluster.now
        for agent in self._cluster.agents.values():
            if agent.state == "down":
                self.clock.at(now, self._empty, agent.id)
        for window in self._cluster.maintenance.values():
            self._schedule(window)
        for index, cue in enumerate(script):
            self._cue(cue, index)
        for job in self._cluster.jobs.values():
            if job.pending:
                since = now if job.submitted is None else job.submitted
                self.clock.at(since, self._submit, job.id, job.pending, since)

    def _late(self, due: Instant, action: Callable[..., None], *arguments: object) -> None:
        """Act after the jobs that end at the same instant have ended."""
        self.clock.at(due, self.clock.at, due, action, *arguments)

    # Allocation cycles. One that could change nothing is not run.

    def _arrived(self, job: str) -> None:
        if self.preemptor:
            self.preemptor.arrived(job)
        self._want_cycle()

    def _changed(self, job: str | None) -> None:
        if self.preemptor:
            self.preemptor.changed(job)
        self._want_cycle()

    def _want_cycle(self) -> None:
        if self._cycle_is_set or not self.backlog.size:
            return
        self._cycle_is_set = True
        self._late(self._next_tick(), self._cycle)

    def _next_tick(self) -> Instant:
        due, interval = self.clock.now, self._settings.interval
        if self.preemptor and self._settings.preemptor == "sync":
            due = max(due, self.preemptor.busy_until)
        return due + (self._cluster.now - due) % interval if interval else due

    def _cycle(self) -> None:
        self.meter.counters["cycles"] += 1
        self.schedd.sync_allocator()
        while self._effort.spend() and (grants := self.allocator.step()):
            request = grants[0].request
            since = self.backlog.since(request)
            self.backlog.served(request, len(grants))
            for grant in grants:
                self.schedd.begin(grant.claim, since)
        self._cycle_is_set = False
        if self.preemptor:
            self.preemptor.after_cycle()
        if self._effort.left < 0:
            self._want_cycle()

    # The script

    def _cue(self, cue: Cue, index: int) -> None:
        event, due = cue.event, self._cluster.now + cue.event.at
        if event.do != "submit":
            self._late(due, self._play, cue)
        elif event.instances:
            # Each event draws by itself, so that policies are compared on the same arrivals.
            random = Random(f"{self._settings.seed}/{index}") if event.random else None
            self.clock.at(due, self._stream, event, event.instances, random)

    def _play(self, cue: Cue) -> None:
        event, agent = cue.event, cue.agent
        if event.do == "fail":
            self._go_down(agent)
            if event.duration is not None:
                self.clock.after(event.duration, self._come_up, agent)
        elif event.do == "evict":
            self._evict(cue)
        elif event.do == "refuse":
            self.schedd.refusals[agent] += event.instances

    def _evict(self, cue: Cue) -> None:
        job, count = cue.event.job, cue.event.instances
        claims = self.allocator.ledger.nodes[cue.agent].claims.values()
        names = [claim.id for claim in claims if job in (None, claim.job)]
        if len(names) < count:
            running = counted(len(names), "claim") + (f" of {job}" if job else "")
            raise cue.error(f"is impossible while {cue.agent} runs {running}")
        for name in names[:count]:
            self.schedd.evict(name)

    def _stream(self, event: Event, left: int, random: Random | None) -> None:
        self._submit(event.job or "", 1 if event.every else left, self.clock.now)
        if event.every and left > 1:
            gap = round(-log(1 - random.random()) * event.every) if random else event.every
            self.clock.after(gap, self._stream, event, left - 1, random)

    def _submit(self, job: str, count: int, since: Instant) -> None:
        self.meter.counters["submitted"] += count
        self.backlog.add(job, count, since)

    # Outages

    def _schedule(self, window: Window) -> None:
        (start, length), now = window.unavailability, self._cluster.now
        for machine in window.machines:
            for agent in self._cluster.machines.get(machine, ()):
                if length is not None and start + length <= now and machine not in window.down:
                    continue
                self._late(now if machine in window.down else start, self._go_down, agent.id)
                if length is not None:
                    self._late(start + length, self._come_up, agent.id, True)

    def _go_down(self, name: str) -> None:
        self._outages[name] += 1
        self.allocator.update_agent(self._cluster.agents[name]._replace(state="down"))
        self._empty(name)
        self._changed(None)

    def _empty(self, name: str) -> None:
        for claim in list(self.allocator.ledger.nodes[name].claims.values()):
            stays = self._cluster.jobs[claim.job].on_drain == "stay"
            if stays and claim.phase != "terminating":
                self._daemons.setdefault(name, []).append(claim)
            self.schedd.evict(claim.id, requeue=not stays)

    def _come_up(self, name: str, serviced: bool = False) -> None:
        """Maintenance leaves an agent up. A failure leaves it as it was."""
        self._outages[name] -= 1
        if serviced:
            self._serviced.add(name)
        agent = self._cluster.agents[name]
        if self._outages[name] or (agent.state == "down" and name not in self._serviced):
            return
        self.allocator.update_agent(agent._replace(state="up") if name in self._serviced else agent)
        for old in self._daemons.pop(name, ()):
            claim = old._replace(id=self.allocator.new_claim_id(old.job))
            self.allocator.place(claim)
            self.schedd.begin(claim, self.clock.now)
        self._changed(None)

    # The result

    def _report(self, end: Instant, *, ended: bool = False, limit: int | None = None) -> Simulation:
        meter, counters = self.meter, self.meter.counters
        self.schedd.shadows.trim(0, end)
        waits = Waits.of(wait for each in meter.waits.values() for wait in each)
        counters["started"], counters["waiting"] = waits.starts, self.backlog.size
        counters["running"] = len(self.allocator.ledger.claims)
        names = (*_COUNTERS, *(preemptor.COUNTERS if self.preemptor else ()))
        unplaced = explain_waiting(self.allocator) if ended else []
        ledger = self.allocator.ledger
        running = (ledger.jobs[job] for job, claims in ledger.claims_of.items() if claims)
        open_ended = [job.id for job in running if job.on_drain == "finish" and job.runtime is None]
        return Simulation(
            verdict=Verdict.UNDECIDED if limit is not None else _verdict(unplaced, open_ended),
            settings=self._settings,
            duration=end - meter.start,
            limit=limit,
            counters={name: counters[name] for name in names},
            overhead={name: meter.times[name] for name in _TIMES},
            waits=waits,
            job_waits={job: Waits.of(each) for job, each in meter.waits.items()},
            lost_work=meter.lost_work,
            capacity=total(agent.resources for agent in self._cluster.agents.values()),
            samples=meter.samples(end),
            preemptions=self.preemptor.log if self.preemptor else [],
            unplaced=unplaced,
            open_ended=open_ended,
        )


def _verdict(unplaced: list[Waiting], open_ended: list[str]) -> Verdict:
    if not open_ended and any(c.reason != UNKNOWN for each in unplaced for c in each.causes):
        return Verdict.FAIL
    return Verdict.UNDECIDED if unplaced else Verdict.OK
