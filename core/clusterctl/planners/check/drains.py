"""Machines that cannot be drained, grouped by cause."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from clusterctl.model.cluster import Cluster
from clusterctl.model.constraints import MACHINE
from clusterctl.model.jobs import Claim
from clusterctl.model.verdicts import Progress, Verdict
from clusterctl.placement.reasons import Rule
from clusterctl.planners.check.budgets import workloads
from clusterctl.planners.check.domains import domains
from clusterctl.planners.check.probes import Probe, for_check
from clusterctl.planners.check.refuges import hard_jobs
from clusterctl.planners.check.rules import CheckRule, Finding
from clusterctl.planners.drain.blockers import has_doubts, optimistic
from clusterctl.planners.drain.diagnosis import Shortage, shortages
from clusterctl.planners.drain.hold_blockers import hold_blocker
from clusterctl.planners.drain.holds import holds
from clusterctl.planners.drain.remedies import Remedies
from clusterctl.planners.drain.wave import Attempt

_ROOM = "spare room"
_ROOM_RULES = (Rule.RESOURCES, Rule.POD_SLOTS, Rule.RESERVATION)
_MOST_TOO_LARGE = 10
"""If more workloads than this are too large for any gap, the cause is that the cluster is full."""
_MOST_FIXES = 20
_STEPS_TO_EXPLAIN = 50_000
_AGENTS_TO_SURVEY = 300_000
"""Each diagnosis asks every agent for its reasons, so a large cluster gets fewer."""


@dataclass
class _Cause:
    machine: str
    """The first that it blocks. The message and the fix are worked out for this one."""
    shortage: Shortage
    others: Sequence[Shortage]
    machines: dict[str, None] = field(default_factory=dict)


def undrainable(cluster: Cluster, effort: int, progress: Progress) -> Iterator[Finding]:
    progress("counting refuges", 0, 0)
    rounds = _Rounds(Probe(cluster, effort))
    suspects = rounds.suspects()
    for done, machine in enumerate(suspects):
        progress("draining each machine", done, len(suspects))
        rounds.visit(machine)
    progress("trying fixes", 0, 0)
    return rounds.findings()


class _Rounds:
    """Tries one machine after another, and keeps the causes."""

    def __init__(self, probe: Probe) -> None:
        self._probe, self._drainer, self._cluster = probe, probe.drainer, probe.cluster
        self._leaving = [c.id for c in self._cluster.claims.values() if c.phase == "terminating"]
        self._diagnoses = max(30, _AGENTS_TO_SURVEY // len(self._cluster.agents))
        self._causes: dict[str, _Cause] = {}
        self._plain: dict[tuple[str, str], tuple[Finding, list[str]]] = {}

    def suspects(self) -> list[str]:
        """Easy claims move one at a time, which any budget allows that allows anything."""
        ledger, budgets = self._drainer.ledger, self._drainer.budgets
        machines = domains(ledger, MACHINE)
        hard = hard_jobs(ledger, machines, 1)
        jobs = frozenset(
            job.id
            for job in ledger.jobs.values()
            if job.on_drain != "stay"
            and (job.id in hard if job.on_drain == "move" else budgets.of_job(job.id))
        )
        homes = {node.agent.machine for _, node in ledger.tallies.placed(jobs)}
        return [machine.name for machine in machines if machine.name in homes]

    def visit(self, machine: str) -> None:
        for hold in holds(self._drainer, [machine]):
            if ("budgets", hold.subject) not in self._plain:
                _, name, message, fix = hold_blocker(self._drainer, [machine], hold)
                finding = Finding(CheckRule.UNDRAINABLE, name, message, fix, ("budgets", name))
                self._plain["budgets", name] = finding, []
            self._plain["budgets", hold.subject][1].append(machine)
        attempt = self._probe.room([machine])
        if attempt.verdict is Verdict.OK:
            return
        if self._leaving and self._drains_once_settled(machine):
            self._note(_WAITING_FOR_ROOM, machine)
        elif attempt.verdict is Verdict.UNDECIDED:
            self._note(
                _UNKNOWN if has_doubts(self._drainer, [machine]) else _OUT_OF_EFFORT, machine
            )
        else:
            self._blame(machine, attempt)

    def _note(self, finding: Finding, machine: str) -> None:
        self._plain.setdefault((finding.rule, finding.subject), (finding, []))[1].append(machine)

    def _drains_once_settled(self, machine: str) -> bool:
        with self._drainer.ledger.trial():
            for name in self._leaving:
                self._drainer.ledger.evict(name)
            return self._probe.room([machine]).verdict is Verdict.OK

    def _blame(self, machine: str, attempt: Attempt) -> None:
        names = workloads(self._cluster, (claim.job for claim in attempt.stranded))
        known = [name for name in names if name in self._causes]
        if self._diagnoses > 0 and (self._cluster.pools or not names or known != names):
            self._diagnoses -= 1
            known = self._diagnose(machine)
        elif not known and (self._cluster.pools or _ROOM not in self._causes):
            self._note(_OUT_OF_EFFORT if self._cluster.pools else _UNEXPLAINED, machine)
        elif not known:
            known = [_ROOM]
        for name in known:
            self._causes[name].machines[machine] = None

    def _diagnose(self, machine: str) -> list[str]:
        if self._cluster.pools:
            verdict = self._probe.plan([machine]).verdict
            if verdict is Verdict.UNDECIDED:
                self._note(_OUT_OF_EFFORT, machine)
            if verdict is not Verdict.FAIL:
                return []
        with optimistic(self._drainer), self._drainer.effort.granted(_STEPS_TO_EXPLAIN):
            found = shortages(self._drainer, [machine], Verdict.FAIL)
        names = [self._subject(shortage) for shortage in found]
        for name, shortage in zip(names, found, strict=True):
            self._causes.setdefault(name, _Cause(machine, shortage, found))
        if not names:
            self._note(_UNEXPLAINED, machine)
        return names

    def _subject(self, shortage: Shortage) -> str:
        """Among claims that only crowd each other out, chance picks the one left over."""
        claims = shortage.claims
        if not claims or (shortage.rule in _ROOM_RULES and any(map(self._fits_alone, claims))):
            return _ROOM
        return self._cluster.jobs[claims[0].job].lasting_name

    def _fits_alone(self, claim: Claim) -> bool:
        ledger, home = self._drainer.ledger, self._drainer.machine_of(claim)
        shape = ledger.shape_of(claim)
        return any(
            ledger.fits(shape, n, True) and n.agent.machine != home for n in self._drainer.nodes
        )

    def findings(self) -> Iterator[Finding]:
        for finding, machines in self._plain.values():
            yield finding._replace(machines=tuple(sorted(machines)))
        self._merge_if_full()
        for number, (name, cause) in enumerate(self._causes.items()):
            fix = f"`clusterctl drain {cause.machine}` tries fixes for it."
            if number < _MOST_FIXES:
                with optimistic(self._drainer), self._drainer.effort.granted(_STEPS_TO_EXPLAIN):
                    fix = Remedies(self._drainer, [cause.machine], cause.others).fix(cause.shortage)
            claims = cause.shortage.claims
            yield Finding(
                CheckRule.UNDRAINABLE,
                name,
                f"On {cause.machine}: {cause.shortage.message}",
                for_check(fix),
                ("jobs", claims[0].job) if claims else None,
                tuple(sorted(cause.machines)),
            )

    def _merge_if_full(self) -> None:
        large = [name for name, cause in self._causes.items() if cause.shortage.rule in _ROOM_RULES]
        if len(large) > _MOST_TOO_LARGE:
            causes = [self._causes.pop(name) for name in large]
            room = self._causes.setdefault(_ROOM, causes[0])
            room.machines = {
                machine: None for cause in (room, *causes) for machine in cause.machines
            }


_WAITING_FOR_ROOM = Finding(
    CheckRule.NOT_READY,
    "terminating claims",
    "Claims that are on their way out still hold the room that others would move to.",
    "Wait until they have gone.",
)
_UNKNOWN = Finding(
    CheckRule.UNDRAINABLE,
    "unmodelled rules",
    "Whether some claims find a place depends on rules that are not modelled.",
    "See the findings of the rule `unmodelled`.",
    undecided=True,
)
_OUT_OF_EFFORT = Finding(
    CheckRule.UNDRAINABLE,
    "search",
    "The search found neither a plan nor a proof that there is none.",
    "Raise --effort, or ask `clusterctl drain` about each machine.",
    undecided=True,
    excusable=False,
)
_UNEXPLAINED = Finding(
    CheckRule.UNDRAINABLE,
    "other work",
    "More claims have no place than one run can explain.",
    "Fix the other findings first, or ask `clusterctl drain` about each machine.",
)
