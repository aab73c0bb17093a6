"""From job ads and claimed slots to jobs and claims."""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from clusterctl.formats.discrepancies import Discrepancies
from clusterctl.formats.htcondor.accounts import Accounts
from clusterctl.formats.htcondor.ads import Ad, source_of
from clusterctl.formats.htcondor.expressions import Target, unmodelled
from clusterctl.formats.htcondor.figures import amount, duration, figure, instant, resource
from clusterctl.formats.htcondor.formulas import UnevaluatedError
from clusterctl.formats.htcondor.memo import Memo
from clusterctl.formats.htcondor.policies import as_rank
from clusterctl.formats.htcondor.queue import IDLE, RUNNING, Queue
from clusterctl.formats.htcondor.requirements import Requirements
from clusterctl.formats.htcondor.slots import Holding, Slot, reported_retirement
from clusterctl.model.agents import Agent
from clusterctl.model.clock import SECOND
from clusterctl.model.constraints import OWN_RULE
from clusterctl.model.fields import Duration, Resources
from clusterctl.model.jobs import Claim, Job
from clusterctl.model.resources import MIB, UNIT

_MEMORY_STEP = 128 * MIB
_PARALLEL_UNIVERSE = 11
_MOST_HOSTS = 1_000_000
_CLOCK_SLACK = 2 * SECOND


class _Terms(NamedTuple):
    """What the jobs of one submission usually have in common."""

    framework: str | None
    resources: Resources
    priority: int
    retirement: Duration | None
    vacate: Duration | None
    unmodelled: tuple[str, ...]


class Work:
    """The jobs and claims of a pool, built up one ad at a time."""

    def __init__(
        self,
        slots: Sequence[Slot],
        resources: Sequence[str],
        requirements: Requirements,
        accounts: Accounts,
        alone: Target,
    ) -> None:
        self._requests = [(f"Request{name.capitalize()}", *resource(name)) for name in resources]
        self._requirements = requirements
        self._accounts = accounts
        self._alone = alone
        self._memories = _memories(slots)
        self._terms = Memo(self._read_terms)
        self.jobs: dict[str, Job] = {}
        self.claims: dict[str, Claim] = {}

    def add_claim(self, agent: Agent, holding: Holding, name: str, ad: Ad | None) -> None:
        """The claim on a slot, and its job: from the job's ad, or else from what the slot tells."""
        slot = holding.ad
        started = instant(slot, "JobStart")
        if started is not None:
            started += duration(slot, "TotalJobSuspendTime") or 0
        idle = slot.get("Activity") == "Idle"
        if name not in self.jobs:
            if ad is None:
                framework = self._accounts.of_slot(slot)
                job = Job(name, framework=framework, resources=holding.size, on_drain="finish")
            else:
                job = self._job(name, ad, pending=0)
            if idle:
                job = job._replace(retirement=0, vacate=0)
            elif (retirement := _retirement(agent, slot, job.retirement)) != job.retirement:
                job = job._replace(retirement=retirement)
            self.jobs[name] = job
        identity = slot.text("Name") if name in self.claims else name
        # A constant RANK prefers nobody.
        rank = figure(slot, "CurrentRank") if source_of(slot.get("Rank")) else None
        self.claims[identity] = Claim(
            id=identity,
            job=name,
            agent=agent.id,
            started=started,
            phase="terminating" if idle else "running",
            resources=None if holding.size == self.jobs[name].resources else holding.size,
            rank=as_rank(float(rank)) if rank else 0,
        )

    def add_waiting(self, queue: Queue, found: Discrepancies) -> None:
        """The idle jobs, once all claims are in."""
        for name, ad in queue.jobs.items():
            status = ad.get("JobStatus")
            if name in self.jobs and status == IDLE:
                message = (
                    f"job {name} is idle in the queue but runs on a slot; it counts as running"
                )
                found.add("different-instants", name, message)
            elif status == IDLE:
                hosts = figure(ad, "MinHosts") if ad.get("JobUniverse") == _PARALLEL_UNIVERSE else 1
                self.jobs[name] = self._job(name, ad, min(max(int(hosts or 1), 1), _MOST_HOSTS))
            elif name not in self.jobs and status in RUNNING:
                host = ad.text("RemoteHost") or "a slot"
                message = f"job {name} runs on {host}, but no slot ad says so; it is left out"
                found.add("job-without-slot", name, message)

    def _job(self, name: str, ad: Ad, pending: int) -> Job:
        where, doubts = self._requirements.of(ad)
        terms = self._terms(ad)
        return Job(
            id=name,
            workload=name.rpartition(".")[0],
            framework=terms.framework,
            resources=terms.resources,
            priority=terms.priority,
            pending=pending,
            submitted=instant(ad, "QDate"),
            gang=pending > 1,
            where=where,
            on_drain="finish",
            retirement=terms.retirement,
            vacate=terms.vacate,
            unmodelled=doubts + terms.unmodelled,
        )

    def _read_terms(self, ad: Ad) -> _Terms:
        doubts: tuple[str, ...] = ()
        resources = {"cpus": UNIT}
        for attribute, kind, unit in self._requests:
            try:
                if asked := amount(ad, attribute, unit, self._alone):
                    resources[kind] = self._granted(asked) if kind == "mem" else asked
            except UnevaluatedError as error:
                source = source_of(ad.get(attribute)) or ""
                doubts += (f"{OWN_RULE} {unmodelled(attribute, source, error)}",)
        framework = self._accounts.of_job(ad)
        if ad.get("ConcurrencyLimits") or ad.get("ConcurrencyLimitsExpr"):
            doubts += (f"{OWN_RULE} ConcurrencyLimits, which only the negotiator knows",)
        if framework in self._accounts.capped:
            doubts += (f"{OWN_RULE} a ceiling on what {framework} may use",)
        priority = ad.get("JobPrio")
        return _Terms(
            framework=framework,
            resources=resources,
            priority=priority if type(priority) is int and abs(priority) < 2**63 else 0,
            retirement=self._limit(ad, "MaxJobRetirementTime"),
            vacate=self._limit(ad, "JobMaxVacateTime"),
            unmodelled=doubts,
        )

    def _granted(self, memory: int) -> int:
        """A dynamic slot gets a request rounded up, but never so far that it would not fit."""
        index = bisect_left(self._memories, memory)
        if index == len(self._memories):
            return memory
        return min(-(-memory // _MEMORY_STEP) * _MEMORY_STEP, self._memories[index])

    def _limit(self, ad: Ad, attribute: str) -> Duration | None:
        """A job's own limit. Without one the machine's holds, which is the worst case."""
        if attribute in ad:
            with suppress(UnevaluatedError):
                return duration(ad, attribute, self._alone)
        return None


def _retirement(agent: Agent, slot: Ad, own: Duration | None) -> Duration | None:
    """A running job's limit. The slot's count reveals one that the dump lacks or hides."""
    if slot.get("State") == "Preempting":
        return 0
    machines = agent.retirement or 0
    known = machines if own is None else min(machines, own)
    reported, ran = reported_retirement(slot), duration(slot, "TotalJobRunTime")
    if reported is None or ran is None or max(reported, ran) >= known - _CLOCK_SLACK:
        return own
    return reported


def _memories(slots: Sequence[Slot]) -> list[int]:
    """Each slot's memory, whole and as it is left. None at all if no slot is ever cut up."""
    if all(slot.agent.max_claims for slot in slots):
        return []
    sizes = set()
    for _, agent, holdings in slots:
        whole = agent.resources.get("mem", 0)
        sizes |= {whole, whole - sum(holding.size.get("mem", 0) for holding in holdings)}
    return sorted(sizes)
